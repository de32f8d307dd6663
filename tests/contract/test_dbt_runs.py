from datetime import UTC, datetime

import pytest

from downwind.state.dbt_runs import last_event, log_event


@pytest.mark.only("postgres", "redshift", "bigquery", "snowflake")
def test_only_one_task_logs_the_next_step_of_a_dbt_run(warehouse):
    warehouse.model("own.any", "select 1 as v")
    context, project, now = warehouse.context(), warehouse.schema, datetime(2026, 1, 5, tzinfo=UTC)
    with warehouse.session() as session:
        context.log.histories(session)
        first = log_event(session, project, None, "starting", "digest", now)
        assert log_event(session, project, None, "starting", "digest", now) is None
        assert log_event(session, project, first, "started", "digest", now) == last_event(session, project) != first
