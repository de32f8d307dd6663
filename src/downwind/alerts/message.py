"""What is sent, whatever the channel. Its text is plain, and each channel escapes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from downwind.errors import Problem, TemporaryError, count
from downwind.state.alerts import Alert


@dataclass(frozen=True)
class MessagePart:
    title: str
    text: str = ""
    kind: str = ""
    link: str | None = None


@dataclass(frozen=True)
class Attachment:
    name: str
    html: str


@dataclass(frozen=True)
class Message:
    headline: str
    parts: Sequence[MessagePart]
    html: str | None = None
    """For email, a page that says the same."""
    attachment: Attachment | None = None
    """For email, the whole of a page that was cut."""


@dataclass(frozen=True)
class Refusal:
    """A recipient that the mail server did not accept."""

    address: str
    temporary: bool
    problem: Problem


class AllRefusedError(TemporaryError):
    def __init__(self, refusals: list[Refusal]):
        super().__init__("; ".join(refusal.problem.message for refusal in refusals), refusals[0].problem.fix)
        self.refusals = refusals


def message_of(project: str, alerts: Sequence[Alert]) -> Message:
    """One message for all of the alerts, with failures first and recoveries last."""
    parts = []
    for alert in sorted(alerts, key=lambda alert: (alert.kind == "recovered", alert.kind == "warned")):
        facts = [f"Owner: {alert.owner}"] if alert.owner else []
        facts.append(f"{alert.raised_at:%Y-%m-%d %H:%M} UTC")
        parts.append(MessagePart(alert.title, f"{' · '.join(facts)}\n{alert.detail}".strip(), alert.kind, alert.link))
    kinds = ", ".join(f"{number} {kind}" for kind, number in Counter(part.kind for part in parts).items())
    headline = f"{count(len(parts), 'alert')}: {kinds}" if parts[1:] else parts[0].title
    return Message(f"[{project}] {headline}", parts)
