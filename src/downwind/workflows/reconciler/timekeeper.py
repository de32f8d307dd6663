"""Goes on with the runs that something has woken, and begins those whose turn has come. It needs no Airflow."""

from operator import attrgetter

from sqlalchemy import delete, func, select

from downwind.workflows.reconciler.rounds import for_a_while, in_turns, try_each
from downwind.workflows.store import lifecycle, runs
from downwind.workflows.store import tables as t
from downwind.workflows.store.database import Database
from downwind.workflows.store.versions import plan_of

_BATCH = 100


def wake_runs(database: Database, cluster: str) -> None:
    """Clients take turns, as one run can start thousands of others."""
    turn = func.row_number().over(partition_by=t.runs.c.client, order_by=t.wakes.c.due)
    due = select(t.wakes.c.run).outerjoin(t.runs, t.runs.c.id == t.wakes.c.run)
    due = due.where(t.wakes.c.cluster == cluster, t.wakes.c.due <= t.now())
    with database.reading() as db:
        run_ids = dict.fromkeys(db.scalars(due.order_by(turn, t.wakes.c.due).limit(_BATCH)))

    def wake(run_id: str) -> None:
        with database.writing() as db:
            run = runs.find(db, run_id, lock=True)
            # First, so that a wake that comes while the run is looked at is kept.
            db.execute(delete(t.wakes).where(t.wakes.c.run == run_id, t.wakes.c.due <= t.now()))
            if run:
                lifecycle.look_at(db, run)

    try_each(for_a_while(run_ids), wake)


def admit_runs(database: Database, cluster: str) -> None:
    """Clients take turns. Of one workflow the oldest goes first, except that a backfill gives way to other runs."""
    r = t.runs.c
    active = t.runs.alias("active")
    under_way = (active.c.workflow == t.workflows.c.id, active.c.state.in_(t.UNFINISHED), ~active.c.is_held)
    held = (r.cluster == cluster, r.is_held, r.stopping.is_(None))
    waiting = select(t.workflows.c.id, select(func.count()).where(*under_way).scalar_subquery()).where(
        t.workflows.c.state == "active", t.workflows.c.id.in_(select(r.workflow).where(*held))
    )
    chosen = []
    with database.reading() as db:
        for workflow_id, count in db.execute(waiting).all():
            has_room = r.concurrency.is_(None) | (r.concurrency > count)
            query = select(r.id, r.client, r.concurrency).where(*held, r.workflow == workflow_id, has_room)
            found = db.execute(query.order_by(r.cause == "backfill", r.seq).limit(_BATCH))
            chosen += [run for at, run in enumerate(found, count) if run.concurrency is None or at < run.concurrency]

    def admit(run_id: str) -> None:
        with database.writing() as db:
            if (run := runs.find(db, run_id, lock=True)) and run.is_held and not run.stopping:
                lifecycle.begin(db, run, plan_of(db, run.workflow, run.version))

    try_each(for_a_while(run.id for run in in_turns(chosen, attrgetter("client"))), admit)
