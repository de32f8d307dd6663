"""A copy of each table's history, for those who must not wait while a build holds the warehouse.

It is rewritten whenever the log is read or written, and no build ever relies on it.
"""

from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from downwind.files import write_atomically
from downwind.schedule.history import History
from downwind.state.migrations import FORMAT_VERSION

_HISTORY = TypeAdapter(History)


class LogCopy:
    def __init__(self, workspace: Path):
        self._folder = workspace / f"log-{FORMAT_VERSION}"
        self._parsed: dict[str, tuple[object, History]] = {}

    def read(self, name: str) -> History:
        """The console asks for every table's again and again, so a file is parsed only when it has changed."""
        try:
            stat = (path := self._path(name)).stat()
            stamp = stat.st_ino, stat.st_mtime_ns, stat.st_size
            if self._parsed.get(name, [None])[0] != stamp:
                self._parsed[name] = stamp, _HISTORY.validate_json(path.read_bytes())
            return self._parsed[name][1]
        except (OSError, ValidationError):
            return History()

    def write(self, name: str, history: History) -> None:
        self._parsed.pop(name, None)
        # A copy that cannot be written must not fail a build that has been committed.
        with suppress(OSError):
            write_atomically(self._path(name), _HISTORY.dump_json(history).decode())

    def refresh(self, name: str, history: History) -> None:
        if self.read(name) != history:
            self.write(name, history)

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"
