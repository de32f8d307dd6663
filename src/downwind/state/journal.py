"""Each table's recent loads and checks, in files beside a warehouse that has one writer.

A long build keeps everybody out of such a warehouse, and that is just when people look at the console. As with
`state.copy`, no build relies on these files.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

from downwind.errors import DownwindError
from downwind.files import write_atomically
from downwind.schedule.history import Histories
from downwind.state.migrations import prepare_log
from downwind.state.tables import COLUMNS, log_table
from downwind.state.writing import Entry
from downwind.warehouses.protocol import Session, Warehouse

_TIME_KEPT, _LOADS_KEPT = timedelta(days=3), 20
_TRIMMED_EVERY = 50
_SPANS = "select table_name, min(number), max(number), count(distinct number), min(finished_at) from {} group by 1"


class Journal:
    def __init__(self, warehouse: Warehouse):
        self._warehouse = warehouse
        self._folder = warehouse.workspace / "journal" / warehouse.log_schema

    def append(self, name: str, entry: Entry) -> None:
        """Once it is committed, and while the warehouse is still held."""
        if not self._warehouse.capabilities.single_writer:
            return
        path, number = self._folder / f"{name}.jsonl", max((row["number"] for row in entry.get("loads", ())), default=0)
        with suppress(OSError, ValueError):  # The build stands, whatever becomes of this.
            self._folder.mkdir(parents=True, exist_ok=True)
            # Whatever precedes a first load is of a warehouse that has been deleted.
            with path.open("w" if number == 1 else "a", encoding="utf-8") as file:
                file.write(f"{json.dumps(entry, default=str)}\n")
            if number and not number % _TRIMMED_EVERY:
                _trim(path)

    @contextmanager
    def session(self, log: Histories, names: Collection[str] | None, since: datetime | None) -> Iterator[Session]:
        """On a log in memory, of these tables or of all. Raises unless it has all their loads from `since` on."""
        if not self._warehouse.capabilities.single_writer:
            raise DownwindError("only a warehouse with one writer has a journal")
        # Imported late, as a build in another warehouse needs no DuckDB.
        from downwind.warehouses.duckdb.session import in_memory

        paths = self._folder.glob("*.jsonl") if names is None else (self._folder / f"{name}.jsonl" for name in names)
        files = [str(path) for path in paths if path.exists()]
        with in_memory(self._warehouse.log_schema, self._warehouse.timezone) as session:
            prepare_log(session)
            for table in ("loads", "checks") if files else ():
                _fill(session, table, files)
            _require_whole(session, {name: log[name] for name in (log if names is None else names)}, since)
            yield session


def _fill(session: Session, table: str, files: list[str]) -> None:
    fields = ", ".join(f'"{name}" {kind}' for name, kind in COLUMNS[table].items())
    session.driver.execute(
        f"insert into {session.dialect.render(log_table(session, table))} select unnest({table}, recursive := true) "
        "from read_json($files, columns = $columns, format = 'newline_delimited', ignore_errors = true)",
        {"files": files, "columns": {table: f"struct({fields})[]"}},
    )


def _require_whole(session: Session, log: Histories, since: datetime | None) -> None:
    """An older release wrote no journal, and a process may die between its commit and its entry."""
    query = _SPANS.format(session.dialect.render(log_table(session, "loads")))
    spans = {name: rest for name, *rest in session.driver.execute(query).fetchall()}
    for name, history in log.items():
        if history.last is None or (since and history.last.finished_at < since):
            continue
        first, last, loads, oldest = spans.get(name, (0, 0, 0, None))
        is_whole = last >= history.last.number and loads == last - first + 1
        if not is_whole or (since and first > 1 and oldest >= since):
            raise DownwindError(f"the journal lacks some loads of {name}")


def _trim(path: Path) -> None:
    lines, finished = path.read_text(encoding="utf-8").splitlines(keepends=True), {}
    for place, line in enumerate(lines):
        with suppress(ValueError, KeyError):
            finished[place] = datetime.fromisoformat(json.loads(line)["loads"][0]["finished_at"])
    places = list(finished)
    # The last of the older loads shows that none of the newer ones is lacking.
    older = [place for place in places[: 1 - _LOADS_KEPT] if finished[place] < finished[places[-1]] - _TIME_KEPT]
    write_atomically(path, "".join(lines[max(older, default=0) :]))
