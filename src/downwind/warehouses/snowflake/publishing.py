"""Publishes a table together with its log, in a warehouse where DDL commits the open transaction.

Each table has a lock: a table of one row, which a transaction holds from when it updates that row. A publish that only
changes rows is one such transaction. A publish with DDL takes three steps:

1. Under the lock, it notes in that row all that it is going to do. That keeps rivals out once the lock has gone.
2. It runs its DDL, all of which can be repeated.
3. Under the lock again, it changes rows, writes the log and clears the note.

All of it goes as one request, which Snowflake finishes even if the process dies. If Snowflake itself stops half-way,
the note is still there, and this process or the table's next build finishes the publish from it.
"""

import json
import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from sqlglot import exp

from downwind import sql
from downwind.errors import DownwindError
from downwind.sql.words import words
from downwind.warehouses.protocol import BusyError, Claim, OvertakenError, QueryError, Row
from downwind.warehouses.server import short_hash
from downwind.warehouses.snowflake.client import Client
from downwind.warehouses.snowflake.connecting import LOCK_SECONDS, MissingError
from downwind.warehouses.snowflake.dialect import SnowflakeDialect

LOCK_PREFIX = "lock_"
_ABANDONED_SECONDS = 3 * LOCK_SECONDS
"""After this, the DDL of a note cannot still be waiting to run."""
_POLL_SECONDS = 1.0
_NEW_LOCK = "0::NUMBER(38,0) AS TURNS, NULL::VARCHAR AS HOLDER, NULL::VARCHAR AS NOTE, CURRENT_TIMESTAMP() AS NOTED_AT"
_OVERTAKEN = "Downwind: another build published first"


def lock_table(log_schema: str, name: str) -> exp.Table:
    return sql.table(f"{log_schema}.{LOCK_PREFIX}{name.replace('.', '_')[:150]}_{short_hash(name.lower())}")


def _changes_rows(statement: exp.Expr, text: str) -> bool:
    """A statement that is only text, as one from dbt is, goes by its first word."""
    verb = next(iter(words(text, "snowflake")), "") if isinstance(statement, exp.Var) else statement.key
    return verb in ("insert", "delete", "update", "merge", "truncate")


@dataclass(frozen=True)
class Script:
    """A later release may have to finish one that this release noted, so its fields stay as they are."""

    definitions: Sequence[str]
    changes: Sequence[str]
    replaces_at: int | None = None
    """Which of the definitions gives readers the new table."""
    undo: Sequence[str] = ()

    @classmethod
    def of(cls, statements: Sequence[exp.Expr], dialect: SnowflakeDialect) -> "Script":
        texts = [(own, dialect.render(own)) for own in statements]
        definitions = [own for own, text in texts if not _changes_rows(own, text)]
        return cls(
            [text for own, text in texts if not _changes_rows(own, text)],
            [text for own, text in texts if _changes_rows(own, text)],
            next((at for at, own in enumerate(definitions) if own.meta.get("replaces")), None),
            [own.meta["undo"] for own in definitions if "undo" in own.meta],
        )

    @property
    def unguarded(self) -> list[str]:
        return [*self.definitions, "BEGIN TRANSACTION", *self.changes, "COMMIT"]


class Publisher:
    def __init__(self, client: Client, dialect: SnowflakeDialect, log_schema: str, claim: Claim):
        self._client, self._dialect, self._claim = client, dialect, claim
        self._lock = dialect.render(lock_table(log_schema, claim.name))
        self._id = uuid.uuid4().hex
        self._turns: object = 0
        self.is_pending = False
        """Its note may be in the lock, and so its scratch tables may still be needed."""

    def wait_for_turn(self, seconds: float) -> None:
        """Until no other publish of the table is half done."""
        began, waited = time.monotonic(), False
        while True:
            self._turns, holder, age = self._read_lock()
            if holder is None:
                break
            if int(str(age)) >= _ABANDONED_SECONDS:
                self._take_over(str(holder))
            elif time.monotonic() - began >= seconds:
                raise BusyError(f"another build is still publishing {self._claim.name}", "try again")
            else:
                if not waited:
                    logging.getLogger("downwind").warning("Waiting for another build of %s.", self._claim.name)
                time.sleep(_POLL_SECONDS)
            waited = True
        if waited:
            raise OvertakenError  # The live table may not be as this build found it.

    def publish(self, script: Script) -> None:
        # The log may be slow to show what another session has just committed. A row that this one updates is not.
        held = f"SELECT 1 FROM {self._lock} WHERE HOLDER IS NOT NULL OR TURNS <> {self._turns} + 1"
        rival = self._dialect.render(sql.select(self._claim.rival, exp.Literal.number(1)))
        begin = self._begin(f"{rival} UNION ALL {held}")
        if not script.definitions:
            self._run([*begin, *script.changes, "COMMIT"])
            return
        note = self._dialect.render(sql.text(json.dumps(asdict(script))))
        noting = f"UPDATE {self._lock} SET HOLDER = '{self._id}', NOTE = {note}, NOTED_AT = CURRENT_TIMESTAMP()"
        self.is_pending = True
        try:
            self._run([*begin, noting, "COMMIT", *script.definitions, *self._ending(script)], interruptible=False)
        except OvertakenError:
            self.is_pending = False
            raise
        except DownwindError:
            if self._client.is_in_doubt:
                raise
            if not self._client.fetch(f"SELECT 1 FROM {self._lock} WHERE HOLDER = '{self._id}'", limited=False):
                self.is_pending = False
                raise
            self._finish(script)
        self.is_pending = False

    def _read_lock(self) -> Row:
        """Makes it if need be. Returns how often it has been taken, whose note it has, and that note's age."""
        query = f"SELECT TURNS, HOLDER, DATEDIFF(SECOND, NOTED_AT, CURRENT_TIMESTAMP()) FROM {self._lock}"
        with suppress(MissingError):
            return self._client.fetch(query)[0]
        self._client.run(f"CREATE TRANSIENT TABLE IF NOT EXISTS {self._lock} AS SELECT {_NEW_LOCK}")
        return self._client.fetch(query)[0]

    def _take_over(self, holder: str) -> None:
        mine = f"HOLDER = '{self._id}', NOTED_AT = CURRENT_TIMESTAMP()"
        self._client.run(f"UPDATE {self._lock} SET {mine} WHERE HOLDER = ?", [holder])
        for (note,) in self._client.fetch(f"SELECT NOTE FROM {self._lock} WHERE HOLDER = '{self._id}'"):
            with suppress(QueryError):  # That build's own fault, which this one may not have.
                self._finish(Script(**json.loads(str(note))))

    def _finish(self, script: Script) -> None:
        """One step at a time. A step that Snowflake refuses ends the publish, unless readers have the table already."""
        is_replaced, refused = False, None
        try:
            for at, text in enumerate(script.definitions):
                try:
                    self._run([text], interruptible=False)
                    is_replaced |= at == script.replaces_at
                except QueryError as error:
                    # The DROP of a table is refused once a view has its name.
                    if not (is_replaced or text.startswith("DROP ")):
                        raise
                    refused = refused or (error if is_replaced else None)
            self._run(self._ending(script), interruptible=False)
        except DownwindError as error:
            if not self._client.is_in_doubt:
                self._stop(script, can_undo=not is_replaced and not error.temporary)
            raise
        self.is_pending = False
        if refused:
            raise refused

    def _stop(self, script: Script, *, can_undo: bool) -> None:
        """Takes the publish back, or else leaves it for the next build to finish at once."""
        if can_undo:
            for text in script.undo:
                with suppress(QueryError):
                    self._run([text], interruptible=False)
        outcome = "HOLDER = NULL, NOTE = NULL" if can_undo else "NOTED_AT = DATEADD(DAY, -1, NOTED_AT)"
        self._client.run(f"UPDATE {self._lock} SET {outcome} WHERE HOLDER = '{self._id}'", limited=False)
        self.is_pending = not can_undo

    def _ending(self, script: Script) -> list[str]:
        taken = f"SELECT 1 FROM {self._lock} WHERE HOLDER IS DISTINCT FROM '{self._id}'"
        return [*self._begin(taken), *script.changes, f"UPDATE {self._lock} SET HOLDER = NULL, NOTE = NULL", "COMMIT"]

    def _begin(self, unless: str) -> list[str]:
        """Takes the lock, and then fails if the query has a row. Each statement sees what was committed by then."""
        # SQL has no ASSERT, but a cast quotes the text that it cannot read.
        assertion = f"SELECT CAST('0' || REPEAT('{_OVERTAKEN}', LEAST(COUNT(*), 1)) AS NUMBER) FROM ({unless}) AS found"
        return ["BEGIN TRANSACTION", f"UPDATE {self._lock} SET TURNS = TURNS + 1", assertion]

    def _run(self, statements: Sequence[str], *, interruptible: bool = True) -> None:
        try:
            self._client.run_script(statements, interruptible=interruptible)
        except QueryError as error:
            if f"0{_OVERTAKEN}" in error.problem.message:
                raise OvertakenError from None
            raise
