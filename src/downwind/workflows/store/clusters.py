"""The Airflow clusters that the service sends runs to."""

import re
import secrets
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import Connection, delete, func, select, update

from downwind.deploy.logins import authenticator_for
from downwind.errors import UsageError, count, listed, suggest
from downwind.project.settings import NAME, NAME_FIX
from downwind.workflows.store import tables as t
from downwind.workflows.store.rows import ClusterRow, fetch_all, fetch_first, insert_new

State = Literal["up", "down", "unknown"]

DEFAULT_CAPACITY = 32
EMBEDDED = "embedded"

_REPORT_TIMEOUT = timedelta(minutes=2)


def state_of(cluster: ClusterRow) -> State:
    """Unknown unless a reconciler has reported lately."""
    if not cluster.seen_at or t.now() - cluster.seen_at > _REPORT_TIMEOUT:
        return "unknown"
    return "down" if cluster.error else "up"


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise UsageError(f"`{name}` cannot be a name", NAME_FIX)


def get_all(db: Connection) -> list[ClusterRow]:
    return fetch_all(db, ClusterRow, select(t.clusters).order_by(t.clusters.c.name))


def get(db: Connection, name: str) -> ClusterRow:
    if row := fetch_first(db, ClusterRow, select(t.clusters).where(t.clusters.c.name == name)):
        return row
    names = [row.name for row in get_all(db)]
    raise UsageError(
        f"there is no cluster `{name}`", suggest(name, names) if names else "run `downwind clusters add NAME`"
    )


def add(db: Connection, name: str, **settings: Any) -> None:
    check_name(name)
    _check(settings)
    prefix = f"downwind_{secrets.token_hex(3)}"
    if not insert_new(
        db, ClusterRow, t.clusters, name=name, prefix=prefix, **{"capacity": DEFAULT_CAPACITY, **settings}
    ):
        raise UsageError(f"cluster `{name}` exists", "change it with `downwind clusters set`")


def change(db: Connection, name: str, **settings: Any) -> None:
    _check({**vars(get(db, name)), **settings})
    if settings:
        db.execute(update(t.clusters).where(t.clusters.c.name == name).values(**settings))


def remove(db: Connection, name: str) -> None:
    get(db, name)
    if routed := [row.name for row in db.execute(select(t.clients)) if name in row.routes]:
        raise UsageError(f"{listed(routed)} is routed to `{name}`", "move it with `downwind clients set --cluster`")
    if placed := db.scalar(select(func.count()).where(t.workflows.c.cluster == name, t.workflows.c.state != "deleted")):
        raise UsageError(
            f"`{name}` still has {count(placed, 'workflow')}", "first delete each with DELETE /v1/workflows/{id}"
        )
    if db.scalar(select(func.count()).where(t.stages.c.cluster == name, t.stages.c.state.in_(t.OPEN))):
        raise UsageError(f"`{name}` still has unfinished runs", "wait until they are cancelled")
    # With no cluster, nothing would purge their history.
    gone = select(t.workflows.c.id).where(t.workflows.c.cluster == name)
    for table in (t.versions, t.triggers, t.uses):
        db.execute(delete(table).where(table.c.workflow.in_(gone)))
    db.execute(delete(t.records).where(t.records.c.run.in_(select(t.runs.c.id).where(t.runs.c.cluster == name))))
    for table in (t.wakes, t.stages, t.runs, t.workflows, t.dag_templates):
        db.execute(delete(table).where(table.c.cluster == name))
    db.execute(delete(t.clusters).where(t.clusters.c.name == name))


def _check(settings: dict[str, Any]) -> None:
    authenticator_for(settings["url"])
    if "://" in settings["dags"] and not re.match(r"(s3|gs|gcs|az|abfss?|wasbs?)://[^/]", settings["dags"]):
        raise UsageError("`--dags` is not a folder or a bucket", "write a path, or s3://, gs:// or az://")
    if bool(settings.get("username")) != bool(settings.get("password_variable")):
        raise UsageError("`--username` and `--password-env` go together", "give both, or neither")
    for key in ("password_variable", "token_variable"):
        if not re.fullmatch(r"[A-Za-z_]\w*", settings.get(key) or "_"):
            raise UsageError(
                "`--password-env` and `--token-env` take the name of an environment variable",
                "give its name, and not the secret",
            )
