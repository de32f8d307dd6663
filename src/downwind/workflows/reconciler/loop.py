"""One thread for each cluster, so that a cluster that is down delays no other."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from sqlalchemy import update
from sqlalchemy.exc import SQLAlchemyError

from downwind.errors import DownwindError
from downwind.redaction import redact
from downwind.workflows.reconciler import dispatcher, retention, timekeeper
from downwind.workflows.reconciler.cluster import ClusterClient
from downwind.workflows.reconciler.dag_files import DagValidator
from downwind.workflows.reconciler.listener import TriggerListener
from downwind.workflows.reconciler.objects import ObjectListener
from downwind.workflows.reconciler.pools import ClientPools
from downwind.workflows.reconciler.publisher import DagPublisher
from downwind.workflows.reconciler.watcher import RunWatcher
from downwind.workflows.store import clusters
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.rows import ClusterRow

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.2
_SHORTEST_ROUND_SECONDS = 0.03
_RETRY_SECONDS = 2
_WHILE_DOWN = ("connect", "wake", "admit", "report")


class Reconciler:
    def __init__(self, database: Database):
        self._database = database
        self._validator = DagValidator(database.home)
        self._stopping = threading.Event()
        self._loops: dict[str, ClusterLoop] = {}
        self._thread = threading.Thread(target=self._supervise, daemon=True)

    def start(self) -> None:
        self._validator.start()
        self._thread.start()

    def wake(self) -> None:
        """Starts the next round at once, for the clusters that this replica reconciles."""
        for loop in list(self._loops.values()):
            loop.woken.set()

    def stop(self) -> None:
        self._stopping.set()
        self.wake()
        # A job that is interrupted is safe to repeat.
        for thread in (self._thread, *self._loops.values()):
            if thread.is_alive():
                thread.join(2)
        self._validator.close()

    def _supervise(self) -> None:
        while not self._stopping.is_set():
            with suppress(SQLAlchemyError), self._database.reading() as db:
                for row in clusters.get_all(db):
                    if not (row.name in self._loops and self._loops[row.name].is_alive()):
                        self._loops[row.name] = ClusterLoop(row.name, self._database, self._validator, self._stopping)
                        self._loops[row.name].start()
            self._stopping.wait(1)


class ClusterLoop(threading.Thread):
    def __init__(self, cluster: str, database: Database, validator: DagValidator, stopping: threading.Event):
        super().__init__(name=cluster, daemon=True)
        self.woken = threading.Event()
        self._was_woken = False
        self._database, self._validator, self._stopping = database, validator, stopping
        self._due: dict[str, float] = {}
        self._errors: dict[str, str] = {}

    def run(self) -> None:
        """Ends when its settings change or the database is lost, and is then started afresh."""
        try:
            with self._database.lease(f"cluster-{self.name}") as check_lease:
                if check_lease:
                    with closing(ClusterClient(self._row())) as cluster:
                        self._reconcile(cluster, check_lease)
        except Exception as error:
            self._record_error("start", error)
            with suppress(SQLAlchemyError):
                self._report()
            self._stopping.wait(10 if isinstance(error, DownwindError) else _RETRY_SECONDS)

    def _reconcile(self, cluster: ClusterClient, check_lease: Callable[[], object]) -> None:
        database, pools = self._database, ClientPools(self._database, cluster)
        publisher = DagPublisher(database, cluster, self._validator, pools)

        def is_wanted() -> bool:
            """Whether a new run may be waiting for the next round, which long jobs then make way for."""
            return self.woken.is_set() or publisher.is_expecting

        watcher = RunWatcher(database, cluster, lambda: self._was_woken or is_wanted())
        listener, row = TriggerListener(database, cluster), self._row()
        # Each job, with the seconds between its runs. It returns True if it has more to do, or text to report an error.
        jobs: dict[str, tuple[float, Callable[[], Any]]] = {
            "connect": (5, lambda: cluster.airflow.request("GET", "/dags", limit=1) and None),
            # First, so that Airflow reads a new DAG during the other jobs.
            "publish": (0, publisher.publish),
            "watch": (0, watcher.watch),
            "wake": (0, lambda: timekeeper.wake_runs(database, self.name)),
            "admit": (0, lambda: timekeeper.admit_runs(database, self.name)),
            "cancel": (0, watcher.cancel),
            "confirm": (0, publisher.confirm),
            "dispatch": (0, lambda: dispatcher.dispatch(database, cluster, row.capacity, is_wanted)),
            "share": (0, lambda: pools.share(row.slots, row.capacity)),
            "ticks": (2, listener.poll_ticks),
            "tables": (2, listener.poll_tables),
            "objects": (1, ObjectListener(database, cluster).poll),
            "retire": (5, publisher.retire),
            "purge": (10, lambda: retention.purge(database, cluster)),
            "purge ticks": (600, lambda: retention.purge_ticks(cluster)),
            "audit": (60, publisher.audit),
            "report": (5, self._report),
        }
        while not self._stopping.is_set() and cluster.has_settings_of(row := self._row()):
            check_lease()
            self._was_woken = self.woken.is_set()
            self.woken.clear()
            for name, (seconds, job) in jobs.items():
                if time.monotonic() >= self._due.get(name, 0) and (
                    name in _WHILE_DOWN or "connect" not in self._errors
                ):
                    self._attempt(name, seconds, job)
            time.sleep(_SHORTEST_ROUND_SECONDS)
            self.woken.wait(_ROUND_SECONDS - _SHORTEST_ROUND_SECONDS)

    def _attempt(self, name: str, seconds: float, job: Callable[[], Any]) -> None:
        """A job that fails stops no other, unless the cluster itself is down."""
        try:
            outcome = job()
        except Exception as error:
            outcome, seconds = error, _RETRY_SECONDS
            self._due["connect"] = 0
        self._due[name] = time.monotonic() + (_RETRY_SECONDS if outcome is True else seconds)
        self._record_error(name, outcome if isinstance(outcome, Exception | str) else None)

    def _record_error(self, job: str, error: Exception | str | None) -> None:
        if error is None:
            if self._errors.pop(job, None) and not self._errors:
                log.info("Cluster %s has recovered.", self.name)
                self._due["report"] = 0
            return
        text = " ".join(redact(str(error)).split())[:500]
        if self._errors.get(job) != text:
            is_expected = isinstance(error, DownwindError | SQLAlchemyError | str)
            log.warning("Cluster %s: %s", self.name, text, exc_info=None if is_expected else error)  # type: ignore[arg-type]
            self._due["report"] = 0
        self._errors[job] = text

    def _report(self) -> None:
        error = self._errors.get("connect") or next(iter(self._errors.values()), None)
        with self._database.writing() as db:
            db.execute(update(t.clusters).where(t.clusters.c.name == self.name).values(seen_at=t.now(), error=error))

    def _row(self) -> ClusterRow:
        with self._database.reading() as db:
            return clusters.get(db, self.name)
