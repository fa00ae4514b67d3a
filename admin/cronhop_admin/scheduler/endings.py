"""The one place where runs end, and with them fires: retries, children, the job's next turn and its next delay."""

import random
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from msgspec import Struct

from cronhop_admin.alerting.raising import clear_by_success, raise_alerts
from cronhop_admin.scheduler.children import fire_children
from cronhop_admin.scheduler.planner import set_paused
from cronhop_admin.scheduler.restarts import restart_schedules
from cronhop_admin.scheduler.turns import pass_turn
from cronhop_admin.scheduler.waits import sibling
from cronhop_admin.store.records import HOLDING, Fire, Job, Jobs, Run, create_runs, read_fires
from cronhop_admin.store.tables import jobs, runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.states import FAILED, OPEN, SCHEDULED, State
from cronhop_schemas.times import HOUR, parse_duration

_LONGEST_BACKOFF = HOUR


class Ending(Struct, gc=False):
    """The end of an open run, or the true end of a lost one. `run` is as it was before."""

    run: Run
    state: State
    finished_at: int
    reason: str | None = None
    started_at: int | None = None
    result: str | None = None
    log_tail: str | None = None


@dataclass(slots=True)
class _EndedFire:
    job: Job
    run: Run
    at: int
    succeeded: bool
    failure: str | None
    """What went wrong, unless the fire succeeded or someone stopped it."""


def end_runs(tx: Transaction, locked: Jobs, endings: Collection[Ending]) -> None:
    by_fire: dict[Fire, list[Ending]] = defaultdict(list)
    for ending in endings:
        by_fire[ending.run.fire].append(ending)
    known: dict[Fire, list[Run]] = defaultdict(list)
    for run in read_fires(tx, {ending.run.fire for ending in endings if not _is_whole_fire(ending.run)}):
        known[run.fire].append(run)

    retries, ended, parents = [], [], []
    for fire, changes in by_fire.items():
        job, before = locked[fire[1]], known.get(fire) or [changes[0].run]
        states = {run.id: run.state for run in before} | {change.run.id: change.state for change in changes}
        done = {run.shard_index for run in before if states[run.id] == "succeeded"}
        for run in before:
            if states[run.id] == "pending" and run.shard_index in done:
                changes.append(Ending(run, "cancelled", tx.now, "an earlier attempt succeeded after all"))
                states[run.id] = "cancelled"
        again = [_retry(job, each) for each in changes if each.run.shard_index not in done and _is_retried(job, each)]
        retries += again
        if again or any(state in OPEN for state in states.values()):
            continue

        shards = before[0].shard_total or 1
        succeeded, was_open = len(done) == shards, any(run.is_open for run in before)
        if was_open:
            stopped = any(run.stop in ("killed", "replaced") for run in before)
            failed = not succeeded and not stopped and any(state in FAILED for state in states.values())
            last = (
                max(changes, key=lambda each: (each.state in FAILED, each.finished_at)) if changes[1:] else changes[0]
            )
            at = max(each.finished_at for each in changes)
            ended.append(_EndedFire(job, last.run, at, succeeded, _describe(last) if failed else None))
        # A fire that had ended gets its children only from the result that makes it a success.
        was_success = not was_open and len({run.shard_index for run in before if run.state == "succeeded"}) == shards
        if succeeded and job.rules.children and not was_success:
            parents.append([run for run in before if states[run.id] == "succeeded"])

    _record(tx, [change for changes in by_fire.values() for change in changes])
    create_runs(tx, retries)
    fire_children(tx, parents)
    _end_fires(tx, ended)


def end_unstarted(tx: Transaction, locked: Jobs, state: State, reasons: Collection[tuple[Run, str]]) -> None:
    now = tx.now
    end_runs(tx, locked, [Ending(run, state, now, reason) for run, reason in reasons])


def declare_lost(tx: Transaction, locked: Jobs, lost: Collection[Run], reason: str) -> None:
    now = tx.now
    end_runs(tx, locked, [Ending(run, "lost", now, reason, run.started_at) for run in lost])


def _describe(last: Ending) -> str:
    if last.state not in FAILED:
        return "a shard failed"
    cause = last.reason or (last.result or "").rstrip().rpartition("\n")[2]
    return f"{last.state}: {cause}" if cause else last.state


def _is_whole_fire(run: Run) -> bool:
    return run.attempt == 1 and run.shard_total is None and run.state != "lost"


def _is_retried(job: Job, ending: Ending) -> bool:
    run = ending.run
    wanted = ending.state in FAILED and run.attempt <= job.rules.retries and not job.row.deleted
    return wanted and run.state != "lost" and run.stop not in ("killed", "replaced")


def _retry(job: Job, ending: Ending) -> Run:
    run, first = ending.run, parse_duration(job.rules.retry_delay)
    backoff = min(first * 2 ** (run.attempt - 1), max(first, _LONGEST_BACKOFF))
    retry = sibling(job, run, due_at=ending.finished_at + int(backoff * random.uniform(0.8, 1.2)))
    retry.attempt, retry.ordinal, retry.turn, retry.late_at = run.attempt + 1, run.ordinal + 1, HOLDING, None
    retry.reason = f"waiting to retry run {run.id}"
    return retry


def _record(tx: Transaction, endings: list[Ending]) -> None:
    columns = ("state", "reason", "started_at", "finished_at", "result", "log_tail", "executor", "wait", "wake_at")
    rows = [
        (
            *(each.run.id, each.state, each.reason, each.started_at, each.finished_at, each.result, each.log_tail),
            *(None if each.run.state == "pending" else each.run.executor, None, None),
        )
        for each in endings
    ]
    tx.update(runs, columns, rows)
    for each in endings:
        run = each.run
        tx.tallies.count(run.app_id, each.state, run.scheduled_at)
        if run.state == "lost":
            tx.tallies.count(run.app_id, "lost", run.scheduled_at, -1)
        if each.started_at and each.state != "lost":
            tx.tallies.count_lag(run.app_id, each.started_at, each.started_at - run.due_at)


def _end_fires(tx: Transaction, ended: list[_EndedFire]) -> None:
    excused_until: dict[int, int] = {}
    streaks: set[Job] = set()
    delayed, failures = {}, {}
    for fire in sorted(ended, key=lambda fire: fire.at):
        job, row = fire.job, fire.job.row
        # The wait behind another fire is not an outage, unless that one was waiting for an executor too.
        waited = 0 if fire.run.wait == "executor" else fire.at + tx.settings.misfire_grace
        excused_until[job.id] = max(waited, excused_until.get(job.id, 0))
        if fire.failure or (fire.succeeded and (row.failures or row.alerting or job in streaks)):
            row.failures = row.failures + 1 if fire.failure else 0
            streaks.add(job)
        if fire.failure:
            failures[job] = fire.failure, fire.run.id
        if (job.schedule.delay or job.problem) and fire.run.origin in SCHEDULED:
            delayed[job] = max(fire.at, fire.run.scheduled_at)
    pass_turn(tx, excused_until)
    restart_schedules(tx, delayed)
    tx.update(jobs, ("failures",), [(job.id, job.row.failures) for job in streaks])
    raise_alerts(tx, "failed", failures)
    clear_by_success(tx, [job for job in streaks if not job.row.failures])
    failing = defaultdict(list)
    for job in streaks:
        if (limit := job.rules.pause_after_failures) and job.row.failures >= limit:
            failing[limit].append(job)
    for limit, group in failing.items():
        set_paused(tx, group, True, f"paused itself after {limit:,} failed fires in a row")
