"""The templates. Every value is escaped."""

import json
import re
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.diff import DiffLexer
from pygments.lexers.python import PythonLexer
from pygments.lexers.sql import SqlLexer

from downwind.checks.wording import group_name, number, span
from downwind.errors import count
from downwind.warehouses.cost import size


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


@cache
def environment(*packages: str) -> Environment:
    """These packages' templates come before the console's own."""
    loader = ChoiceLoader([PackageLoader(package) for package in (*packages, "downwind.console")])
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(
        clock=_clock,
        cell=_cell,
        counted=count,
        group=group_name,
        number=number,
        prose=_prose,
        size=size,
        span=lambda seconds: "" if seconds is None else span(seconds),
        whole=lambda value: "" if value is None else f"{value:,}",
        diff=lambda text: Markup(highlight(text, DiffLexer(), HtmlFormatter(nowrap=True))),
        python=lambda text: Markup(highlight(text, PythonLexer(), HtmlFormatter(nowrap=True))),
        sql=lambda text: Markup(highlight(text, SqlLexer(), HtmlFormatter(nowrap=True))),
    )
    return templates


@pass_context
def _clock(context: Context, moment: datetime | None, seconds: bool = False) -> str:
    """In the page's `timezone` or else the project's, with the date unless it is today."""
    if moment is None:
        return ""
    zone = ZoneInfo(context.get("timezone") or context["project"].settings.timezone)
    local, today = moment.astimezone(zone), context["now"].astimezone(zone)
    day = (
        ""
        if local.date() == today.date()
        else f"{local.day} {local:%b}{'' if local.year == today.year else f' {local.year}'}, "
    )
    return f"{day}{local:%H:%M:%S}" if seconds else f"{day}{local:%H:%M}"


def _cell(value: Any) -> str:
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _prose(message: str) -> Markup:
    """Messages put names and commands in backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(message))))
