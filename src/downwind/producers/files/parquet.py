"""Parquet files, which bring their own types. DuckDB changes a few without a word, so those are looked for first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from duckdb.sqltypes import DuckDBPyType

from downwind.errors import DownwindError
from downwind.producers.extraction.conversion import LoadRequest, storable, unused_name
from downwind.producers.extraction.nested import ELEMENT, Leaf, LeafPath, is_nested, leaf_types, leaves, transformed
from downwind.producers.extraction.rows import FILE_COLUMN, Request, Rows, absences, file_name
from downwind.sql.types import NUMBERS, family_of
from downwind.warehouses.duckdb.text import literal, name, paths

_SCHEMAS = """
select file_name,
  string_agg(concat_ws(' ', name, type, num_children, repetition_type, converted_type, logical_type, precision, scale)),
  any_value(name) filter (precision > 38), list(type), list(name)
from parquet_schema({}) group by file_name order by file_name
"""
_ARROW_SCHEMAS = "select file_name, md5(value) from parquet_kv_metadata({}) where key = 'ARROW:schema'"
_TO_MICROSECONDS = {"s": "* 1000000", "ms": "* 1000", "us": "", "ns": "// 1000"}
_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


@dataclass
class _Group:
    """Files with one schema."""

    files: list[Path]
    file_column: str
    durations: dict[LeafPath, str]
    """Their units, by a path that starts with the column. Only Arrow's metadata tells a duration from an integer."""
    int96_as: str
    renames: bool
    """Some names in it differ only in case, so DuckDB may have numbered one."""

    def scan(self, int96_as: str | None = None) -> str:
        options = f"filename = '{self.file_column}', int96_as = '{int96_as or self.int96_as}'"
        return f"read_parquet({paths(self.files)}, hive_partitioning = false, {options}) AS files"


@dataclass
class _Column:
    """One column of one group of files."""

    group: _Group
    place: int
    name: str
    value: str
    type: DuckDBPyType
    int96: set[LeafPath] = field(default_factory=set)

    @property
    def durations(self) -> dict[LeafPath, str]:
        return {path[1:]: unit for path, unit in self.group.durations.items() if path[0] == self.name.lower()}

    def become(self, request: Request, value: str) -> None:
        self.value = value
        [self.type] = request.connection.sql(f"SELECT {value} FROM {self.group.scan()}").types


def read_parquet(request: Request) -> Rows:
    assert isinstance(request, LoadRequest)
    groups = _groups(request)
    columns = [_columns(request, group) for group in groups]
    by_name = defaultdict(list)
    for column in (column for own in columns for column in own):
        by_name[column.name.lower()].append(column)
    rows = Rows("")
    aliases = {key: f"c{place}" for place, key in enumerate(by_name)}
    for key, alike in by_name.items():
        rows.columns[alike[0].name] = aliases[key]
        _read_int96(request, alike)
        _read_durations(request, alike)
        wanted = request.declared_type(key)
        if wanted is None:
            _unite(request, alike)
        elif any(str(column.type) != str(wanted) for column in alike):
            # By way of text, where a value that the declared type would change is caught.
            rows.text[alike[0].name] = []
            for column in alike:
                as_json = is_nested(column.type) and (is_nested(wanted) or str(wanted) == "JSON")
                column.value = f"CAST({_as_json(column) if as_json else column.value} AS VARCHAR)"
    selects = []
    for group, own in zip(groups, columns, strict=True):
        items = ", ".join(f"{column.value} AS {aliases[column.name.lower()]}" for column in own)
        selects.append(f"SELECT {items}, files.{group.file_column} AS {FILE_COLUMN} FROM {group.scan()}")
    rows.query = " UNION ALL BY NAME ".join(selects)
    if request.origin.files:
        named = {request.root / file: file for file in request.files}
        rows.absent = absences(
            [([column.name for column in own], [named[file] for file in own[0].group.files]) for own in columns]
        )
    return rows


def _groups(request: Request) -> list[_Group]:
    files = paths(request.root / file for file in request.files)
    arrow_schemas = dict(request.connection.execute(_ARROW_SCHEMAS.format(files)).fetchall())
    durations: dict[str | None, dict[LeafPath, str]] = {None: {}}
    groups: dict[str, _Group] = {}
    for file, schema, too_long, stored, names in request.connection.execute(_SCHEMAS.format(files)).fetchall():
        if too_long:
            # DuckDB would read it as a double.
            message, fix = f"column `{too_long}` is a decimal of over 38 digits", "write it with fewer, or as text"
            raise DownwindError(message, fix, file=_shown(request, file))
        arrow_schema = arrow_schemas.get(file) if "INT64" in stored else None
        if arrow_schema not in durations:
            durations[arrow_schema] = _duration_units(request, file)
        int96_as = "struct" if "INT96" in stored else "timestamp"
        renames = len(set(map(str.lower, names))) < len(set(names))
        group = _Group([], unused_name(FILE_COLUMN, names), durations[arrow_schema], int96_as, renames)
        groups.setdefault(f"{schema} {group.durations}", group).files.append(Path(file))
    return list(groups.values())


def _columns(request: Request, group: _Group) -> list[_Column]:
    plain, read = (request.connection.sql(f"FROM {group.scan(way)}") for way in ("timestamp", None))
    return [
        _Column(
            group, place, column, f"files.{name(column)}", kind, leaf_types(kind).keys() - leaf_types(as_read).keys()
        )
        for place, (column, kind, as_read) in enumerate(zip(plain.columns, plain.types, read.types, strict=True))
        if column != group.file_column
    ]


def _as_json(column: _Column) -> str:
    """With the keys that the file has. A struct of DuckDB's cannot have both `id` and `ID`, but JSON can."""
    if not column.group.renames:
        return f"to_json({column.value})"
    import pyarrow as pa  # It is slow to import.
    from pyarrow.parquet import read_schema

    def written(value: str, kind: DuckDBPyType, stored: Any, depth: int) -> str:
        item, children = f"item{depth}", cast(list[tuple[str, Any]], kind.children) if is_nested(kind) else []
        if kind.id == "struct" and pa.types.is_struct(stored):
            pairs = (
                f"{literal(own.name)}, {written(f'struct_extract({value}, {literal(key)})', child, own.type, depth)}"
                for (key, child), own in zip(children, stored, strict=True)
            )
            return f"CASE WHEN {value} IS NOT NULL THEN json_object({', '.join(pairs)}) END"
        if kind.id == "map":
            inner = written(item, children[1][1], stored.item_type, depth + 1)
            return f"map(map_keys({value}), list_transform(map_values({value}), lambda {item}: {inner}))"
        if kind.id == "list" and hasattr(stored, "value_type"):
            return (
                f"list_transform({value}, lambda {item}: {written(item, children[0][1], stored.value_type, depth + 1)})"
            )
        return value

    stored = read_schema(column.group.files[0]).types[column.place]
    return f"to_json({written(column.value, column.type, stored, 0)})"


def _read_int96(request: LoadRequest, alike: list[_Column]) -> None:
    """INT96 is Spark's and Hive's old type for a time in UTC, to the nanosecond. It is read as a date and a time.

    It stays a timestamp with no zone, unless it meets an instant: DuckDB would then take it for a local time.
    """
    if not any(column.int96 for column in alike):
        return
    wanted = request.declared_type(alike[0].name)
    others = [wanted] if wanted is not None else [request.live_type(alike[0].name), *(own.type for own in alike)]
    instants = {path for kind in others for path in _paths_of(kind, ("instant",))}
    for column in alike:
        if column.int96:
            column.become(request, _int96_value(request, column, instants))


def _int96_value(request: Request, column: _Column, instants: set[LeafPath]) -> str:
    found = [leaf for leaf in leaves(column.value, column.type) if leaf.path in column.int96]
    fine = {leaf.path: leaf for leaf in found if _first(request, column, leaf, "epoch_ns(leaf.time) % 1000 <> 0")}
    for leaf in fine.values():
        if far := _first(request, column, leaf, "leaf.date NOT BETWEEN '1678-01-01' AND '2261-12-31'"):
            message = f"column `{column.name}` has nanoseconds, and a year outside 1678 to 2261; no type holds both"
            raise DownwindError(message, "write it with microseconds, or as text", file=far[1])

    def convert(path: LeafPath, _: DuckDBPyType, value: str) -> str:
        if path not in column.int96:
            return value
        day, time = f"struct_extract({value}, 'date')", f"epoch_ns(struct_extract({value}, 'time'))"
        if path not in fine:
            return f"make_timestamp{'tz' if path in instants else ''}(epoch_us({day}) + {time} // 1000)"
        moment = f"make_timestamp_ns(epoch_ns({day}) + {time})"
        return f"CAST({moment} || '+00' AS TIMESTAMPTZ_NS)" if path in instants else moment

    return transformed(column.value, column.type, convert)


def _duration_units(request: Request, file: str) -> dict[LeafPath, str]:
    import pyarrow as pa  # It is slow to import, and only files that Arrow wrote need it.
    from pyarrow.parquet import read_schema

    def units(kind: Any, path: LeafPath) -> Iterator[tuple[LeafPath, str]]:
        if pa.types.is_duration(kind):
            yield path, kind.unit
        elif pa.types.is_map(kind):
            yield from units(kind.key_type, (*path, "key"))
            yield from units(kind.item_type, (*path, "value"))
        elif pa.types.is_struct(kind):
            names = [child.name.lower() for child in kind]
            for child in kind:
                found = list(units(child.type, (*path, child.name.lower())))
                if found and names.count(child.name.lower()) > 1:
                    message = f"the duration `{child.name}` and another column have names that differ only in case"
                    raise DownwindError(message, "rename one of them", file=_shown(request, file))
                yield from found
        elif hasattr(kind, "value_type"):
            yield from units(kind.value_type, path if pa.types.is_dictionary(kind) else (*path, ELEMENT))

    try:
        return dict(units(pa.struct(read_schema(file)), ()))
    except (pa.ArrowException, OSError) as error:
        message = f"cannot read the file's Arrow schema: {error}"
        raise DownwindError(message, "write the file again", file=_shown(request, file)) from None


def _read_durations(request: LoadRequest, alike: list[_Column]) -> None:
    """A duration is an interval. It stays a count of its unit where it is declared as a number, or is one already."""
    if not any(column.durations for column in alike):
        return
    own_name = alike[0].name
    wanted = request.declared_type(own_name)
    counted = _paths_of(request.live_type(own_name) if wanted is None else wanted, NUMBERS)
    as_interval = "declare it as `interval` under `columns`, and run with `--full-refresh`"
    for path in counted:
        units = sorted({_UNITS[column.durations[path]] for column in alike if path in column.durations})
        if len(units) > 1:
            message = f"column `{own_name}` is loaded as a number, but its files count {' and '.join(units)}"
            raise DownwindError(message, as_interval)
        if units and wanted is None:
            request.note(
                f"column `{own_name}` holds durations, and is loaded as a number of {units[0]} because the live column "
                f"is a number; in case earlier files had another unit, {as_interval}"
            )
    for column in alike:
        if units_by_path := {path: unit for path, unit in column.durations.items() if path not in counted}:
            column.become(request, _as_intervals(request, column, units_by_path))


def _as_intervals(request: Request, column: _Column, units: dict[LeafPath, str]) -> str:
    for leaf in leaves(column.value, column.type):
        if units.get(leaf.path) == "ns" and (found := _first(request, column, leaf, "leaf % 1000 <> 0")):
            raise DownwindError(
                f"column `{column.name}` holds a duration of {found[0]} nanoseconds, which an interval cannot keep",
                "declare it as `bigint` under `columns` to load the number of nanoseconds",
                file=found[1],
            )

    def convert(path: LeafPath, _: DuckDBPyType, value: str) -> str:
        return f"to_microseconds({value} {_TO_MICROSECONDS[units[path]]})" if path in units else value

    return transformed(column.value, column.type, convert)


def _unite(request: Request, alike: list[_Column]) -> None:
    """Gives the column one type in all the files, unless that would change a value."""
    if len({str(column.type) for column in alike}) == 1:
        return
    union = " UNION ALL ".join(f"SELECT {column.value} FROM {column.group.scan()}" for column in alike)
    common = storable(request.connection, request.connection.sql(union).types[0])
    targets = leaf_types(common)
    for column in alike:
        parts = [leaf for leaf in leaves(column.value, column.type) if leaf.type.id != "null"]
        if any(leaf.path not in targets for leaf in parts):
            checks = [(Leaf((), column.type, f"[{column.value}]"), common)]
        else:
            checks = [(leaf, targets[leaf.path]) for leaf in parts if str(leaf.type) != str(targets[leaf.path])]
        for leaf, target in checks:
            changed = f"TRY_CAST(TRY_CAST(leaf AS {target}) AS {leaf.type}) IS DISTINCT FROM leaf"
            if leaf.type.id == "boolean" and family_of(str(target)) in NUMBERS:
                changed = "true"
            if found := _first(request, column, leaf, changed):
                raise DownwindError(
                    f"column `{column.name}` holds `{found[0][:80]}` as {leaf.type}, "
                    f"and is {target} elsewhere, which cannot keep it",
                    "give its type under `columns`",
                    file=found[1],
                )
        column.value = f"CAST({column.value} AS {common})"


def _paths_of(kind: DuckDBPyType | None, families: tuple[str, ...]) -> set[LeafPath]:
    found = {} if kind is None else leaf_types(kind)
    return {path for path, leaf in found.items() if leaf.id != "null" and family_of(str(leaf)) in families}


def _first(request: Request, column: _Column, leaf: Leaf, condition: str) -> tuple[str, str | None] | None:
    """A value that meets the condition, as text, and its file."""
    values = (
        f"SELECT unnest({leaf.values}) AS leaf, files.{column.group.file_column} AS file FROM {column.group.scan()}"
    )
    query = f"SELECT CAST(leaf AS VARCHAR), file FROM ({values}) WHERE leaf IS NOT NULL AND ({condition}) LIMIT 1"
    found = request.connection.execute(query).fetchall()
    return (found[0][0], _shown(request, found[0][1])) if found else None


def _shown(request: Request, path: str) -> str | None:
    return file_name(path, request.root) if request.origin.files else None
