"""What the log says about a table, as far as scheduling needs it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Literal

# Long enough for a monthly model to look back over the whole of last month.
TICKS_KEPT = timedelta(days=70)
CLOCK_SKEW = timedelta(minutes=10)
"""How far machines' clocks may differ. A load that is dated further ahead was built with a wrong clock."""


@dataclass(frozen=True)
class InputVersion:
    load_id: str
    tick: datetime | None
    columns: str | None = None
    """For a view's input, its `Load.columns_hash`."""


@dataclass(frozen=True)
class Basis:
    """The versions of its inputs that a load read, through views too."""

    versions: dict[str, int]
    uncertain: tuple[str, ...] = ()
    """Those that published while it ran, of which it may have read a later version."""


@dataclass(frozen=True, kw_only=True)
class Load:
    """One attempt to build a table: a row of `downwind.loads`."""

    load_id: str
    table_name: str
    number: int
    """Counts the table's loads, and so orders them whatever the workers' clocks say."""
    tick: datetime | None
    outcome: Literal["published", "failed"]
    started_at: datetime
    finished_at: datetime
    definition: str
    """The fingerprint's hash of what decides the rows."""
    load: str = "full"
    full_refresh: bool = False
    rows_read: int | None = None
    rows_written: int | None = None
    rows_total: int | None = None
    cursor_column: str | None = None
    watermark: str | None = None
    extract_seconds: float = 0
    stage_seconds: float = 0
    check_seconds: float = 0
    publish_seconds: float = 0
    peak_memory_mb: int = 0
    inputs: dict[str, InputVersion] = field(default_factory=dict)
    dag_run_id: str | None = None
    error: str | None = None
    warnings: dict[str, str] = field(default_factory=dict)
    """The message of each check that warned."""
    project: str | None = None
    backfill_from: datetime | None = None
    backfill_until: datetime | None = None
    checks_definition: str | None = None
    timezone: str | None = None
    column_families: dict[str, str] | None = None
    """Each column that it published, with the family of its type."""
    notes: list[str] = field(default_factory=list)
    refresh: Literal["full", "incremental", "unchanged"] | None = None
    """None for a view, and for a table that another DAG writes."""
    refresh_reason: str | None = None
    """Why it was full."""
    full_seconds: float | None = None
    """How long the table's last full build took."""
    version: int | None = None
    changes_since: int | None = None
    """The version from which on the table's changes are recorded."""
    changes_kept: int | None = None
    """How many rows that record has."""
    changes_lost: str | None = None
    """Why it goes back no further."""
    basis: Basis | None = None
    bytes_billed: int | None = None
    warehouse_seconds: float | None = None
    """How long its statements ran, in a warehouse that bills by time."""
    comments: dict[str, str] | None = None
    """A hash of each comment that it declared, by column, with the table's own under ""."""
    grants: dict[str, list[str]] | None = None
    definition_kept: bool | None = None
    """The log's `definitions` has it."""
    protected: bool | None = None
    """Refreshes, backfills and `prune` leave the table's rows alone."""
    try_number: int | None = None
    """Of its task in Airflow. A cleared task runs again in the same DAG run."""
    column_types: dict[str, str] | None = None
    """As the warehouse writes them."""
    rendering: str | None = None
    """A hash of the SQL that dbt rendered for this build. For a view, `definitions` has that SQL under it."""

    @property
    def rows_version(self) -> int:
        """Rises with each load that may have changed a row. It is never above `number`, which older loads go by."""
        return self.number if self.version is None else self.version

    @property
    def rows_saved(self) -> int | None:
        """How many of the table's rows it did not have to read or compute."""
        if self.refresh in (None, "full") or self.rows_total is None:
            return None
        return max(self.rows_total - (self.rows_read or 0), 0)

    @property
    def seconds_saved(self) -> float | None:
        """Against the last full build."""
        if self.refresh in (None, "full") or self.full_seconds is None:
            return None
        return round(max(self.full_seconds - self.seconds, 0), 3)

    @property
    def columns_hash(self) -> str | None:
        return f"{zlib.crc32(json.dumps(self.column_families).encode()):08x}" if self.column_families else None

    @property
    def seconds(self) -> float:
        return self.extract_seconds + self.stage_seconds + self.check_seconds + self.publish_seconds


@dataclass(frozen=True)
class Verdict:
    """Of a check that ran on a live table, outside its builds."""

    status: Literal["passed", "warned", "failed", "not_enough_history"]
    message: str | None
    checked_at: datetime
    loads: dict[str, str]
    """The load that it saw of its own table, and of each descendant that it reads."""


@dataclass(frozen=True)
class History:
    last: Load | None = None
    published: Load | None = None
    """The load that is live."""
    ticks: tuple[datetime, ...] = ()
    """Published ticks, oldest first: at least the last of each recent day."""
    began_at: datetime | None = None
    refreshed_at: datetime | None = None
    """When every row was last replaced."""
    dated_ahead: bool = False
    """Its last load is dated in the future."""
    missing: bool = False
    """It was published, and is no longer in the warehouse."""
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """The newest of each such check."""
    refreshed_by: int = 0
    """The number of the load that last replaced every row."""
    spared: bool = False
    """Inputs have been rebuilt since, but nothing that it reads of them has changed."""

    @property
    def tick(self) -> datetime | None:
        return self.ticks[-1] if self.ticks else None

    @property
    def failure(self) -> Load | None:
        return self.last if self.last and self.last.outcome == "failed" else None

    def has_reached(self, tick: datetime) -> bool:
        return bool(self.ticks) and self.ticks[-1] >= tick

    def after(self, load: Load) -> "History":
        history = replace(self, last=load, began_at=self.began_at or load.started_at, dated_ahead=False)
        if load.outcome == "failed":
            return history
        return replace(
            history,
            published=load,
            missing=False,
            ticks=tuple(sorted({*self.ticks, load.tick})) if load.tick else self.ticks,
            refreshed_at=load.started_at if load.full_refresh else self.refreshed_at,
            refreshed_by=load.number if load.full_refresh else self.refreshed_by,
        )


Histories = Mapping[str, History]
