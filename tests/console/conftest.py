from datetime import UTC, datetime, timedelta

import pytest

from support.browser import chromium, watched_page
from support.consoles import served
from support.folder import Folder
from support.nights import TRICK


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """Built for two days. Today its source failed, so its last table is late."""
    project, today = Folder(tmp_path_factory.mktemp("console")), datetime.now(UTC).date()
    project.trick, project.today = TRICK, today
    rows = [f"{age},{today - timedelta(days=age)},{TRICK},{1 if age == 2 else 10}" for age in range(1, 20)]
    project.write("a.csv", "\n".join(["id,day,kind,units", *rows]))
    project.source(
        "raw.a", "a.csv", f"key: id\nowner: ingest\ndescription: {TRICK}\nchecks: [{{range: {{column: id, min: 1}}}}]"
    )
    variance = "checks: [{variance: {metric: sum(units), date: day, by: kind}}]"
    project.model("m.b", f"select *, '</pre>{TRICK}' as note from raw.a", variance)
    project.model("m.c", "from m.b", "due: '00:00'\ntags: [gold]")
    project.model("m.alone", "select 1 as id")
    for age in (2, 1):
        project.build(now=f"{today - timedelta(days=age)} 06:00", full_refresh=True)
    project.write("a.csv", "\n".join(["id,day,kind,units", *rows, f"0,{today},{TRICK},1"]))
    project.failure()
    return project


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="module")
def url(shop):
    with served(shop) as found:
        yield found


@pytest.fixture
def page(browser):
    with watched_page(browser) as (page, _):
        yield page
