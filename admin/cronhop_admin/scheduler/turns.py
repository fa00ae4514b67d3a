"""Whose turn it is within a job. This is read from the open runs each time, so it cannot go stale."""

from collections.abc import Collection, Mapping

from sqlalchemy import func, select

from cronhop_admin.scheduler.waits import EARLIEST_GRANT_MS, excuse, release
from cronhop_admin.store.records import Run, by_index, read_open_runs
from cronhop_admin.store.tables import runs
from cronhop_admin.store.transaction import Query, Transaction, select_records
from cronhop_schemas.states import OPEN

_TURNS = by_index(select(runs.c.job_id, func.min(runs.c.turn).label("turn")), runs, "runs_by_turn")


def _turns(tx: Transaction, job_ids: Collection[int]) -> Query:
    open_and_due = (
        tx.among(runs.c.state, OPEN),
        tx.among(runs.c.job_id, job_ids),
        runs.c.turn <= tx.now + EARLIEST_GRANT_MS,
    )
    return _TURNS.where(*open_and_due).group_by(runs.c.job_id)


def current_turns(tx: Transaction, job_ids: Collection[int]) -> dict[int, int]:
    """The lowest turn of each job that has a run under way or due."""
    return tx.pairs(_turns(tx, job_ids)) if job_ids else {}


def next_in_turn(tx: Transaction, job_ids: Collection[int]) -> list[Run]:
    """The pending runs that nothing is ahead of."""
    if not job_ids:
        return []
    turns = _turns(tx, job_ids).subquery()
    in_turn = (runs.c.state == "pending") & (runs.c.job_id == turns.c.job_id) & (runs.c.turn == turns.c.turn)
    return tx.fetch(Run, by_index(select_records(Run, runs).join(turns, in_turn), runs, "runs_by_turn"))


def pass_turn(tx: Transaction, excused_until: Mapping[int, int]) -> None:
    """Release each job's next fire, now that what was ahead of it is gone, and keep it from misfiring until then."""
    woken, excused = [], []
    for run in next_in_turn(tx, excused_until.keys()):
        late_at = run.late_at
        excuse(run, excused_until[run.job_id])
        if run.wait == "overlap":
            woken.append(run)
        elif run.late_at != late_at:
            excused.append((run.id, run.late_at))
    release(tx, woken)
    tx.update(runs, ("late_at",), excused)


def reconsider_waits(tx: Transaction, job_ids: Collection[int]) -> None:
    """Put waiting runs through the rules again, because their job's rules have changed."""
    waiting = read_open_runs(tx, job_ids, runs.c.wait != "time", states=["pending"])
    until = tx.now + tx.settings.misfire_grace
    release(tx, (run if run.wait == "executor" else excuse(run, until) for run in waiting))
