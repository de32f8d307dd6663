"""What a release keeps of a dbt project: for each table, and for the project as a whole."""

from typing import Literal

from pydantic import Field

from downwind.project.values import Settings


class Hook(Settings):
    sql: str | None = None
    """None if rendering it asks the warehouse, and so must wait until it is run."""
    index: int = 0
    """Among the node's hooks of its kind."""
    transaction: bool = True


class Snapshot(Settings):
    scd_id: str
    valid_to: str
    current: str | None = None
    """What stands for NULL in `valid_to`."""
    source: str | None = None
    """With the `check` strategy, a query with the columns that are checked."""


class Increment(Settings):
    """How the rows of a later build meet the live ones."""

    strategy: Literal["append", "delete+insert", "merge", "insert_overwrite", "window", "snapshot"]
    unique_key: tuple[str, ...] = ()
    nulls_match: bool = False
    predicates: tuple[str, ...] = ()
    update_columns: tuple[str, ...] = ()
    exclude_columns: tuple[str, ...] = ()
    refuses_duplicates: bool = True
    """A merge fails where several new rows match one live row. Otherwise one of them wins."""
    on_schema_change: str = "ignore"
    retyped_go_last: bool = True
    """The adapter changes a column's type by adding a column."""
    snapshot: Snapshot | None = None


class Batch(Settings):
    sql: str
    window: str
    """A condition that its rows meet."""


class Recipe(Settings):
    """One build of a node, rendered."""

    sql: str | None = None
    """None where that is the table's own `sql`."""
    batches: tuple[Batch, ...] = ()
    """In place of `sql`, for a microbatch model."""
    header: str | None = None
    pre_hooks: tuple[Hook, ...] = ()
    post_hooks: tuple[Hook, ...] = ()
    indexes: tuple[str, ...] = ()
    increment: Increment | None = None
    columns: dict[str, str] = Field(default={})
    """A seed's or a contract's, each as SQL, with its type."""
    copy_options: str | None = None
    """For a seed whose file the warehouse reads itself. Any other's file has a JSON array for each row."""
    declared: tuple[str, ...] = ()
    """The columns whose types a seed's settings give."""
    empty: tuple[str, ...] = ()
    """Its columns that have no value."""


class Node(Settings):
    id: str
    name: str
    kind: str
    """`seed`, `snapshot`, or a model's materialization."""
    strategy: str | None = None
    """Of an incremental model, as dbt names it."""
    late: str | None = None
    """Why it is rendered when it is built. At most the rows of a first build are then known here."""
    by_dbt: str | None = None
    """Why dbt runs it."""
    remarks: tuple[str, ...] = ()
    first: Recipe | None = None
    later: Recipe | None = None
    """For a table that goes on from its rows."""
    full_refresh: bool | None = None
    functions: tuple[str, ...] = ()
    """The function nodes that dbt must make first."""
    exposures: tuple[str, ...] = ()
    may_collate: bool = False
    """Its SQL is not known beforehand, and its settings or its macros have that word."""
    clock_columns: tuple[str, ...] = ()
    """Those of a snapshot whose values come from the time of its build."""


class RunHook(Settings):
    """`on-run-start` or `on-run-end`."""

    id: str
    file: str
    sql: str | None = None
    """None if it is rendered when it is run."""
    reads_results: bool = False


class Exposure(Settings):
    name: str
    type: str
    owner: str | None = None
    url: str | None = None
    description: str | None = None
    reads: tuple[str, ...] = ()


class DbtProject(Settings):
    digest: str
    """Of all that its rendering depends on."""
    state: str = Field(default="", exclude=True)
    """Of that, and of what belongs to this machine: its dbt, and its environment variables."""
    variables: tuple[str, ...] = ()
    """The names of those."""
    version: str
    profile: dict[str, object]
    """Its target, with no secret."""
    vars: str = ""
    """As YAML."""
    archive: str | None = None
    """The file that holds the dbt project, if any task needs dbt."""
    on_run_start: tuple[RunHook, ...] = ()
    on_run_end: tuple[RunHook, ...] = ()
    exposures: tuple[Exposure, ...] = ()
    ephemeral: tuple[str, ...] = ()
    unit_tests: int = 0
