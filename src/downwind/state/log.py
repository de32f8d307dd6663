"""Reading and writing one project's log."""

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from downwind.project.project import Project
from downwind.schedule.history import Histories, History, Load, Verdict
from downwind.state import reading
from downwind.state.copy import LogCopy
from downwind.state.journal import Journal
from downwind.state.migrations import FORMAT_VERSION, is_laid_out, log_exists, prepare_log
from downwind.state.spared import with_spared
from downwind.state.verdicts import with_verdicts
from downwind.state.writing import Entry
from downwind.warehouses.protocol import BUILD_WAIT_SECONDS, BusyError, Session, Warehouse

GLANCE_SECONDS = 0.2


@dataclass(frozen=True)
class Followed:
    histories: Histories
    marks: reading.Marks
    """Of every table in the log, the project's or not."""


class Log:
    def __init__(
        self, project: Project, warehouse: Warehouse, names: Collection[str] | None, now: Callable[[], datetime]
    ):
        """`names` are the tables that will be asked about; by default, all."""
        self._warehouse = warehouse
        self._names = project.tables.keys() if names is None else names
        self._project = project
        self._copy = LogCopy(warehouse.workspace)
        self.journal = Journal(warehouse)
        self._now = now
        self._is_prepared = False
        self._shared: dict[str, History] | None = None
        self.holder: str | None = None
        """What kept the last glance out of the warehouse."""

    def histories(self, session: Session, names: Collection[str] | None = None, *, writes: bool = True) -> Histories:
        """Exact. For a session that `writes`, this first creates or migrates the log."""
        with session.memo.setdefault("lock", threading.Lock()):
            if self._is_prepared:
                session.memo["log_version"] = FORMAT_VERSION  # Spares each new connection two queries.
            elif writes:
                prepare_log(session)
                self._is_prepared = True
            known = self._known(session)
            if unknown := [name for name in (self._names if names is None else names) if name not in known]:
                # Only where the copy is read must it know of missing tables, and there the catalog is cheap to list.
                known.update(self._read(session, unknown, find_missing=self._warehouse.capabilities.single_writer))
            return known

    @contextmanager
    def shared(self) -> Iterator[None]:
        """For one task, where every read is billed: its sessions read the log once, and once more with each publish.

        A build that is no longer up to date finds that out from its claim, or from its inputs' versions.
        """
        self._shared = {} if self._warehouse.dialect.bills_bytes else None
        try:
            yield
        finally:
            self._shared = None

    def forget(self) -> None:
        """The next session reads the log afresh."""
        if self._shared:
            self._shared.clear()

    def read_after_commit(self, session: Session) -> None:
        """In the transaction that publishes."""
        if self._shared is not None:
            reading.read_ahead(session, lambda: self._query(session, self._names))

    def glance(self) -> Histories:
        """Never waits for a build: while one holds the warehouse, this is the log as that build found it."""
        self.holder = None
        if self._warehouse.exists():
            # Only where every build is on this machine is the copy as good as the log.
            wait = GLANCE_SECONDS if self._warehouse.capabilities.single_writer else BUILD_WAIT_SECONDS
            try:
                with self._warehouse.session("reading the log", wait=wait, read_only=True) as session:
                    if log_exists(session):
                        return self.with_spared(self._read(session, self._names, find_missing=True), session)
            except BusyError as error:
                self.holder = error.problem.message
                return self.with_spared(self.copies(self._names))
        return dict.fromkeys(self._names, History())

    def follow(self, session: Session, earlier: Followed | None) -> Followed:
        """Exact. Only the histories that have changed since `earlier` are read again."""
        if not log_exists(session):
            return Followed(dict.fromkeys(self._names, History()), {})
        # First, so that a load that comes meanwhile is found the next time.
        marks = reading.read_marks(session, earlier.marks if earlier else {})
        if earlier is None or is_laid_out(session):
            return Followed(self.with_spared(self._read(session, self._names, find_missing=True), session), marks)
        same = {
            name: history
            for name, history in earlier.histories.items()
            if marks.get(name) == earlier.marks.get(name) and not history.dated_ahead
        }
        same |= with_verdicts(session, self._project, same, self._now())
        changed = [name for name in self._names if name not in same]
        read = self._read(session, changed, find_missing=True) if changed else {}
        return Followed(self.with_spared(_with_missing(session, same) | read, session), marks)

    def with_spared(self, log: Histories, session: Session | None = None) -> Histories:
        """Marks the readers of rebuilt tables that are not behind. With no session, only those found before."""
        return with_spared(self._project, log, self._warehouse.workspace, session)

    def copies(self, names: Collection[str]) -> Histories:
        """As the last process to use the warehouse left them. Takes no lock."""
        return {name: self._copy.read(name) for name in names}

    def committed(self, session: Session, load: Load, entry: Entry) -> None:
        self.journal.append(load.table_name, entry)
        self._keep(session, load.table_name, self.histories(session, [load.table_name])[load.table_name].after(load))
        if self._shared is not None and load.outcome == "published":
            # Of two inputs that publish at once, at least one must see the other, to wake their child.
            self.forget()
            self.histories(session)

    def judged(self, session: Session, name: str, verdicts: Mapping[str, Verdict], entry: Entry) -> None:
        self.journal.append(name, entry)
        history = self.histories(session, [name])[name]
        self._keep(session, name, replace(history, verdicts={**history.verdicts, **verdicts}))

    def _keep(self, session: Session, name: str, history: History) -> None:
        self._known(session)[name] = history
        self._copy.write(name, history)

    def _known(self, session: Session) -> dict[str, History]:
        own: dict[str, History] = session.memo.setdefault("histories", {})
        return own if self._shared is None else self._shared

    def _query(self, session: Session, names: Collection[str]) -> dict[str, History]:
        settings, now = self._project.settings, self._now()
        histories = reading.read_histories(session, names, settings.timezone, settings.day_starts, now)
        return histories | with_verdicts(session, self._project, histories, now)

    def _read(self, session: Session, names: Collection[str], *, find_missing: bool) -> dict[str, History]:
        reading.read_ahead(session, lambda: self._query(session, names))
        histories = self._query(session, names)
        if find_missing:
            histories = _with_missing(session, histories)
        for name, history in histories.items():
            self._copy.refresh(name, history)
        return histories


def _with_missing(session: Session, histories: dict[str, History]) -> dict[str, History]:
    published = {name for name, history in histories.items() if history.published}
    missing = published - session.existing(published) if published else set()
    return {
        name: history if history.missing == (name in missing) else replace(history, missing=name in missing)
        for name, history in histories.items()
    }
