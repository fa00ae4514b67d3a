"""Sets a job's next fire when no earlier fire implies it: after an edit, and after each fire of a `delay` job."""

from collections.abc import Mapping

from cronhop_admin.store.records import Job, read_open_runs, save_progress
from cronhop_admin.store.tables import runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.states import SCHEDULED


def restart_schedules(tx: Transaction, since: Mapping[Job, int]) -> None:
    """A `delay` job gets no next fire while one is open. The end of that one comes here again."""
    delayed = [job.id for job in since if job.schedule.delay]
    busy = {run.job_id for run in read_open_runs(tx, delayed, tx.among(runs.c.origin, SCHEDULED))}
    for job, instant in since.items():
        job.row.next_fire_at = None if job.row.paused or job.id in busy else job.schedule.first_after(instant)
    save_progress(tx, since)
    if since:
        tx.wake("planner")
