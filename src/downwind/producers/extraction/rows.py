"""What each reader hands on: a DuckDB query over local files, before any text is given a type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from downwind.project.origin import Origin
from downwind.warehouses.extract import FILE_COLUMN as FILE_COLUMN
from downwind.warehouses.extract import Columns

SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Request:
    connection: duckdb.DuckDBPyConnection
    scratch: Path
    root: Path
    files: list[str]
    origin: Origin
    declared: dict[str, str]
    """The types that must be kept to, by lower-case name."""
    sampled: bool
    """Types may be guessed from the first rows, provided that a later row which does not fit raises an error."""


@dataclass
class Rows:
    query: str
    """Has the columns, and FILE_COLUMN with each row's full path."""
    parts: list[str] = field(default_factory=list)
    """If given, these queries are loaded one after another in its place, and it serves only for samples."""
    columns: dict[str, str] = field(default_factory=dict)
    """An expression for each column."""
    text: dict[str, list[str]] = field(default_factory=dict)
    """The columns that are still text, each with the types that it may turn out to have."""
    known: Columns = field(default_factory=dict)
    """Text whose type the source has told. A bare DECIMAL takes its scale from the values."""
    native: Columns = field(default_factory=dict)
    """Text that stands for a PostgreSQL type, with that type."""
    blanks: dict[str, str] = field(default_factory=dict)
    """For a column, the condition for a value that is the source's own way of saying NULL."""
    absent: dict[str, list[str]] = field(default_factory=dict)
    """For a column that only some of the files have, the others."""
    sparse: bool = False
    """A column with no value may be left out."""
    from_csv: bool = False
    """The text is the cells of a CSV file or an Excel sheet, so the settings for such files apply."""


Reader = Callable[[Request], Rows | None]
"""None means that the files are empty."""


def absences(groups: list[tuple[Iterable[str], list[str]]]) -> dict[str, list[str]]:
    """From the columns of each group of files. Names are in lower case."""
    named = [({column.lower() for column in columns}, files) for columns, files in groups]
    every = sorted(set().union(*(columns for columns, _ in named)))
    lacking = {column: [file for own, files in named if column not in own for file in files] for column in every}
    return {column: files for column, files in lacking.items() if files}


def file_name(path: str, root: Path) -> str:
    """As the user knows it. A bucket's file is copied to its URL as a path, where two slashes become one."""
    name = path.removeprefix(f"{root}/")
    return name.replace(":/", "://", 1) if name.partition("/")[0].endswith(":") else name


def no_rows(request: Request) -> Rows | None:
    """The reader for a source that gave no row. Declared columns can still make an empty table."""
    return Rows(f"SELECT '' AS {FILE_COLUMN} WHERE false", sparse=True) if request.declared else None
