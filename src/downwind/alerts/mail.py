"""Email, through an SMTP server."""

import smtplib
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from urllib.parse import unquote

from downwind.alerts.message import AllRefusedError, Message, Refusal
from downwind.errors import DownwindError, Problem, TemporaryError
from downwind.project.alert_settings import AlertSettings
from downwind.project.connection import split_url
from downwind.redaction import redact

_TIMEOUT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_FIX = "write smtp://user:${PASSWORD}@host:587, or smtps:// for port 465, and export PASSWORD"


def send(url: str, settings: AlertSettings, message: Message, recipients: Sequence[str] = ()) -> list[Refusal]:
    """Returns the recipients that were refused, if any other was accepted."""
    place = split_url("smtp", url, _FIX)
    host, port, password = place.hostname, place.port or 0, unquote(place.password or "")
    if not host or place.scheme not in ("smtp", "smtps"):
        raise DownwindError("the URL of `smtp` cannot be read", _FIX)
    tls, secure = ssl.create_default_context(), place.scheme == "smtps"
    try:
        with closing(
            smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT_SECONDS, context=tls)
            if secure
            else smtplib.SMTP(host, port, timeout=_TIMEOUT_SECONDS)
        ) as server:
            server.ehlo()
            # A relay on this machine seldom has a certificate that can be checked, and needs none. But some, like the
            # end of a tunnel, take a login only under TLS.
            if not secure and (host not in _LOOPBACK or (place.username and not server.has_extn("auth"))):
                if server.has_extn("starttls"):
                    server.starttls(context=tls)
                elif place.username and host not in _LOOPBACK:
                    raise DownwindError(f"{host} offers no TLS, so the password is not sent", _FIX)
            if place.username:
                server.login(unquote(place.username), password)
            refused = server.send_message(_mail(settings, message), to_addrs=list(recipients or settings.email))
            # The message has been accepted, so a failure to say goodbye must not have it sent again.
            with suppress(OSError):
                server.quit()
    except smtplib.SMTPRecipientsRefused as error:
        raise AllRefusedError(_refusals(host, error.recipients)) from None
    except smtplib.SMTPSenderRefused as error:
        cause = f"{host} refused the sender {error.sender}: {_reply(error.smtp_code, error.smtp_error)}"
        raise DownwindError(cause, "set `alerts.sender` in downwind.yml to an address that it accepts") from None
    except (smtplib.SMTPAuthenticationError, UnicodeError):
        raise DownwindError(f"{host} refused the login", "check the user and the password in `smtp`") from None
    except smtplib.SMTPNotSupportedError as error:
        raise DownwindError(f"cannot send email through {host}: {error}", "check `smtp` and the addresses") from None
    except ssl.SSLCertVerificationError as error:
        fix = "use the host's name that is in its certificate, or set SSL_CERT_FILE to your own authority's"
        raise DownwindError(f"the certificate of {host} is not trusted: {error.verify_message}", fix) from None
    except OSError as error:
        raise TemporaryError(redact(f"cannot send email through {host}: {error}")) from None
    return _refusals(host, refused)


def _refusals(host: str, replies: Mapping[str, tuple[int, bytes]]) -> list[Refusal]:
    refusals = []
    for address, (code, text) in replies.items():
        temporary = code < 500
        fix = "send it again later" if temporary else "correct or remove it in `alerts.email`, in downwind.yml"
        refusals.append(Refusal(address, temporary, Problem(f"{host} refused {address}: {_reply(code, text)}", fix)))
    return refusals


def _reply(code: int, text: bytes) -> str:
    return redact(" ".join([str(code), *text.decode(errors="replace").split()]))[:200]


def _mail(settings: AlertSettings, message: Message) -> EmailMessage:
    mail, sender = EmailMessage(), settings.sender or settings.email[0]
    mail["Subject"] = " ".join(message.headline.split())[:200]
    mail["From"], mail["To"] = sender, ", ".join(settings.email)
    mail["Date"], mail["Message-ID"] = formatdate(usegmt=True), make_msgid(domain=sender.rpartition("@")[2])
    mail["Auto-Submitted"] = "auto-generated"
    parts = ("\n".join(filter(None, [part.title, part.text, part.link])) for part in message.parts)
    mail.set_content("\n\n".join(parts), cte="quoted-printable")
    if message.html:
        mail.add_alternative(message.html, subtype="html", cte="quoted-printable")
    if message.attachment:
        mail.add_attachment(message.attachment.html, subtype="html", filename=message.attachment.name, cte="base64")
    return mail
