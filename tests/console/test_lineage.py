"""The lineage graph draws the dependencies that exist, and can be read at any size."""

import random
import shutil
from itertools import combinations

import pytest
from playwright.sync_api import expect

from downwind.console.folding import fold
from downwind.console.layout import HEIGHT, lay_out
from support.consoles import served_to
from support.folder import REPOSITORY, Folder
from support.graphs import ends_of

# The nodes that each edge, as Chromium draws it, passes through.
CROSSED = """() => [...document.querySelectorAll("#edges path")].flatMap((edge) => {
  const steps = Array.from({ length: 200 }, (_, at) => edge.getPointAtLength((edge.getTotalLength() * (at + 1)) / 202));
  return [...document.querySelectorAll(".node")]
    .filter((node) => steps.some((point) => node.querySelector("rect").isPointInFill(point)))
    .map((node) => `${edge.dataset.from} to ${edge.dataset.to} crosses ${node.dataset.name}`);
})"""


def random_inputs(chance, size):
    names = [f"s{chance.randrange(4)}.t{number}" for number in range(size)]
    return {name: chance.sample(names[:at], min(at, chance.randrange(4))) for at, name in enumerate(names)}


@pytest.mark.parametrize("seed", range(40))
def test_an_edge_joins_its_own_nodes_and_passes_no_other(seed):
    chance = random.Random(seed)
    inputs = random_inputs(chance, chance.randrange(1, 40))
    # Schemas may read each other, so some edges go backwards.
    edges = [(own, name) for name in inputs for own in inputs[name]]
    edges += [edge[::-1] for edge in edges if seed % 2 and chance.random() < 0.2]
    edges = [edge[::-1] if seed % 4 == 3 and chance.random() < 0.3 else edge for edge in edges]
    layout = lay_out({name: name for name in inputs}, edges)
    assert all(a.x != b.x or abs(a.y - b.y) >= HEIGHT for a, b in combinations(layout.nodes, 2))
    assert {ends_of(path, layout.nodes) for _, _, path in layout.edges} == set(edges)


@pytest.mark.parametrize("seed", range(10))
def test_folding_loses_no_table_and_makes_up_no_edge(seed):
    chance, opened = random.Random(seed), []
    inputs = random_inputs(chance, chance.choice([61, 300, 2000]))
    for _ in range(6):
        folded = fold(inputs, None, opened)
        shown = [(name, name) for name in folded.names] + [(n, own.key) for own in folded.groups for n in own.members]
        assert sorted(name for name, _ in shown) == sorted(inputs)
        place = dict(shown)
        real = {(place[own], place[name]) for name in inputs for own in inputs[name]}
        assert set(folded.edges) == {(start, end) for start, end in real if start != end}
        assert len(folded.names) + len(folded.groups) <= 300
        opened += [chance.choice(folded.groups).key] if folded.groups else []


@pytest.mark.slow
def test_no_edge_of_the_example_goes_through_a_table(page, tmp_path):
    example = Folder(tmp_path)
    left_out = shutil.ignore_patterns(".downwind", "warehouse.duckdb*")
    shutil.copytree(REPOSITORY / "examples/shop", tmp_path, ignore=left_out, dirs_exist_ok=True)
    with served_to(page, example) as url:
        page.goto(f"{url}/lineage")
        expect(page.locator("#edges path")).to_have_count(sum(len(own.reads) for own in example.load().tables.values()))
        assert page.evaluate(CROSSED) == []


@pytest.mark.slow
def test_a_table_can_be_found_and_traced_among_350(page, project):
    for number in range(348):
        reads = f"from m.t{number - 50:03}" if number >= 50 else "select 1 as id"
        project.model(f"m.t{number:03}", reads)
    project.model("m.orders_base", " union all ".join(f"from m.t{number}" for number in range(200, 204)))
    project.model("m.orders", "from m.orders_base")
    project.model("other.one", "from m.t000")

    def search(text):
        page.fill("#search", text)
        page.press("#search", "Enter")

    with served_to(page, project) as url:
        page.goto(f"{url}/lineage")
        expect(page.locator(".node text")).to_have_text(["other.one", "m (350)"])
        page.click(".node.group")
        expect(page.locator(".node.group")).to_have_count(7)
        search("m.ordrs")
        expect(page.locator("#matches")).to_have_text("No table matches “m.ordrs”. Did you mean m.orders?")
        search("order")
        expect(page.locator("#matches .chip")).to_have_text(["m.orders", "m.orders_base"])
        search("m.orders")
        expect(page.locator(".chosen text")).to_have_text("m.orders")
        page.click(".chosen")
        expect(page.locator("h1")).to_have_text("m.orders")
        page.go_back()
        page.wait_for_selector("#graph[data-ready]")
        expect(page.locator(".node text")).to_have_count(22)
        for label in page.locator(".node text").all():
            expect(label).to_be_in_viewport()
            assert label.bounding_box()["height"] >= 10
