"""Offer: routes the runs that are due and sends their triggers.

An offer is noted on its run with an expiry. So admins don't repeat each other, and any of them takes over from one
that died. While claims are being decided late, offers last that much longer.
"""

from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import func, select

from cronhop_admin.scheduler.backlog import hold_back
from cronhop_admin.scheduler.broadcasts import is_unsplit_broadcast
from cronhop_admin.scheduler.lateness import claim_lag
from cronhop_admin.scheduler.offers import send_triggers
from cronhop_admin.scheduler.registry import doubt
from cronhop_admin.scheduler.routing import Roster
from cronhop_admin.scheduler.waits import OFFER_MS, UNHINDERED
from cronhop_admin.store.records import App, Run, select_runs
from cronhop_admin.store.stored_jobs import Job, read_jobs
from cronhop_admin.store.tables import runs
from cronhop_admin.store.transaction import Transaction, by_index
from cronhop_schemas.limits import BATCH

_LOCKED_RETRY_MS = 20

_DUE = select_runs("runs_by_wait").order_by(runs.c.wake_at, runs.c.id).with_for_update(skip_locked=True)
_FIRST = by_index(select(func.min(runs.c.wake_at)), runs, "runs_by_wait")
_FIRSTS = select(*(_FIRST.where(runs.c.wait == wait).scalar_subquery() for wait in UNHINDERED))


@dataclass
class Probe:
    """A run whose route asks the executors first. They are listed in the order of preference."""

    job: Job
    run: Run
    candidates: list[str]


@dataclass
class Dispatch:
    next_at: int | None
    probes: list[Probe] = field(default_factory=list)


def dispatch(tx: Transaction) -> Dispatch:
    """Offer one batch, oldest first."""
    now, times = tx.now, _next_times(tx)
    due: list[Run] = []
    for wait, (at, extension) in times.items():
        if at + extension <= now:
            due += tx.fetch(Run, _DUE.where(runs.c.wait == wait, runs.c.wake_at <= now - extension).limit(BATCH))
    probes = _route(tx, due, now) if due else []
    if len(due) >= BATCH:
        return Dispatch(now, probes)
    if due:
        times = _next_times(tx)
    next_at = min((at + extension for at, extension in times.values()), default=None)
    # What is due and was not taken is locked by another transaction, which may yet roll back.
    return Dispatch(now + _LOCKED_RETRY_MS if next_at is not None and next_at <= now else next_at, probes)


def _next_times(tx: Transaction) -> dict[str, tuple[int, int]]:
    """For each wait that has runs, the earliest time to look at one, and by how much to put that off."""
    firsts = zip(UNHINDERED, tx.execute(_FIRSTS).one(), strict=True)
    return {
        wait: (at, claim_lag(tx) if wait == "claim" and at <= tx.now else 0) for wait, at in firsts if at is not None
    }


def _route(tx: Transaction, due: list[Run], now: int) -> list[Probe]:
    found = read_jobs(tx, {run.job_id for run in due})
    roster = Roster(tx, {run.app_id for run in due})
    offers, probes, unplaced, rows = [], [], [], []
    silent = {(App(run.app_id, found[run.job_id].app), run.executor) for run in due if run.executor}
    for run in due:
        job, chosen = found[run.job_id], None
        candidates = roster.candidates(job, run, with_room=True)
        if run.executor:
            candidates = [each for each in candidates if each.id != run.executor] or candidates
        if not candidates or is_unsplit_broadcast(job, run):
            unplaced.append(run.id)
        elif job.rules.route in ("failover", "busyover") and run.target is None:
            probes.append(Probe(job, run, [each.id for each in candidates]))
        else:
            chosen = roster.choose(job, run, candidates).id
            offers.append((job, run.id, run.due_at, chosen))
        wait = "claim" if chosen else "time"
        rows.append((run.id, wait, now + OFFER_MS, chosen, run.target and (chosen or run.target)))
    tx.update(runs, ("wait", "wake_at", "executor", "target"), rows)
    send_triggers(tx, offers)
    if silent:
        tx.then(partial(doubt, suspects=silent))
    if unplaced:
        tx.then(partial(hold_back, ids=unplaced))
    return probes
