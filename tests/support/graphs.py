"""Reads a drawn graph as an eye would, from its geometry alone."""

import re
from itertools import pairwise

from downwind.console.layout import HEIGHT


def ends_of(path, nodes):
    """The names of the nodes that the path joins. It may pass through none."""
    points = []
    for step in re.findall(r"[MHC][^MHC]+", path):
        x, _, y = step[1:].split()[-1].partition(",")
        points.append((int(x), int(y) if y else points[-1][1]))
    for ends in pairwise(points):
        (left, right), (top, bottom) = map(sorted, zip(*ends, strict=True))
        assert not [n for n in nodes if left < n.x + n.width and n.x < right and top - HEIGHT <= n.y <= bottom]
    sides = {(x, node.y + HEIGHT // 2): node.name for node in nodes for x in (node.x, node.x + node.width)}
    return sides[points[0]], sides[points[-1]]
