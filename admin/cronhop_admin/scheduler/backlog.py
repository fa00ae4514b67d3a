"""Runs that cannot be offered as they are: broadcasts to split, and runs that must wait for a slot or an executor."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import ColumnElement, select

from cronhop_admin.scheduler import misfires
from cronhop_admin.scheduler.admission import admit
from cronhop_admin.scheduler.endings import end_unstarted
from cronhop_admin.scheduler.routing import Roster
from cronhop_admin.scheduler.waits import Parking, excuse, park, release, sibling
from cronhop_admin.store.records import Job, Jobs, Run, by_index, create_runs, lock_runs, read_jobs, read_open_runs
from cronhop_admin.store.tables import jobs, runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.limits import BATCH

_MISFIRE_SLACK_MS = 3000
"""Lets a frequent job with no executor gather a few overdue fires, rather than be settled for each."""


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
    _split(tx, locked, [run for run in admitted if is_unsplit_broadcast(locked[run.job_id], run)], roster)
    park(tx, [(run, "slot", run.due_at, "waiting for a free slot") for run in waiting])
    moved = [run for run in waiting if run.target and run.target != roster.candidates(locked[run.job_id], run)[0].id]
    tx.update(runs, ("target",), [(run.id, None) for run in moved])
    # A slot that came free meanwhile found nothing waiting for it.
    for app_id in {run.app_id for run in waiting + stranded}:
        tx.then(partial(recall, app_id=app_id))


def is_unsplit_broadcast(job: Job, run: Run) -> bool:
    return job.rules.route == "broadcast" and run.shard_total is None and run.target is None and run.attempt == 1


def _strand(tx: Transaction, locked: Jobs, stranded: list[Run], roster: Roster) -> None:
    waiting: list[Parking] = []
    orphans = []
    for run in stranded:
        handler = locked[run.job_id].rules.handler
        if run.target is None or run.shard_total is not None:
            wake_at = run.late_at if run.origin == "schedule" else None
            waiting.append((run, "executor", wake_at, f"waiting for an executor with the handler {handler}"))
        elif (target := roster.present.get((run.app_id, run.target))) and handler in target.handlers.split():
            waiting.append((run, "time", tx.now + 1000, f"waiting for the executor {run.target}"))
        else:
            orphans.append((run, f"the chosen executor {run.target} is gone, or lacks the handler {handler}"))
    park(tx, waiting)
    end_unstarted(tx, locked, "cancelled", orphans)


def _split(tx: Transaction, locked: Jobs, broadcasts: list[Run], roster: Roster) -> None:
    """One shard for each executor there is now. The total stays, whoever runs the shards in the end."""
    firsts, others = [], []
    for run in broadcasts:
        job = locked[run.job_id]
        first, *rest = roster.candidates(job)
        run.shard_total = 1 + len(rest)
        firsts.append((run.id, run.shard_total, first.id))
        for index, executor in enumerate(rest, start=1):
            shard = sibling(job, run, due_at=run.due_at)
            shard.shard_index, shard.target, shard.turn = index, executor.id, run.turn
            others.append(shard)
    tx.update(runs, ("shard_total", "target"), firsts)
    release(tx, broadcasts)
    create_runs(tx, others)


def has_backlog(tx: Transaction, app_id: int) -> bool:
    waiting = select(runs.c.id).where(runs.c.wait == "slot", runs.c.app_id == app_id).limit(1)
    return tx.scalar(by_index(waiting, runs, "runs_by_wait")) is not None


def recall(tx: Transaction, app_id: int, *, thorough: bool = False) -> None:
    """Release the app's waiting runs that could start now: for each executor, as many as it has room for."""
    roster = Roster(tx, [app_id])
    handlers = {handler for executor in roster.routable for handler in executor.handlers.split()}

    def waiting(wait: str, most: int, *conditions: ColumnElement[bool]) -> list[int]:
        found = select(runs.c.id).join(jobs, jobs.c.id == runs.c.job_id).prefix_with("STRAIGHT_JOIN", dialect="mysql")
        found = found.where(runs.c.wait == wait, runs.c.app_id == app_id, *conditions)
        return list(tx.scalars(by_index(found, runs, "runs_by_wait").order_by(runs.c.wake_at, runs.c.id).limit(most)))

    ids = waiting("executor", BATCH, tx.among(jobs.c.handler, handlers)) if handlers else []
    if len(ids) == BATCH:
        tx.then(partial(recall, app_id=app_id))
    if has_backlog(tx, app_id):
        for executor in roster.routable:
            if not executor.full and executor.room and len(ids) < BATCH:
                suits = tx.among(jobs.c.handler, executor.handlers.split())
                is_free = runs.c.target.is_(None) | (runs.c.target == executor.id)
                ids += waiting("slot", executor.room, suits, is_free, ~tx.among(runs.c.id, ids))
        if thorough:
            # Their executors have left, so what they wait for is no longer a slot.
            targets = [executor.id for executor in roster.routable]
            ids += waiting("slot", BATCH, ~tx.among(jobs.c.handler, handlers) | ~tx.among(runs.c.target, targets))

    until = tx.now + tx.settings.misfire_grace
    parked = [run for run in lock_runs(tx, ids)[1] if run.wait in ("slot", "executor")]
    release(tx, [excuse(run, until) if run.wait == "slot" else run for run in parked])


def sweep(tx: Transaction) -> bool:
    """Cover for any recall that was missed, and apply misfire rules to runs that have no executor."""
    parked = select(runs.c.app_id).where(runs.c.wait.in_(["slot", "executor"])).distinct()
    app_ids = tx.scalars(by_index(parked, runs, "runs_by_wait")).all()
    for app_id in app_ids:
        tx.then(partial(recall, app_id=app_id, thorough=True))
    if not app_ids:
        return False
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
