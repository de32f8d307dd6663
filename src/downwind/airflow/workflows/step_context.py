"""A step's context, on a worker or in the triggerer."""

import json
import logging
from collections.abc import Callable, Mapping
from typing import Any

from airflow.sdk import Connection as AirflowConnection

from downwind.airflow.compat import AirflowNotFoundException
from downwind.redaction import SECRET_NAME, remember
from downwind.workflows.context import Connection, StepContext
from downwind.workflows.expressions import ExpressionValues


def step_context(
    facts: Mapping[str, Any], find: Callable[[str], Connection | None], values: ExpressionValues | None = None
) -> StepContext:
    # It would log each URL, and a webhook's is a secret.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    own = {name: facts[name] for name in ("run_id", "step_id", "iteration", "try_number", "key")}
    values = values or ExpressionValues({}, iteration=facts["iteration"])
    log = logging.getLogger("downwind.step")
    return StepContext(**own, log=log, _granted=facts["connections"], _find=find, _values=values)


def find_connection(name: str) -> Connection | None:
    try:
        return _plain_connection(AirflowConnection.get(name))
    except AirflowNotFoundException:
        return None


def _plain_connection(found: AirflowConnection) -> Connection:
    extra = json.loads(found.extra or "{}")
    remember([found.password or "", *(str(value) for name, value in extra.items() if SECRET_NAME.search(name))])
    texts = {name: getattr(found, name) or "" for name in ("conn_type", "host", "login", "password", "schema")}
    return Connection(**texts, port=found.port, extra=extra)
