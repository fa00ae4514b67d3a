"""Creates pending runs, and moves them between the things that they can wait for."""

from collections.abc import Iterable
from typing import Any

from cronhop_admin.store.records import Run, Wait
from cronhop_admin.store.stored_jobs import Job
from cronhop_admin.store.tables import runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.states import Origin

LEAD_MS = 50
"""Runs are offered and granted this far ahead. The executor counts down the rest, so that the start is on time."""

EARLIEST_GRANT_MS = 2 * LEAD_MS
"""The admin that grants a run may read the clock a little behind the one that offered it."""

OFFER_MS = 2000
"""An offer with no claim after this long goes to the next candidate."""

UNHINDERED = ("time", "claim")
"""The waits of a pending run that is on its way to a grant."""

BEHIND_A_FIRE = "waiting for an earlier fire"

Parking = tuple[Run, Wait, int | None, str | None]
"""A run, what it waits for, when to look at it again, and the reason that users see."""


def new_run(job: Job, origin: Origin, scheduled_at: int, *, due_at: int | None = None, **fields: Any) -> Run:
    due_at = scheduled_at if due_at is None else due_at
    return Run(
        job_id=job.id,
        app_id=job.row.app_id,
        origin=origin,
        scheduled_at=scheduled_at,
        turn=scheduled_at,
        due_at=due_at,
        wait="time",
        wake_at=due_at - LEAD_MS,
        **fields,
    )


def sibling(job: Job, run: Run, *, due_at: int) -> Run:
    """A new run of the same fire."""
    kept = ("trigger_id", "shard_index", "shard_total", "ordinal", "late_at", "target", "params")
    fields = {name: getattr(run, name) for name in (*kept, "parent_id", "parent_result")}
    return new_run(job, run.origin, run.scheduled_at, due_at=due_at, **fields)


def park(tx: Transaction, parked: Iterable[Parking]) -> None:
    """Set what the runs wait for, and withdraw any offer."""
    rows = [(run.id, wait, wake_at, reason, run.late_at, None) for run, wait, wake_at, reason in parked]
    tx.update(runs, ("wait", "wake_at", "reason", "late_at", "executor"), rows)
    if any(row[1] == "time" for row in rows):
        tx.wake("dispatcher")


def release(tx: Transaction, released: Iterable[Run]) -> None:
    """Have the runs offered again as soon as they are due."""
    park(tx, ((run, "time", run.due_at - LEAD_MS, None) for run in released))


def excuse(run: Run, until: int) -> Run:
    """Put off the run's misfire, because its wait was not an outage."""
    if run.late_at is not None:
        run.late_at = max(run.late_at, until)
    return run
