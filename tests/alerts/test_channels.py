import re
import subprocess

import pytest

from downwind.alerts import mail
from downwind.alerts import slack as webhook
from downwind.alerts.message import Message, MessagePart
from downwind.errors import DownwindError
from downwind.project.alert_settings import AlertSettings
from downwind.project.manifest import dump_manifest
from support.folder import DOWNWIND
from support.inboxes import TOKEN, self_signed, smtp

LINK = "http://airflow/dags/a/runs/x%3A1/tasks/build?try_number=1"


@pytest.mark.slow
def test_a_rate_limit_is_waited_out(slack):
    slack.answers = [(429, {"Retry-After": "2"})]
    webhook.send(slack.url, Message("Hello", [MessagePart("Hello")]))
    assert slack.calls[1] - slack.calls[0] >= 2
    assert slack.headlines == ["Hello"]


def test_only_three_characters_are_encoded_and_nobody_is_pinged():
    text = 'a<b & "c" <!channel> &amp; @here'
    payload = webhook.payload(Message(text, [MessagePart("t", text, link=LINK)]))
    [block] = payload["blocks"]
    escaped = 'a&lt;b &amp; "c" &lt;!channel&gt; &amp;amp; @here'
    assert payload["text"] == escaped
    assert block["text"] == {"type": "mrkdwn", "text": f"*t*  <{LINK}|Open in Airflow>\n{escaped}", "verbatim": True}


@pytest.mark.parametrize("failures", [1, 200])
def test_an_oversized_alert_is_cut_and_keeps_its_links(failures):
    parts = [MessagePart(f"t{number}", "<&" * 50_000, "failed", LINK) for number in range(failures)]
    texts = [block["text"]["text"] for block in webhook.payload(Message("Many", parts))["blocks"]]
    assert len(texts) == min(failures, 50)
    assert max(map(len, texts)) <= 3000
    for text in texts[:49]:
        assert f"<{LINK}|" in text
        assert re.search(r"\n(&lt;|&amp;)+… \([\d,]+ more characters\)$", text)
    assert ("151 more" in texts[-1]) == (failures == 200)


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (404, 1)])
def test_a_dead_slack_hides_no_error_and_the_alert_is_sent_later(project, slack, caplog, status, tries):
    slack.usual = status, {}
    project.model("m.a", "select nope")
    result = project.cli("run")
    assert (result.exit_code, len(slack.calls), "nope" in result.stdout) == (1, tries, True)
    assert f"will be sent later: Slack answered {status}" in caplog.text
    assert TOKEN not in caplog.text + result.output

    slack.usual = 200, {}
    [alert] = project.json("alerts", "--send")["alerts"]
    assert (slack.headlines, alert["open"]) == (["[shop] m.a failed"], True)
    assert project.rows("select sent_at is not null from downwind.alerts order by all") == [(False,), (True,)]


def test_email_is_not_repeated_when_slack_comes_back(project, slack, monkeypatch):
    monkeypatch.setenv("SMTP_PASSWORD", "p@ss/word")
    with smtp("p@ss/word") as mails:
        server = f"smtp://me:${{SMTP_PASSWORD}}@127.0.0.1:{mails.port}"
        project.write("downwind.yml", f"name: shop\nalerts:\n slack: {slack.url}\n email: a@x.example\n smtp: {server}")
        project.model("m.a", "select error('größe <b>') as a", "owner: ana")
        slack.answers = [(404, {})]
        project.cli("run")
        assert project.cli("alerts", "--send").exit_code == 0
        [letter] = mails
        assert (letter["Subject"], letter["To"], len(slack.payloads)) == ("[shop] m.a failed", "a@x.example", 1)
        assert all(words in letter.get_content() for words in ("Owner: ana", "größe <b>"))
        assert TOKEN not in dump_manifest(project.load())

        monkeypatch.setenv("SMTP_PASSWORD", "wrong-one")
        result = project.cli("alerts", "--test")
        assert (result.exit_code, "refused the login" in result.stderr, len(slack.payloads)) == (1, True, 2)


@pytest.fixture
def two_recipients(project):
    with smtp("secret") as mails:
        server = f"smtp://me:secret@127.0.0.1:{mails.port}"
        project.write("downwind.yml", f"name: shop\nalerts:\n email: [a@x.example, b@x.example]\n smtp: {server}")
        project.model("m.a", "select nope")
        yield mails


@pytest.mark.parametrize("command", [("alerts", "--test"), ("report", "--send")])
def test_a_refused_recipient_is_named(project, two_recipients, monkeypatch, command):
    monkeypatch.chdir(project.root)
    two_recipients.refusals["b@x.example"] = "550 No such user"
    result = project.cli(*command)
    assert (result.exit_code, two_recipients.recipients) == (1, [["a@x.example"]])
    assert "refused b@x.example: 550 No such user" in result.stderr
    assert "Sent by email, but not to b@x.example." in result.stdout
    assert project.json(*command)["refused"] == ["b@x.example"]


def test_an_alert_is_not_sent_again_for_a_recipient_that_does_not_exist(project, two_recipients, caplog):
    two_recipients.refusals["b@x.example"] = "550 No such user"
    project.cli("run")
    assert "refused b@x.example: 550" in caplog.text
    assert (project.cli("alerts", "--send").exit_code, two_recipients.recipients) == (0, [["a@x.example"]])


def test_a_recipient_that_is_refused_for_now_gets_the_alert_later_and_alone(project, two_recipients):
    two_recipients.refusals["b@x.example"] = "450 Greylisted"
    project.cli("run")
    assert project.cli("alerts", "--send").exit_code == 1
    two_recipients.refusals.clear()
    assert [project.cli("alerts", "--send").exit_code for _ in range(2)] == [0, 0]
    assert two_recipients.recipients == [["a@x.example"], ["b@x.example"]]


def test_an_alert_that_reached_nobody_is_sent_later_to_all(project, two_recipients, caplog):
    two_recipients.refusals.update({"a@x.example": "550 No", "b@x.example": "452 Full"})
    project.cli("run")
    assert ("refused a@x.example: 550" in caplog.text, "refused b@x.example: 452" in caplog.text) == (True, True)
    two_recipients.refusals.clear()
    project.cli("alerts", "--send")
    assert two_recipients.recipients == [["a@x.example", "b@x.example"]]


@pytest.mark.slow
def test_a_password_goes_to_another_machine_only_under_tls(tmp_path, monkeypatch):
    tls, certificate = self_signed(tmp_path)
    monkeypatch.setattr(mail, "_LOOPBACK", ())

    def sent(scheme, **options):
        with smtp("secret", **options) as mails:
            url = f"{scheme}://me:secret@127.0.0.1:{mails.port}"
            mail.send(url, AlertSettings(email="a@x.example", smtp=url), Message("Hello", []))
        return len(mails)

    with pytest.raises(DownwindError, match="offers no TLS"):
        sent("smtp")
    with pytest.raises(DownwindError, match="certificate"):
        sent("smtp", tls_context=tls)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert sent("smtp", tls_context=tls, require_starttls=True) == sent("smtps", ssl_context=tls) == 1


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
def test_the_report_is_sent_under_tls_with_a_login(project, tmp_path, monkeypatch, scheme):
    tls, certificate = self_signed(tmp_path)
    starttls = {"tls_context": tls, "require_starttls": True, "auth_require_tls": True}
    project.model("m.a", "select error('größe') as a")
    project.run()
    with smtp("p@ss/word", **(starttls if scheme == "smtp" else {"ssl_context": tls})) as mails:
        server = f"{scheme}://me:${{SMTP_PASSWORD}}@127.0.0.1:{mails.port}"
        project.write("downwind.yml", f"name: shop\nalerts:\n email: a@x.example\n smtp: {server}")

        def sent(password):
            monkeypatch.setenv("SMTP_PASSWORD", password)
            result = project.cli("report", "--send")
            assert password not in result.output
            return result.exit_code, " ".join(result.stderr.split())

        code, error = sent("p@ss/word")
        assert (code, "is not trusted" in error, "SSL_CERT_FILE" in error) == (1, True, True)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        code, error = sent("wrong-one")
        assert (code, "refused the login" in error, mails) == (1, True, [])
        assert sent("p@ss/word") == (0, "")
    [letter] = mails
    assert "1 table failed" in letter["Subject"]
    assert all("größe" in letter.get_body([kind]).get_content() for kind in ("plain", "html"))


@pytest.mark.slow
def test_twelve_failing_processes_send_one_alert_and_then_one_note(project, slack):
    project.model("m.a", "select nope")
    for _ in range(4):
        runs = [subprocess.Popen([*DOWNWIND, "run"], cwd=project.root, stdout=subprocess.DEVNULL) for _ in range(3)]
        assert [run.wait() for run in runs] == [1, 1, 1]
    project.model("m.a", "select 1 as a")
    project.cli("run")
    project.cli("run")
    assert slack.headlines == ["[shop] m.a failed", "[shop] m.a has recovered, and is published"]


@pytest.mark.parametrize(
    ("alerts", "message"),
    [
        ("{slack: '#data'}", "`slack` is not a URL"),
        ("{email: a@x.example}", "`email` and `smtp` need each other"),
        ("{email: 'a@x.example, b@x.example', smtp: 'smtp://mail'}", "is not an email address"),
        ("{report: '08:00'}", "`report` has nowhere to go"),
        ("{slak: x}", "unknown key `slak`"),
    ],
)
def test_settings_that_could_not_work_are_refused(project, alerts, message):
    project.model("m.a", "select 1 as a")
    project.write("downwind.yml", f"name: shop\nalerts: {alerts}")
    [error] = project.errors()
    assert (message in error.message, error.line) == (True, 2)
