"""Folds a graph that is too large to read: by schema, a large schema by layer, and a large layer by name."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

MOST_UNFOLDED = 60
_NEAREST, _CHUNK = 30, 25
_MOST_SHOWN = 300


@dataclass(frozen=True)
class Group:
    key: str
    """Its path among the groups, which no table's name can be."""
    label: str
    members: list[str]


@dataclass(frozen=True)
class Folded:
    names: list[str]
    """Those that stand for themselves."""
    groups: list[Group]
    edges: list[tuple[str, str]]
    """Between names and groups' keys. One to or from a group stands for at least one of its members'."""
    is_full: bool
    """Some of the groups that were asked for stay folded, as the graph would be too large."""


def fold(inputs: Mapping[str, Sequence[str]], focus: str | None, opened: Collection[str]) -> Folded:
    """Each name is listed after its inputs. With a `focus`, all are upstream or downstream of it."""
    if len(inputs) <= MOST_UNFOLDED:
        return Folded(list(inputs), [], [(own, name) for name in inputs for own in inputs[name]], is_full=False)
    layers: dict[str, int] = {}
    for name in inputs:
        layers[name] = max((layers[own] + 1 for own in inputs[name]), default=1)
    names, by_schema = _nearest(inputs, focus) if focus else [], defaultdict[str, list[str]](list)
    for name in sorted(inputs.keys() - names):
        # The two sides of a trace stay apart, or it would seem to go in a circle.
        side = "" if not focus else "up:" if layers[name] < layers[focus] else "down:"
        by_schema[f"{side}{name.partition('.')[0]}"].append(name)
    pending = [Group(f"/{key}", key.rpartition(":")[2], members) for key, members in by_schema.items()]
    groups, is_full = list[Group](), False
    while pending:
        group = pending.pop(0)
        parts = list(_parts(group, layers)) if group.key in opened else []
        has_room = len(names) + len(groups) + len(pending) + len(parts or group.members) <= _MOST_SHOWN
        if len(group.members) == 1 or (group.key in opened and has_room and not parts):
            names += group.members
        elif parts and has_room:
            pending += parts
        else:
            groups.append(group)
            is_full |= group.key in opened
    shown = {name: group.key for group in groups for name in group.members}
    edges = dict.fromkeys((shown.get(own, own), shown.get(name, name)) for name in inputs for own in inputs[name])
    return Folded(names, groups, [(start, end) for start, end in edges if start != end], is_full)


def _nearest(inputs: Mapping[str, Sequence[str]], focus: str) -> list[str]:
    """On each side, as many whole steps from the focus as there is room for."""
    children = defaultdict(list)
    for name in inputs:
        for own in inputs[name]:
            children[own].append(name)
    found = {focus: None}
    rings = [(inputs, [focus]), (children, [focus])]
    while rings:
        neighbours, ring = rings.pop(0)
        further = sorted({other for name in ring for other in neighbours[name]} - found.keys())
        if further and len(found) + len(further) <= _NEAREST:
            found |= dict.fromkeys(further)
            rings.append((neighbours, further))
    return list(found)


def _parts(group: Group, layers: Mapping[str, int]) -> Iterator[Group]:
    """None if its members are few enough to show."""
    if len(group.members) <= MOST_UNFOLDED:
        return
    by_layer = defaultdict(list)
    for name in group.members:
        by_layer[layers[name]].append(name)
    if len(by_layer) > 1:
        for layer, members in sorted(by_layer.items()):
            yield Group(f"{group.key}/{layer}", f"{group.label}, layer {layer}", members)
        return
    for number, start in zip(count(1), range(0, len(group.members), _CHUNK)):
        members = group.members[start : start + _CHUNK]
        yield Group(f"{group.key}/{number}", f"{members[0]} and on", members)
