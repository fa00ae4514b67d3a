"""Races between transactions of two admins, on MySQL. One is held open until the other is seen waiting for its lock."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from sqlalchemy import text

from cronhop_admin.scheduler import dispatcher, grants, planner
from cronhop_admin.services import definitions, editing, jobs
from cronhop_admin.services.access import SERVER
from cronhop_admin.store import engines, tables
from cronhop_admin.store.database import Database
from cronhop_admin.store.records import read_apps
from cronhop_admin.store.stored_jobs import read_jobs
from cronhop_schemas.errors import Unavailable
from cronhop_schemas.messages import Claim
from cronhop_schemas.validation import read_documents
from tests.support.waiting import eventually
from tests.support.world import START

pytestmark = pytest.mark.parametrize("database", ["mysql"], indirect=True)

JOB = {"name": "job", "handler": "slow", "every": "1s"}
WAITERS = text("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE '%FOR UPDATE'")


def race(world, first, second):
    """Run `second` into the locks of `first`, before that commits."""
    with ThreadPoolExecutor() as pool:

        def hold(tx):
            first(tx)
            waiting = pool.submit(world.database.transact, second)
            for _ in range(3):  # a statement that is merely running would be gone by the next look
                eventually(lambda: world.database.read(lambda tx: tx.scalar(WAITERS)), 5)
            assert not waiting.done()
            return waiting

        return world.database.transact(hold).result()


def planned(world):
    return [(run.scheduled_at - START) // 1000 for run in world.runs(planned=True)]


def test_two_planners_take_turns(world):
    world.apply(JOB)
    race(world, planner.plan, planner.plan)
    assert planned(world) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("planner_first", [True, False])
def test_an_edit_races_the_planner(world, planner_first):
    world.apply(JOB)
    request = definitions.ApplyRequest(read_documents([{"app": "app", "jobs": [JOB | {"every": "2s"}]}]))
    edit = partial(definitions.apply, actor=SERVER, request=request)
    race(world, *((planner.plan, edit) if planner_first else (edit, planner.plan)))
    world.do(planner.plan)
    assert planned(world) == [2, 4]


@pytest.mark.parametrize("planner_first", [True, False])
def test_a_pause_races_the_planner(world, planner_first):
    def pause(tx):
        editing.set_paused(tx, SERVER, editing.Selection(["app/job"]), True)

    world.apply(JOB)
    race(world, *((planner.plan, pause) if planner_first else (pause, planner.plan)))
    assert planned(world) == []


def test_the_planner_passes_over_a_held_job_and_comes_back_to_it(world):
    world.apply(JOB, JOB | {"name": "other", "every": "5s"})
    held = world.serve(jobs.list_jobs, jobs.JobQuery()).items[0].id

    def plan_while_holding(tx):
        read_jobs(tx, [held], lock=True)
        return world.database.transact(planner.plan)

    assert (world.do(plan_while_holding), planned(world)) == (True, [5])
    assert (world.do(planner.plan), planned(world)) == (False, [1, 2, 3, 4, 5, 5])


def test_an_update_of_a_range_of_ids_does_not_wait_for_the_rows_beside_it(world):
    world.apply(*(JOB | {"name": f"job-{n:02}"} for n in range(42)))
    before, *ids, after = sorted(job.id for job in world.serve(jobs.list_jobs, jobs.JobQuery(limit=42)).items)

    def fail_once(tx, chosen):
        tries.append(chosen)
        tx.update(tables.jobs, ("failures",), [(job_id, 1) for job_id in chosen])

    tries = []
    world.do(lambda tx: (fail_once(tx, [before, after]), world.do(fail_once, ids)))
    assert tries == [[before, after], ids]


@pytest.mark.parametrize("same_run", [True, False])
def test_two_admins_grant_one_run_of_a_job(world, same_run):
    world.executor("a"), world.executor("b")
    world.apply({"name": "job", "handler": "slow"})
    world.database.can_send = False  # so that there are no offers but the test's
    first, second = world.trigger("job"), world.trigger("job")
    (app,) = world.do(read_apps)
    claims = [Claim("a", 1, 1, [first], [], 1), Claim("b", 1, 1, [first if same_run else second], [], 1)]
    race(world, *(partial(grants.decide_claims, claims=[(app, claim)]) for claim in claims))
    assert [(run.state, run.executor) for run in world.runs()] == [("running", "a"), ("pending", None)]
    assert [len(packet.message.orders) for packet in sorted(world.network, key=lambda each: each.to)] == [1, 0]


def test_a_dispatcher_neither_waits_for_another_nor_repeats_its_offers(world):
    world.executor("a")
    world.apply({"name": "job", "handler": "slow"})
    world.trigger("job")

    def twice(tx):
        dispatcher.dispatch(tx)
        world.database.transact(dispatcher.dispatch)

    world.do(twice)
    world.do(dispatcher.dispatch)
    assert len(world.network) == 1


def test_a_deadlocked_transaction_is_run_again_and_sends_its_messages_once(world):
    world.executor("a")
    world.apply(JOB, JOB | {"name": "other"})
    ids = [job.id for job in world.serve(jobs.list_jobs, jobs.JobQuery()).items]
    both_hold_one, tries = threading.Barrier(2), []

    def cross(order, tx):
        tries.append(order)
        tx.send("app", "a", Claim("a", order[0], 1, [], [], 0))
        read_jobs(tx, order[:1], lock=True)
        if len(tries) <= 2:
            both_hold_one.wait(5)
        read_jobs(tx, order[1:], lock=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(world.database.transact, [partial(cross, ids), partial(cross, ids[::-1])]))
    assert len(tries) >= 3
    assert sorted(packet.message.number for packet in world.network) == sorted(ids)


def test_a_frozen_admin_loses_its_locks_and_its_transaction(world, monkeypatch):
    monkeypatch.setattr(engines, "FROZEN_SECONDS", 1)
    frozen = Database(world.database.engine.url, world.database.settings)
    frozen.clock = world.clock
    world.apply(JOB)

    def freeze_while_planning(tx):
        planner.plan(tx)
        world.database.transact(planner.plan)

    with pytest.raises(Unavailable):
        frozen.transact(freeze_while_planning)
    assert planned(world) == [1, 2, 3, 4, 5]


def test_a_waiting_transaction_gives_up_before_a_frozen_holder_is_ended(world):
    """Or a frozen admin's transactions would take the lock one after another, and each keep it for the full time."""
    timeout = world.do(lambda tx: tx.scalar(text("SELECT @@innodb_lock_wait_timeout")))
    assert timeout + 1 + engines.FROZEN_SECONDS < 15
    tries = []

    def plan(tx):
        tries.append(tx)
        planner.plan(tx)

    with ThreadPoolExecutor() as pool:

        def hold(tx):
            tx.lock("planner")
            waiting = pool.submit(world.database.transact, plan)
            eventually(lambda: len(tries) > 1, 8)
            return waiting

        world.database.transact(hold).result()
