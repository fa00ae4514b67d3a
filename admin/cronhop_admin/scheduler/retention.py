"""Removes old history in small batches, and keeps its daily totals."""

from collections import Counter

from sqlalchemy import delete, exists, select

from cronhop_admin.store.records import PRESENT, by_index
from cronhop_admin.store.tables import admins, daily_totals, executors, runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.limits import BATCH
from cronhop_schemas.states import OPEN
from cronhop_schemas.times import DAY


def prune(tx: Transaction) -> bool:
    """Remove one batch. Returns whether there is more."""
    tx.lock("retention")
    cutoff = tx.now - tx.settings.retention
    same = runs.alias("same")
    fire_is_open = exists().where(
        same.c.scheduled_at == runs.c.scheduled_at, same.c.job_id == runs.c.job_id, same.c.state.in_(OPEN)
    )
    old = select(runs.c.id).where(runs.c.scheduled_at < cutoff, runs.c.finished_at < cutoff, ~fire_is_open)
    ids = tx.scalars(by_index(old, runs, "runs_once").order_by(runs.c.scheduled_at).limit(BATCH)).all()

    # Read again under lock, since a late result may be correcting one of them.
    doomed = select(runs.c.id, runs.c.scheduled_at, runs.c.job_id, runs.c.state, runs.c.missed_count)
    doomed = by_index(doomed, runs, "PRIMARY").where(tx.among(runs.c.id, ids), runs.c.finished_at < cutoff)
    rows = tx.execute(doomed.with_for_update()).all()
    totals: Counter[tuple[int, int, str]] = Counter()
    for row in rows:
        totals[row.scheduled_at // DAY, row.job_id, row.state] += row.missed_count or 1
    _add_totals(tx, totals)
    tx.execute(delete(runs).where(tx.among(runs.c.id, [row.id for row in rows])))
    if len(ids) < BATCH:
        tx.then(_forget_processes)
    return len(ids) == BATCH


def _add_totals(tx: Transaction, totals: Counter[tuple[int, int, str]]) -> None:
    days, job_ids = {day for day, _, _ in totals}, {job_id for _, job_id, _ in totals}
    stored = select(daily_totals).where(tx.among(daily_totals.c.day, days), tx.among(daily_totals.c.job_id, job_ids))
    before = {(day, job_id, state): total for day, job_id, state, total in tx.execute(stored)}
    tx.update(daily_totals, ("total",), [(*key, before[key] + total) for key, total in totals.items() if key in before])
    tx.insert(
        daily_totals, daily_totals.c.keys(), [(*key, total) for key, total in totals.items() if key not in before]
    )


def _forget_processes(tx: Transaction) -> None:
    tx.execute(delete(admins).where(admins.c.seen_at < tx.now - DAY))
    gone = executors.c.state.not_in(PRESENT), executors.c.changed_at < tx.now - max(tx.settings.retention, DAY)
    tx.execute(delete(executors).where(*gone))
