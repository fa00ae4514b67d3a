"""Fires that someone asks for: one now, or those of a past range."""

import secrets

from msgspec import Struct
from sqlalchemy import case, distinct, func, select

from cronhop_admin.scheduler.waits import new_run
from cronhop_admin.services.jobs import find_job
from cronhop_admin.services.paging import Filter
from cronhop_admin.store.records import Job, create_runs, read_executors, save_progress
from cronhop_admin.store.tables import executors, runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas import limits
from cronhop_schemas.errors import Conflict, Invalid, Problem, quoted, suggestion
from cronhop_schemas.states import OPEN
from cronhop_schemas.times import parse_instant, parse_zone
from cronhop_schemas.validation import check_params


class TriggerRequest(Struct):
    params: str | None = None
    """Replaces the job's parameters for this fire."""
    executor: Filter | None = None


class BackfillRequest(Struct):
    start: Filter
    end: Filter
    again: bool = False
    """Also run the fires that have succeeded or are under way."""


class Backfilled(Struct):
    created: int
    left_out: int


def trigger(tx: Transaction, name: str, request: TriggerRequest) -> int:
    """Fire the job now, paused or not. Returns the id of the run."""
    job = find_job(tx, name, lock=True)
    try:
        check_params(request.params or "")
    except Invalid as error:
        raise Invalid(error.under("params")) from None
    if request.executor is not None:
        _check_target(tx, job, request.executor)
    run = new_run(job, "manual", tx.now, ordinal=job.count_fire(), params=request.params, target=request.executor)
    run.trigger_id = secrets.randbits(62)
    create_runs(tx, [run])
    save_progress(tx, [job])
    created = runs.c.scheduled_at == run.scheduled_at, runs.c.job_id == job.id, runs.c.trigger_id == run.trigger_id
    return int(tx.execute(select(runs.c.id).where(*created)).scalar_one())


def _check_target(tx: Transaction, job: Job, wanted: str) -> None:
    online = {
        each.id: each
        for each in read_executors(tx, executors.c.app_id == job.row.app_id, executors.c.state == "online")
    }
    if wanted not in online:
        raise Conflict(f"{job.app} has no online executor {quoted(wanted)}{suggestion(wanted, online)}")
    if job.rules.handler not in online[wanted].handlers.split():
        raise Conflict(f"the executor {wanted} does not have the handler {job.rules.handler}")


def backfill(tx: Transaction, name: str, request: BackfillRequest) -> Backfilled:
    """Run the fires that the job's present schedule has in a past range, ends included."""
    job, now = find_job(tx, name, lock=True), tx.now
    if not job.schedule.rule:
        raise Conflict(job.problem or f"{name} has no cron, every or at schedule, so it has no past fires to run")
    start, end = (_read_bound(job, request, field) for field in ("start", "end"))
    if start > min(end, now):
        raise Invalid([Problem(("start",), "the range must start in the past, and before its end")])
    end = min(end, now)
    if (count := job.schedule.count_fires(start - 1, end)) > limits.BACKFILL_FIRES:
        raise Invalid(f"the range has {count:,} fires, over the limit of {limits.BACKFILL_FIRES:,} for one backfill")

    covered = set() if request.again else _covered(tx, job, start, end)
    # The planner has yet to reach these.
    planned_until = end if job.row.next_fire_at is None else min(end, job.row.next_fire_at - 1)
    fires = [fire for fire in job.schedule.fires(start - 1, planned_until) if fire not in covered]
    trigger_id = secrets.randbits(62)
    create_runs(
        tx,
        [new_run(job, "backfill", fire, due_at=now, trigger_id=trigger_id, ordinal=job.count_fire()) for fire in fires],
    )
    save_progress(tx, [job])
    return Backfilled(len(fires), count - len(fires))


def _covered(tx: Transaction, job: Job, start: int, end: int) -> set[int]:
    """The times in a range whose fire is under way, or succeeded in all its shards."""
    fire = runs.c.scheduled_at, runs.c.origin, runs.c.trigger_id
    succeeded = func.count(distinct(case((runs.c.state == "succeeded", runs.c.shard_index))))
    under_way = func.count(case((runs.c.state.in_(OPEN), 1)))
    found = select(runs.c.scheduled_at).group_by(*fire)
    found = found.where(runs.c.job_id == job.id, runs.c.scheduled_at.between(start, end))
    found = found.where(runs.c.origin.not_in(["manual", "parent"]))
    return set(
        tx.scalars(found.having((under_way > 0) | (succeeded == func.coalesce(func.max(runs.c.shard_total), 1))))
    )


def _read_bound(job: Job, request: BackfillRequest, field: str) -> int:
    try:
        return max(1, parse_instant(getattr(request, field), parse_zone(job.rules.timezone), end_of_day=field == "end"))
    except Invalid as error:
        raise Invalid(error.under(field)) from None
