"""DuckDB allows one writing process, so processes queue for a lock."""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from downwind.files import write_atomically
from downwind.warehouses.protocol import BusyError

_POLL_SECONDS = 0.01
# A run asks after each table whether anyone waits, and small tables come much faster than this.
_ASK_SECONDS = 0.05


class WriteLock:
    """The operating system frees the lock when its process dies, however it dies."""

    def __init__(self, folder: Path):
        self._folder = folder
        self._write_lock = FileLock(folder / "turn.lock", thread_local=False)
        # Whoever is next holds this. It tells the holder that someone waits, and stops it from jumping the queue.
        self._next = FileLock(folder / "next.lock", thread_local=False)
        self._note = folder / "holder.txt"
        self._unwanted_until = 0.0

    def take(self, deadline: float) -> None:
        if not (ignored := self._folder / ".gitignore").exists():
            write_atomically(ignored, "*\n")  # The folder lies beside the user's file, often in a repository.
        try:
            with self._next.acquire(_left(deadline), _POLL_SECONDS):
                self._write_lock.acquire(_left(deadline), _POLL_SECONDS)
        except Timeout:
            raise busy(self._holder()) from None

    def explain(self, purposes: list[str]) -> None:
        note = f"process {os.getpid()}, {', '.join(purposes)} (at {datetime.now(UTC):%H:%M:%S} UTC)"
        # Emptying the file first would make ext4 flush it, once for every table.
        with os.fdopen(os.open(self._note, os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
            file.write(note)
            file.truncate()

    def end(self) -> None:
        self._write_lock.release()

    def wanted(self) -> bool:
        if time.monotonic() < self._unwanted_until:
            return False
        try:
            with self._next.acquire(blocking=False):
                self._unwanted_until = time.monotonic() + _ASK_SECONDS
                return False
        except Timeout:
            return True

    def _holder(self) -> str:
        with suppress(OSError):
            if note := self._note.read_text():
                return note
        return "another Downwind process"


def busy(holder: str) -> BusyError:
    return BusyError(
        f"the warehouse is in use by {holder}", "let that finish, or stop it; DuckDB has one writer at a time"
    )


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)
