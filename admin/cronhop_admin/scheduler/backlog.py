"""Runs that cannot be offered as they are: broadcasts to split, and runs that must wait for a slot or an executor."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial

from sqlalchemy import ColumnElement, select

from cronhop_admin.scheduler import misfires
from cronhop_admin.scheduler.admission import admit
from cronhop_admin.scheduler.broadcasts import is_unsplit_broadcast, split
from cronhop_admin.scheduler.endings import end_unstarted
from cronhop_admin.scheduler.routing import Roster
from cronhop_admin.scheduler.waits import Parking, excuse, park, release
from cronhop_admin.store.records import Executor, Run, Wait, lock_runs, read_open_runs
from cronhop_admin.store.stored_jobs import Jobs, read_jobs
from cronhop_admin.store.tables import jobs, runs
from cronhop_admin.store.transaction import Transaction, by_index
from cronhop_schemas.limits import BATCH
from cronhop_schemas.names import ANY_HANDLER, BUILTIN_HANDLERS

_MISFIRE_SLACK_MS = 3000
"""Lets a frequent job with no executor gather a few overdue fires, rather than be settled for each."""

_WITH_JOBS = select(runs.c.id).join(jobs, jobs.c.id == runs.c.job_id).prefix_with("STRAIGHT_JOIN", dialect="mysql")
_WITH_JOBS = by_index(_WITH_JOBS, runs, "runs_by_wait").order_by(runs.c.wake_at, runs.c.id)


def hold_back(tx: Transaction, ids: Collection[int]) -> None:
    """Take over the runs that the dispatcher could not place. This needs their jobs' locks, which it does not hold."""
    locked, found = lock_runs(tx, ids)
    pending = [run for run in found if run.state == "pending" and run.wait == "time"]
    app_ids = {run.app_id for run in pending}
    roster = Roster(tx, app_ids)
    wanted: list[Run] = []
    stranded: list[Run] = []
    for run in pending:
        job = locked[run.job_id]
        (wanted if job.problem or roster.candidates(job, run) else stranded).append(run)
    _strand(tx, locked, stranded, roster)

    # Admission can end other runs of these jobs, so it comes after the writes above.
    admitted = admit(tx, locked, wanted)
    waiting = [run for run in admitted if not is_unsplit_broadcast(locked[run.job_id], run)]
    split(tx, locked, [run for run in admitted if is_unsplit_broadcast(locked[run.job_id], run)], roster)
    park(tx, [(run, "slot", run.due_at, "waiting for a free slot") for run in waiting])
    moved = [run for run in waiting if run.target and run.target != roster.candidates(locked[run.job_id], run)[0].id]
    tx.update(runs, ("target",), [(run.id, None) for run in moved])
    # A slot that came free meanwhile found nothing waiting for it.
    if waiting or stranded:
        tx.then(partial(recall, app_ids={run.app_id for run in waiting + stranded}))


def _strand(tx: Transaction, locked: Jobs, stranded: list[Run], roster: Roster) -> None:
    waiting: list[Parking] = []
    orphans = []
    for run in stranded:
        handler = locked[run.job_id].rules.handler
        if run.target is None or run.shard_total is not None:
            wake_at = run.late_at if run.origin == "schedule" else None
            waiting.append((run, "executor", wake_at, f"waiting for an executor with the handler {handler}"))
        elif (target := roster.present.get((run.app_id, run.target))) and target.offers(handler):
            waiting.append((run, "time", tx.now + 1000, f"waiting for the executor {run.target}"))
        else:
            orphans.append((run, f"the chosen executor {run.target} is gone, or lacks the handler {handler}"))
    park(tx, waiting)
    end_unstarted(tx, locked, "cancelled", orphans)


def apps_with_backlog(tx: Transaction, app_ids: Collection[int]) -> set[int]:
    """Those with runs that wait for a slot."""
    waiting = select(runs.c.app_id).where(runs.c.wait == "slot", tx.among(runs.c.app_id, app_ids))
    return set(tx.scalars(by_index(waiting, runs, "runs_by_wait").distinct().limit(len(app_ids))))


def recall(tx: Transaction, app_ids: Collection[int], *, thorough: bool = False) -> None:
    """Release the apps' waiting runs that could start now: as many as their executors have room for."""
    roster, backlogged = Roster(tx, app_ids), apps_with_backlog(tx, app_ids)
    ids: list[int] = []
    for app_id in app_ids:
        routable = roster.routable_in(app_id)
        staffed = _waiting(tx, app_id, "executor", BATCH, _offered_by(tx, routable)) if routable else []
        if len(staffed) == BATCH:
            tx.then(partial(recall, app_ids=[app_id]))
        ids += staffed + (_fitting(tx, app_id, routable) if app_id in backlogged else [])
        if thorough and app_id in backlogged:
            # Their executors have left, so what they wait for is no longer a slot.
            targets = [executor.id for executor in routable]
            ids += _waiting(tx, app_id, "slot", BATCH, ~_offered_by(tx, routable) | ~tx.among(runs.c.target, targets))

    until = tx.now + tx.settings.misfire_grace
    parked = [run for run in lock_runs(tx, ids)[1] if run.wait in ("slot", "executor")]
    release(tx, [excuse(run, until) if run.wait == "slot" else run for run in parked])


def _fitting(tx: Transaction, app_id: int, routable: list[Executor]) -> list[int]:
    """The oldest runs that wait for a slot. Executors with the same handlers pool their room."""
    pools = defaultdict(list)
    for executor in routable:
        if executor.room and not executor.full:
            pools[executor.handlers].append(executor)
    ids: list[int] = []
    for pool in pools.values():
        room = min(BATCH, sum(executor.room for executor in pool))
        is_free = runs.c.target.is_(None) | tx.among(runs.c.target, [executor.id for executor in pool])
        ids += _waiting(tx, app_id, "slot", room, _offered_by(tx, pool), is_free, ~tx.among(runs.c.id, ids))
    return ids


def _waiting(tx: Transaction, app_id: int, wait: Wait, most: int, *conditions: ColumnElement[bool]) -> list[int]:
    found = _WITH_JOBS.where(runs.c.wait == wait, runs.c.app_id == app_id, *conditions)
    return list(tx.scalars(found.limit(most)))


def _offered_by(tx: Transaction, executors: list[Executor]) -> ColumnElement[bool]:
    """`names.is_offered`, as a condition on jobs."""
    handlers = {handler for listed in {each.handlers for each in executors} for handler in listed.split()}
    by_name = tx.among(jobs.c.handler, handlers)
    return by_name | ~tx.among(jobs.c.handler, BUILTIN_HANDLERS) if ANY_HANDLER in handlers else by_name


def sweep(tx: Transaction) -> bool:
    """Cover for any recall that was missed, and apply misfire rules to runs that have no executor."""
    parked = select(runs.c.app_id).where(runs.c.wait.in_(["slot", "executor"])).distinct()
    app_ids = tx.scalars(by_index(parked, runs, "runs_by_wait")).all()
    if not app_ids:
        return False
    for app_id in app_ids:
        tx.then(partial(recall, app_ids=[app_id], thorough=True))
    overdue = select(runs.c.job_id).where(runs.c.wait == "executor", runs.c.wake_at < tx.now - _MISFIRE_SLACK_MS)
    job_ids = tx.scalars(by_index(overdue, runs, "runs_by_wait").order_by(runs.c.wake_at).limit(BATCH)).all()
    locked = read_jobs(tx, set(job_ids), lock=True)
    # While an earlier fire runs, no executor could have started these.
    held = {run.job_id for run in read_open_runs(tx, locked.keys(), states=["running"])}
    held = {job_id for job_id in held if locked[job_id].rules.overlap != "allow"}
    behind = read_open_runs(tx, held, runs.c.wait == "executor", runs.c.wake_at.is_not(None), states=["pending"])
    tx.update(runs, ("wake_at",), [(run.id, tx.now + tx.settings.misfire_grace) for run in behind])
    misfires.settle(tx, [job for job in locked.values() if job.id not in held], can_start=False)
    return len(job_ids) == BATCH
