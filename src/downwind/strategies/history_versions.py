"""The queries that turn a read into versions.

Each row that differs from what is known gets a start. The touched keys' rows, live and new, are then put in order of
their starts, and each ends where the next begins. So a key's versions never overlap, in whatever order they arrive.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from sqlglot import exp

from downwind import sql
from downwind.sql.types import NUMBERS, TIMES
from downwind.strategies.incremental import NEW, same_key
from downwind.strategies.state import Staged, TableState
from downwind.warehouses.extract import Columns
from downwind.warehouses.protocol import LIVE

VALID_FROM, VALID_TO = "valid_from", "valid_to"

_LATEST, _TIES, _EARLIEST, _FOUND, _ENDED, _ROLE, _OLD_FROM, _OLD_TO, _NEXT, _REACH, _LIMIT = (
    f"_downwind_{name}"
    for name in "latest ties earliest found ended role old_from old_to next reach limit".split()  # noqa: SIM905
)

# What a row is to its key. In order, these also break a tie between rows that start together.
_UNDATED, _STORED, _LATE, _GONE_BACK, _FOLLOWS, _RETURNS, _RETRACTS, _TIED = range(8)
_PAST = (_UNDATED, _LATE, _GONE_BACK)


class VersionQueries:
    def __init__(self, state: TableState, staged: Staged, live: exp.Expr | None, kind: str, *, shows_present: bool):
        """`live` gives the live rows, with the staged rows' columns. `kind` is the type of `valid_from`."""
        self.shows_present = shows_present
        """A key's latest row in the read is the key as it now is, and not just some delivery of it."""
        self.cursor = _usable_cursor(state, staged.columns, kind)
        self._state, self._staged, self._kind = state, staged, kind
        nothing = [_null(kind).as_(sql.identifier(name)) for name in (VALID_FROM, VALID_TO)]
        self._live = live or sql.columns_of(staged.table, staged.columns, where=exp.false()).select(*nothing)

    def arrived(self) -> exp.Select:
        """The staged rows that are not current already, each with its role and its start."""
        state, values = self._state, self._staged.columns
        current = sql.select(self._live, exp.Star(), _as(_number(1), _FOUND), where=is_current("t"))
        ends = sql.columns_of(self._live, state.table.key, LIVE, sql.exists(self._staged.table, NEW, same_key(state)))
        ends = ends.select(_as(exp.Max(this=sql.column(VALID_TO, LIVE)), _ENDED)).group_by(*self._key(LIVE))
        rows = sql.columns_of(self._ranked(), values, NEW).select(
            _as(self._role(), _ROLE),
            *(sql.column(name, alias) for name, alias in [(_EARLIEST, NEW), (_ENDED, "ends")]),
            _as(sql.column(VALID_FROM, LIVE), _OLD_FROM),
        )
        rows = rows.join(sql.aliased(current, LIVE), same_key(state), join_type="left")
        rows = rows.join(sql.aliased(ends, "ends"), _renamed(same_key(state), LIVE, "ends"), join_type="left")
        is_same = sql.all_of([sql.not_null(sql.column(_FOUND, LIVE)), self._same_values()])
        rows = rows.where(sql.any_of([sql.column(_TIES, NEW) > 1, exp.not_(is_same)]))
        return sql.columns_of(rows, [*values, _ROLE]).select(_as(self._start(), VALID_FROM))

    def gone_back(self, arrived: exp.Table) -> exp.Expr:
        """Returns a row if the latest row of some key is older than its current version."""
        return sql.select(arrived, _number(1), where=_has_role("t", _GONE_BACK)).limit(1)

    def forget_known(self, arrived: exp.Table) -> exp.Expr:
        known = sql.exists(self._live, LIVE, same_key(self._state), self._same_values())
        return sql.delete(arrived, NEW, sql.all_of([_has_role(NEW, *_PAST), known]))

    def is_unread(self) -> exp.Expr:
        return exp.not_(sql.exists(self._staged.table, NEW, same_key(self._state)))

    def to_write(self, arrived: exp.Table, left: Sequence[exp.Expr]) -> exp.Expr:
        """The new versions, and the live ones whose range changes. `left` are conditions on keys that have left."""
        start, end, role = (sql.column(name, "t") for name in (VALID_FROM, VALID_TO, _ROLE))
        following, reach = sql.column(_NEXT, "t"), sql.column(_REACH, "t")
        # A late row ends no later than the version that it falls in, after which the key may have been away.
        own_end = _case((role.eq(_STORED), end), (reach > start, reach))
        # Rows that tie all stay current, and so fail the key's check.
        new_end = _case((role.neq(_TIED), _case((own_end < following, own_end), otherwise=_either(following, own_end))))
        rows = self._select(self._ordered(arrived), start, _as(new_end, VALID_TO), _OLD_FROM, _OLD_TO)
        kept = sql.all_of([start.eq(sql.column(_OLD_FROM, "t")), self._same(end, sql.column(_OLD_TO, "t"))])
        found: exp.Query = sql.select(rows, where=exp.not_(_either(kept, exp.false())))
        for at, condition in enumerate(left):
            found = exp.union(found, self._closed([condition, *map(exp.not_, left[:at])]), distinct=False, copy=False)
        return found

    def is_replaced_by(self, written: exp.Table) -> exp.Expr:
        state = self._state
        if state.redefined:  # Older rows have NULL in a column that has just joined the key.
            state = replace(state, table=state.table.model_copy(update={"nullable_key": True}))
        same_start = sql.column(VALID_FROM, LIVE).eq(sql.column(_OLD_FROM, NEW))
        same_end = self._same(sql.column(VALID_TO, LIVE), sql.column(_OLD_TO, NEW))
        return sql.exists(written, NEW, same_key(state), same_start, same_end)

    def _ranked(self) -> exp.Select:
        """The staged rows, with what the others of their key say of them."""
        key, facts = self._key("t"), {_LATEST: _number(1), _EARLIEST: _null(self._kind)}
        alike = key
        if self.cursor:
            cursor = sql.column(self.cursor, "t")
            latest = _over(exp.Max(this=cursor.copy()), key)
            facts[_LATEST] = _case(
                (sql.any_of([cursor.eq(latest), sql.is_null(latest)]), _number(1)), otherwise=_number(0)
            )
            facts[_EARLIEST] = sql.cast(_over(exp.Min(this=cursor.copy()), key), self._kind)
            alike = [*key, self._state.dialect.comparable(cursor.copy(), self._staged.columns[self.cursor])]
        facts[_TIES] = _over(sql.count_star(), alike)
        return self._select(self._staged.table, *(_as(value, name) for name, value in facts.items()))

    def _role(self) -> exp.Expr:
        is_latest, is_away = sql.column(_LATEST, NEW).eq(1), sql.is_null(sql.column(_FOUND, LIVE))
        roles: list[tuple[exp.Expr, int]] = [
            (sql.column(_TIES, NEW) > 1, _TIED),
            (exp.and_(is_away, is_latest), _RETURNS),
        ]
        if self.cursor:
            new, old = sql.column(self.cursor, NEW), sql.column(self.cursor, LIVE)
            roles += [(exp.and_(sql.is_null(new), exp.not_(is_latest)), _UNDATED), (is_away, _LATE)]
            if self.shows_present and self._state.dialect.family(self._kind) in TIMES:
                # A mistyped year would otherwise keep its row current until then.
                is_ahead = sql.cast(old.copy(), self._kind) > self._present()
                roles.append((exp.and_(new < old, is_latest, is_ahead), _RETRACTS))
            roles += [(exp.and_(new < old, is_latest), _GONE_BACK), (new < old, _LATE)]
        return _case(*((when, _number(role)) for when, role in roles), otherwise=_number(_FOLLOWS))

    def _start(self) -> exp.Expr:
        present, ended = self._present(), sql.column(_ENDED, "t")
        dated = sql.cast(sql.column(self.cursor, "t"), self._kind) if self.cursor else _null(self._kind)
        own = _either(dated, present) if self.cursor else present
        # A row that comes back as it was has a cursor from before it left.
        back = _case((own < ended, _later(present, ended)), otherwise=own)
        return _case(
            (_has_role("t", _UNDATED), sql.column(_EARLIEST, "t")),
            (_has_role("t", _RETRACTS), present),
            (_has_role("t", _RETURNS), back),
            (_has_role("t", _FOLLOWS), _later(own, sql.column(_OLD_FROM, "t"))),
            otherwise=own,
        )

    def _ordered(self, arrived: exp.Table) -> exp.Select:
        """The touched keys' rows, each with the next one's start and the greatest end so far."""
        start, end, role = (sql.column(name, "t") for name in (VALID_FROM, VALID_TO, _ROLE))
        touched = sql.select(self._live, alias=LIVE, where=sql.exists(arrived, NEW, same_key(self._state)))
        stored = self._select(touched, start, end, _as(_number(_STORED), _ROLE), _as(start, _OLD_FROM))
        new = self._select(arrived, start, _as(_null(self._kind), VALID_TO), role, _as(_null(self._kind), _OLD_FROM))
        # Versions that were dated ahead are brought back to the start of the row that retracts them.
        limit = _over(exp.Min(this=_case((role.eq(_RETRACTS), start))), self._key("t"))
        both = sql.select(exp.union(stored, new, distinct=False, copy=False), exp.Star(), _as(limit, _LIMIT))
        bounds = (_as(_earlier(each, sql.column(_LIMIT, "t")), each.name) for each in (start, end))
        rows = self._select(both, *bounds, role, _OLD_FROM, _as(end, _OLD_TO))
        is_new = _case((role > _STORED, _number(_STORED + 1)), otherwise=role)
        order = [start, is_new, *_nulls_last(end), *([sql.column(self.cursor, "t")] if self.cursor else [])]
        following = _over(exp.Lead(this=start.copy()), self._key("t"), order)
        reach = _over(exp.Max(this=end.copy()), self._key("t"), order)
        reach.set("spec", exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end="CURRENT ROW"))
        return sql.select(rows, exp.Star(), _as(following, _NEXT), _as(reach, _REACH))

    def _closed(self, conditions: Iterable[exp.Expr]) -> exp.Select:
        start = sql.column(VALID_FROM, LIVE)
        where = sql.all_of([is_current(LIVE), *(condition.copy() for condition in conditions)])
        ends = _as(_later(self._present(), start), VALID_TO), _as(start, _OLD_FROM), _as(_null(self._kind), _OLD_TO)
        return sql.columns_of(self._live, [*self._staged.columns, VALID_FROM], LIVE, where).select(*ends, copy=False)

    def _present(self) -> exp.Expr:
        """The build's time; or, where versions are dated by a number, the greatest that was read."""
        if self._state.dialect.family(self._kind) in TIMES:
            return _moment(self._state, self._state.now, self._kind)
        greatest = sql.select(self._staged.table, exp.Max(this=sql.column(self.cursor or "", "r")), alias="r")
        return sql.cast(_either(exp.Subquery(this=greatest), _least(self._state, self._kind)), self._kind)

    def _same_values(self) -> exp.Expr:
        """Never NULL. A column that the read lacks says nothing."""
        identity, staged = self._state.dialect.identity, self._staged
        pairs = [
            pair
            for name, kind in staged.columns.items()
            if name not in staged.lacking
            for pair in zip(identity(sql.column(name, LIVE), kind), identity(sql.column(name, NEW), kind), strict=True)
        ]
        return _either(sql.all_of(self._same(*pair) for pair in pairs), exp.false())

    def _same(self, one: exp.Expr, other: exp.Expr) -> exp.Expr:
        return self._state.dialect.same(one.copy(), other.copy())

    def _key(self, alias: str) -> list[exp.Expr]:
        return [sql.column(name, alias) for name in self._state.table.key]

    def _select(self, rows: exp.Expr, *more: exp.Expr | str) -> exp.Select:
        items = (sql.column(item, "t") if isinstance(item, str) else item for item in more)
        return sql.columns_of(rows, self._staged.columns).select(*items)


def is_current(alias: str) -> exp.Expr:
    return sql.is_null(sql.column(VALID_TO, alias))


def adopted(state: TableState, values: Columns, kind: str) -> exp.Select:
    """The rows of a table that was merged or appended, as its first versions."""
    last, cursor = state.history.published, _usable_cursor(state, values, kind)
    is_time = state.dialect.family(kind) in TIMES
    start = _moment(state, last.started_at if last else state.now, kind) if is_time else _least(state, kind)
    end: exp.Expr = _null(kind)
    if cursor:
        key, dated = [sql.column(name, "t") for name in state.table.key], sql.cast(sql.column(cursor, "t"), kind)
        start = _either(dated, _either(_over(exp.Min(this=dated.copy()), key), start))
    rows = sql.columns_of(state.rows, values).select(_as(start, VALID_FROM))
    if cursor:
        has_cursor = _case((sql.is_null(dated), _number(0)), otherwise=_number(1))
        end = _over(exp.Lead(this=sql.column(VALID_FROM, "t")), key, [has_cursor, sql.column(VALID_FROM, "t")])
    return sql.select(rows, exp.Star(), _as(end, VALID_TO))


def overlapping(state: TableState) -> exp.Select:
    """Returns a row if two live versions of one key hold at the same time."""
    start, end, following = (sql.column(name, "t") for name in (VALID_FROM, VALID_TO, _NEXT))
    key = [sql.column(name, "t") for name in state.table.key]
    rows = sql.select(state.live, end, _as(_over(exp.Lead(this=start), key, [start, *_nulls_last(end)]), _NEXT))
    if not state.table.nullable_key:
        rows = rows.where(*map(sql.not_null, key))
    overlaps = exp.and_(sql.not_null(following), exp.or_(is_current("t"), end > following))
    return sql.select(rows, _number(1), where=overlaps).limit(1)


def _usable_cursor(state: TableState, values: Columns, kind: str) -> str | None:
    """None while it has no value to show its type."""
    own = values.get(state.table.cursor or "")
    family = state.dialect.family
    return state.table.cursor if own and (family(own) in TIMES) == (family(kind) in TIMES) else None


def _moment(state: TableState, moment: datetime, kind: str) -> exp.Expr:
    family, local = state.dialect.family(kind), moment.astimezone(state.calendar.zone).replace(tzinfo=None)
    return sql.cast(sql.text(str(moment if family == "instant" else local.date() if family == "date" else local)), kind)


def _least(state: TableState, kind: str) -> exp.Expr:
    return sql.cast(_number(0) if state.dialect.family(kind) in NUMBERS else sql.text(""), kind)


def _has_role(alias: str, *roles: int) -> exp.Expr:
    return sql.column(_ROLE, alias).isin(*roles)


def _case(*branches: tuple[exp.Expr, exp.Expr], otherwise: exp.Expr | None = None) -> exp.Expr:
    ifs = [exp.If(this=when.copy(), true=then.copy()) for when, then in branches]
    return exp.Case(ifs=ifs, default=otherwise and otherwise.copy())


def _later(value: exp.Expr, bound: exp.Expr) -> exp.Expr:
    """GREATEST, but for a NULL bound, which warehouses treat differently."""
    return _case((bound > value, bound), otherwise=value)


def _earlier(value: exp.Expr, bound: exp.Expr) -> exp.Expr:
    return _case((bound < value, bound), otherwise=value)


def _either(value: exp.Expr, otherwise: exp.Expr) -> exp.Expr:
    return exp.Coalesce(this=value.copy(), expressions=[otherwise.copy()])


def _nulls_last(value: exp.Expr) -> list[exp.Expr]:
    return [_case((sql.is_null(value), _number(1)), otherwise=_number(0)), value]


def _over(function: exp.Expr, within: Iterable[exp.Expr], by: Sequence[exp.Expr] = ()) -> exp.Window:
    order = exp.Order(expressions=[exp.Ordered(this=each.copy()) for each in by]) if by else None
    return exp.Window(this=function, partition_by=[each.copy() for each in within], order=order)


def _renamed(condition: exp.Expr, alias: str, other: str) -> exp.Expr:
    for column in condition.find_all(exp.Column):
        if column.table == alias:
            column.set("table", exp.to_identifier(other))
    return condition


def _as(value: exp.Expr, name: str) -> exp.Expr:
    return value.as_(sql.identifier(name))


def _number(value: int) -> exp.Expr:
    return exp.Literal.number(value)


def _null(kind: str) -> exp.Expr:
    return sql.cast(exp.Null(), kind)
