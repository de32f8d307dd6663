"""What the extras of one of Airflow's `http` connections mean, to a source as to a workflow's step."""

import re
from collections.abc import Mapping
from typing import Any

from downwind.producers.rest import oauth

_HOOK_SETTINGS = {"timeout", "verify", "verify_ssl", "cert", "proxy", "proxies", "stream", "trust_env"}
_HOOK_SETTINGS |= {"allow_redirects", "max_redirects", "check_response", "__extra__"}


def header_extras(extras: Mapping[str, Any]) -> dict[str, str]:
    """As for Airflow's own hook, every extra that is no setting is a header."""
    settings = _HOOK_SETTINGS | oauth.EXTRAS if "token_url" in extras else _HOOK_SETTINGS
    return {name: str(value).strip() for name, value in extras.items() if name not in settings}


def is_header_value(text: str) -> bool:
    """httpx would refuse any other, and quote it."""
    return bool(re.fullmatch(r"[\t -~]*", text.strip()))
