"""The daily report as a file, and as a message."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from downwind.alerts.message import Attachment, Message, MessagePart
from downwind.checks.wording import in_group, number, span
from downwind.console.rendering import render
from downwind.console.report import BASELINE_DAYS, Report
from downwind.errors import count

# Twelve such lists fit in a Slack message, each with its count of the rest.
_LINES_PER_SECTION, _LONGEST_LINE = 10, 190
# Gmail hides all but the first 102 KB of a message.
_ROWS_IN_EMAIL = 20


@dataclass(frozen=True)
class Excerpt:
    """The start of a list. The console has a `Page` in its place."""

    items: Sequence[Any]
    left_out: int


def file_name(report: Report) -> str:
    return f"report-{report.day}.html"


def report_page(report: Report, most: int | None = None) -> str:
    """A single HTML file, with its styles inline. It has at `most` so many rows of each list."""

    def part_of(items: Sequence[Any], name: str) -> Excerpt:
        return Excerpt(items[:most], len(items) - len(items[:most]))

    return render("report.html", **page_values(report, part_of, abridged=most is not None))


def page_values(
    report: Report | None, part_of: Callable[[Sequence[Any], str], object], *, abridged: bool = False
) -> dict[str, Any]:
    """For templates/day.html. `part_of` takes a list and its name, and gives the `items` of it to show."""
    fixed = {"headline": headline, "baseline_days": BASELINE_DAYS}
    return {"report": report, "part_of": part_of, "abridged": abridged, **fixed}


def headline(report: Report) -> str:
    return f"{count(report.totals['published'], 'load')}; {_troubles(report) or 'nothing went wrong'}"


def report_message(report: Report) -> Message:
    subject = f"[{report.project}] Report for {report.day}: {headline(report)}"
    parts = [MessagePart(f"{report.project}, {report.day:%A} {report.day}", _summary(report)), *_lists(report)]
    if report.today:
        parts = [MessagePart(f"{report.project}, today so far", _summary(report.today)), *_lists(report.today), *parts]
        # What is wrong now comes first, as an inbox shows only the start of a subject.
        if troubles := _troubles(report.today):
            subject = f"[{report.project}] Today so far: {troubles}. Report for {report.day}: {headline(report)}"
    whole, short = report_page(report), report_page(report, _ROWS_IN_EMAIL)
    return Message(subject, parts, short, None if short == whole else Attachment(file_name(report), whole))


def _troubles(report: Report) -> str:
    tables, checks = report.failures, report.checks
    counts = [
        (len(tables), "table", "failed", sum(table.recovered for table in tables)),
        (len(report.missed), "table", "not built" if report.is_over else "not built yet", 0),
        (len(checks), "check", "failed or warned", sum(bool(check.recovered_at) for check in checks)),
        (len(report.slow), "table", "slow", 0),
    ]
    return ", ".join(
        f"{count(many, noun)} {what}{f' ({recovered:,} recovered)' if recovered else ''}"
        for many, noun, what, recovered in counts
        if many
    )


def _summary(report: Report) -> str:
    totals = report.totals
    return f"{headline(report)}.\n{totals['rows_read']:,} rows read, and {totals['rows_written']:,} written."


def _lists(report: Report) -> Iterator[MessagePart]:
    def since(moment: datetime | None) -> str:
        return f" (recovered at {report.time(moment)})" if moment else ""

    lists = {
        "Failed": [f"{table.name}{since(table.recovered_at)}: {table.error or ''}" for table in report.failures],
        "Not built": report.missed,
        "Checks": [
            f"{own.table}: {own.name} {own.status}{since(own.recovered_at)}: {own.message or ''}"
            for own in report.checks
        ],
        "Variance flags": [
            f"{flag['table']}{in_group(flag['group'])}: {number(flag['value'])} on {flag['date']}, "
            f"outside {number(flag['low'])} to {number(flag['high'])}"
            for flag in report.flags
        ],
        "Slow": [
            f"{table.name}: {span(table.seconds or 0)}, and usually {span(table.usual_seconds or 0)}"
            for table in report.slow
        ],
        "Dearest": [f"{name}: {cost}, {share:.0%} of the day's" for name, cost, share in report.costs],
    }
    for title, lines in lists.items():
        shown = [f"• {_shortened(line)}" for line in lines[:_LINES_PER_SECTION]]
        if left_out := len(lines) - len(shown):
            shown.append(f"…and {left_out:,} more. `downwind report --day {report.day}` writes them all.")
        if shown:
            yield MessagePart(title if report.is_over else f"{title} today", "\n".join(shown))


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 1]}…"
