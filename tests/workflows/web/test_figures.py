"""A run's graph."""

from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from downwind.workflows.web.figures import step_graph
from support.graphs import ends_of


@settings(max_examples=50)
@given(st.lists(st.sets(st.integers(0, 11), max_size=3), min_size=1, max_size=12), st.integers(1, 12))
def test_every_need_can_be_traced_and_no_edge_passes_behind_a_step(wanted, first_finally):
    needs = {f"s{at}": [f"s{need}" for need in own if need < at] for at, own in enumerate(wanted)}
    steps = [
        SimpleNamespace(id=name, needs=own, counts=None, is_finally=at >= first_finally)
        for at, (name, own) in enumerate(needs.items())
    ]

    graph = step_graph(steps)

    edges = [ends_of(path, [node for node, _ in graph.nodes]) for path in graph.paths]

    def reached(name):
        return {name}.union(*(reached(end) for start, end in edges if start == name))

    for name, own in needs.items():
        assert all(name in reached(need) for need in own)
