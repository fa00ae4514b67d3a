"""Claim: decides which of the claimed runs each executor may start. Nothing starts without a grant from here."""

from collections import defaultdict
from functools import partial

from cronhop_admin.scheduler.admission import admit
from cronhop_admin.scheduler.backlog import has_backlog, recall
from cronhop_admin.scheduler.routing import record_usage
from cronhop_admin.scheduler.stops import deadline_wait
from cronhop_admin.scheduler.waits import release
from cronhop_admin.store.records import (
    HOLDING,
    App,
    Executor,
    Job,
    Jobs,
    Run,
    lock_executors,
    lock_runs,
    read_fires,
    read_scripts,
)
from cronhop_admin.store.tables import executors, runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas import limits
from cronhop_schemas.messages import Claim, Grant, Order, RollCall

_GRANT_BYTES = limits.MESSAGE_BYTES // 2


def decide_claims(tx: Transaction, app: App, claims: list[Claim]) -> None:
    """A claim is decided once. Sent again, it gets the same grants for as long as they stand, and never new ones."""
    latest = {claim.executor: claim for claim in sorted(claims, key=lambda claim: (claim.number, claim.send))}
    known = lock_executors(tx, app.id, latest.keys())
    claims = [claim for name, claim in latest.items() if name not in known or claim.number >= known[name].claim]
    locked, found = lock_runs(tx, {run for claim in claims for run in claim.runs + claim.declined}, app.id)
    by_id = {run.id: run for run in found}

    fresh = [claim for claim in claims if claim.executor in known and claim.number > known[claim.executor].claim]
    claimants, unwanted = _sort_out(fresh, known, locked, by_id)
    release(tx, unwanted)
    admitted = admit(tx, locked, [by_id[run_id] for run_id in claimants])
    sources = read_scripts(tx, locked.values())
    granted = _fit(tx, admitted, claimants, locked, sources)
    _record(tx, locked, granted, claimants)
    by_id |= {run.id: run for run in granted}

    backlog = has_backlog(tx, app.id)
    for claim in claims:
        if claim.executor not in known or not known[claim.executor].is_present:
            tx.send(app.name, claim.executor, RollCall(tx.now))
        mine = [run for run in map(by_id.get, dict.fromkeys(claim.runs)) if run and _stands(run, claim)]
        orders = [_order(locked[run.job_id], run, sources) for run in mine]
        tx.send(app.name, claim.executor, Grant(claim.number, claim.send, orders, backlog))

    rows = [(app.id, claim.executor, claim.number, claim.room, claim.full) for claim in fresh]
    tx.update(executors, ("claim", "room", "full"), rows)
    if any(claim.room and (backlog or known[claim.executor].full) for claim in fresh):
        tx.then(partial(recall, app_id=app.id))


def _sort_out(
    claims: list[Claim], known: dict[str, Executor], locked: Jobs, by_id: dict[int, Run]
) -> tuple[dict[int, Claim], list[Run]]:
    """Give each pending run to its first fit claimant, and list those whose offer has come to nothing."""
    claimants: dict[int, Claim] = {}
    unwanted = []
    for claim in claims:
        executor = known[claim.executor]
        handlers = set(executor.handlers.split()) if executor.is_present else set()
        declined = set(claim.declined)
        for run in filter(None, map(by_id.get, claim.runs + claim.declined)):
            if run.state != "pending":
                continue
            is_fit = locked[run.job_id].rules.handler in handlers and run.target in (None, executor.id)
            if is_fit and run.id not in declined:
                claimants.setdefault(run.id, claim)
            elif run.executor in (executor.id, None) and run.wait == "time":
                unwanted.append(run)
    return claimants, [run for run in unwanted if run.id not in claimants]


def _fit(
    tx: Transaction, admitted: list[Run], claimants: dict[int, Claim], locked: Jobs, sources: dict[int, str]
) -> list[Run]:
    """Keep each grant within the size of a message. What is left over is offered again."""
    sizes: dict[str, int] = defaultdict(int)
    fitting: list[Run] = []
    left_over: list[Run] = []
    for run in admitted:
        executor, job = claimants[run.id].executor, locked[run.job_id]
        (fitting if sizes[executor] < _GRANT_BYTES else left_over).append(run)
        characters = len(run.params or job.rules.params) + len(run.parent_result or "") + len(sources.get(job.id, ""))
        sizes[executor] += 4 * characters
    release(tx, left_over)
    return fitting


def _record(tx: Transaction, locked: Jobs, granted: list[Run], claimants: dict[int, Claim]) -> None:
    now, rows = tx.now, []
    # From its first grant a fire holds its job, also through the shards that have not started.
    newly_holding = {run.fire for run in granted if run.shard_total and run.turn != HOLDING}
    tx.update(runs, ("turn", "late_at"), [(run.id, HOLDING, None) for run in read_fires(tx, newly_holding)])
    for run in granted:
        claim, start = claimants[run.id], max(now, run.due_at)
        run.state, run.executor, run.claim = "running", claim.executor, claim.number
        deadline = deadline_wait(locked[run.job_id], start)
        rows.append((run.id, "running", run.executor, run.claim, start, HOLDING, None, None, *deadline))
    tx.update(runs, ("state", "executor", "claim", "started_at", "turn", "late_at", "reason", "wait", "wake_at"), rows)
    record_usage(tx, [(locked[run.job_id], claimants[run.id].executor) for run in granted])


def _stands(run: Run, claim: Claim) -> bool:
    return run.state == "running" and run.executor == claim.executor and run.claim == claim.number and not run.stop


def _order(job: Job, run: Run, sources: dict[int, str]) -> Order:
    return Order(
        run=run.id,
        job=job.row.name,
        handler=job.rules.handler,
        scheduled_at=run.scheduled_at,
        due_at=run.due_at,
        params=job.rules.params if run.params is None else run.params,
        attempt=run.attempt,
        shard_index=run.shard_index,
        shard_total=run.shard_total or 1,
        timeout=job.timeout,
        parent_result=run.parent_result,
        script=sources.get(job.id),
    )
