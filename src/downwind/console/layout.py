"""Lays a graph out in columns, left to right. fast-sugiyama places the nodes, and makes room for long edges."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from fast_sugiyama import from_edges

HEIGHT = 28

_MARGIN, _ROW, _LANE = 20, 38, 10
_GAP, _WIDEST_GAP = 44, 160
_PER_LETTER, _PADDING = 7.3, 36
_LONE_ROWS = 8

# It would put forty lines in the service's log for each graph.
logging.getLogger("rust-sugiyama").setLevel(logging.WARNING)
logging.getLogger("connected_components").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Node:
    name: str
    label: str
    x: int
    y: int
    width: int


@dataclass(frozen=True)
class Layout:
    nodes: list[Node]
    edges: list[tuple[str, str, str]]
    """From, to, and the curve's path."""
    width: int
    height: int


@dataclass
class _Place:
    """Of a node, or of an edge where it passes through a column."""

    column: int
    y: float


def lay_out(labels: Mapping[str, str], edges: Sequence[tuple[str, str]]) -> Layout:
    """The graph may have cycles, as one of schemas can."""
    return _lay_out(tuple(labels.items()), tuple(dict.fromkeys(edges)))


# An open page asks again every few seconds, and its nodes must stay where they are.
@lru_cache(64)
def _lay_out(labels: tuple[tuple[str, str], ...], edges: tuple[tuple[str, str], ...]) -> Layout:
    numbers = {name: number for number, (name, _) in enumerate(labels)}
    pairs = {frozenset(pair): pair for pair in ((numbers[start], numbers[end]) for start, end in reversed(edges))}
    places, routes = _placed(len(labels), sorted(pairs.values()))

    widths, crossing = defaultdict[int, int](int), defaultdict[int, int](int)
    for (_, label), place in zip(labels, places, strict=True):
        widths[place.column] = max(widths[place.column], round(len(label) * _PER_LETTER) + _PADDING)
    for place in (place for route in routes.values() for place in route[:-1]):
        crossing[place.column] += 1
    lefts, x = {}, _MARGIN
    for column in range(max(widths, default=-1) + 1):
        lefts[column] = x
        x += widths[column] + min(_GAP + crossing[column], _WIDEST_GAP)

    def path(start: int, end: int) -> str:
        route = routes[frozenset((start, end))]
        sides = [(lefts[own.column] + side, round(own.y)) for own in route for side in (0, widths[own.column])][1:-1]
        return _curve(sides if route[0] is places[start] else sides[::-1])

    nodes = [
        Node(name, label, lefts[place.column], round(place.y) - HEIGHT // 2, widths[place.column])
        for (name, label), place in zip(labels, places, strict=True)
    ]
    right = max((node.x + node.width for node in nodes), default=0)
    bottom = max((place.y for route in (places, *routes.values()) for place in route), default=0) + HEIGHT // 2
    drawn = [(start, end, path(numbers[start], numbers[end])) for start, end in edges]
    return Layout(nodes, drawn, right + _MARGIN, round(bottom) + _MARGIN)


def _placed(nodes: int, edges: list[tuple[int, int]]) -> tuple[list[_Place], dict[frozenset[int], list[_Place]]]:
    """Each node's place, and those that each edge goes through, from left to right."""
    places, routes, top = dict[int, _Place](), dict[frozenset[int], list[_Place]](), float(_MARGIN)
    for own, links in sorted(_components(edges), key=lambda component: -len(component[0])):
        real = {key for key in own if isinstance(key, int)}
        _spread(own, real, top)
        top = max(place.y for place in own.values()) + _ROW
        places |= {key: own[key] for key in real}
        onward = dict(links)
        for start, step in (link for link in links if link[0] in real):
            keys = [start, step]
            while keys[-1] not in real:
                keys.append(onward[keys[-1]])
            routes[frozenset((int(start), int(keys[-1])))] = sorted(map(own.__getitem__, keys), key=_column)
    lone = [number for number in range(nodes) if number not in places]
    columns = max(max(map(_column, places.values()), default=0) + 1, -(-len(lone) // _LONE_ROWS))
    for at, number in enumerate(lone):
        places[number] = _Place(at % columns, top + HEIGHT // 2 + at // columns * _ROW)
    return [places[number] for number in range(nodes)], routes


def _components(
    edges: list[tuple[int, int]],
) -> Iterator[tuple[dict[int | str, _Place], list[tuple[int | str, int | str]]]]:
    """The library lays out from the top down. The points that it adds to long edges get text for keys here."""
    # It gives its own points numbers, so the nodes go in as text.
    keys: dict[int | str, int | str] = {f"n{number}": number for edge in edges for number in edge}
    # Given several components at once, it may give one of its points the name of a node in another.
    for own in _connected(edges):
        named = [(f"n{start}", f"n{end}") for start, end in own]
        [(positions, _, _, links)] = from_edges(
            named, vertex_spacing=_ROW, dummy_vertices=True, dummy_size=_LANE / _ROW
        )
        heights = sorted({y for _, (_, y) in positions}, reverse=True)
        places = {keys.get(key, str(key)): _Place(heights.index(y), x) for key, (x, y) in positions}
        yield places, [(keys.get(start, str(start)), keys.get(end, str(end))) for start, end in links or ()]


def _connected(edges: list[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """The edges of each component."""
    members = {number: {number} for edge in edges for number in edge}
    for start, end in edges:
        if members[start] is not members[end]:
            joined = members[start] | members[end]
            members |= dict.fromkeys(joined, joined)
    found = defaultdict(list)
    for edge in edges:
        found[id(members[edge[0]])].append(edge)
    return list(found.values())


def _spread(places: dict[int | str, _Place], real: set[int], top: float) -> None:
    """Moves a component below `top`, and keeps what is in each column apart."""
    shift = top + HEIGHT // 2 - min(place.y for place in places.values())
    free: dict[int, float] = {}
    for key, place in sorted(places.items(), key=lambda item: item[1].y):
        half = (_ROW if key in real else _LANE) / 2
        place.y = max(place.y + shift, free.get(place.column, 0) + half)
        free[place.column] = place.y + half


def _column(place: _Place) -> int:
    return place.column


def _curve(points: Sequence[tuple[int, int]]) -> str:
    """It bends only between columns, and so never crosses a node."""
    parts = [f"M{points[0][0]},{points[0][1]}"]
    for (left, start), (right, end) in pairwise(points):
        middle = (left + right) // 2
        parts.append(f"H{right}" if start == end else f"C{middle},{start} {middle},{end} {right},{end}")
    return "".join(parts)
