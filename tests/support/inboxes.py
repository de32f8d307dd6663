"""A mock of Slack's incoming webhooks, and a real SMTP server, on loopback."""

import json
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support.programs import program
from support.servers import free_port

TOKEN = "Zx9SecretOfTheWebhook"


class Slack(ThreadingHTTPServer):
    """Gives the `answers`, and then `usual`. It refuses what Slack's documented limits refuse."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Webhook)
        self.url = f"http://127.0.0.1:{self.server_port}/services/T0/B0/{TOKEN}"
        self.answers, self.usual = [], (200, {})
        self.calls, self.payloads = [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def headlines(self):
        return [payload["text"] for payload in self.payloads]

    def about(self, words):
        texts = ("\n".join([own["text"], *(block["text"]["text"] for block in own["blocks"])]) for own in self.payloads)
        return [text for text in texts if words in text]


class _Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        slack, payload = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        slack.calls.append(time.monotonic())
        status, headers = slack.answers.pop(0) if slack.answers else slack.usual
        if len(payload["blocks"]) > 50 or any(not 0 < len(own["text"]["text"]) <= 3000 for own in payload["blocks"]):
            status = 400
        if status == 200:
            slack.payloads.append(payload)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok" if status == 200 else f"no {self.path}".encode())

    def log_message(self, *_):
        pass


class _Mailbox(list):
    def __init__(self):
        self.refusals, self.recipients = {}, []

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if not session.authenticated:
            return "530 Log in first"
        self.recipients.append(envelope.rcpt_tos)
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def smtp(password, **options):
    """Yields the list of mails that have come, with the server's `port`, its `refusals` and each one's `recipients`."""

    def log_in(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == password.encode(), handled=False)

    mails = _Mailbox()
    mails.port = free_port()
    options = {"ready_timeout": 60, "authenticator": log_in, "auth_require_tls": False, **options}
    server = Controller(mails, "127.0.0.1", mails.port, **options)
    server.start()
    try:
        yield mails
    finally:
        server.stop()


def self_signed(folder):
    """A server's TLS context for 127.0.0.1, and the file of the certificate that its clients must trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=mail", "-keyout", key]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate]
    subprocess.run([program("openssl", "install openssl"), *request], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate
