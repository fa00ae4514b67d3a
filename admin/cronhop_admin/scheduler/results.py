"""Report: records results, and acknowledges them once they are committed."""

from collections import defaultdict
from functools import partial

from cronhop_admin.scheduler.endings import Ending, end_runs
from cronhop_admin.scheduler.registry import dismiss
from cronhop_admin.scheduler.stops import REASONS
from cronhop_admin.store.records import App, lock_runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.messages import Goodbye, Receipt, Report


def record_reports(tx: Transaction, app: App, messages: list[Report | Goodbye]) -> None:
    reports = [message for message in messages if isinstance(message, Report)]
    results = {(report.owner, result.run): result for report in reports for result in report.results}
    locked, found = lock_runs(tx, {run_id for _, run_id in results}, app.id)
    now, endings = tx.now, []
    for run in found:
        result = results.get((run.executor or "", run.id))
        if result and run.state in ("running", "lost"):
            why = "timeout" if result.outcome == "timed_out" else run.stop or "replaced"
            reason = REASONS[why] if result.outcome in ("timed_out", "killed") else None
            finished_at = min(result.finished_at, max(now, run.due_at))
            started_at = result.started_at and min(result.started_at, finished_at)
            endings.append(Ending(run, result.outcome, finished_at, reason, started_at, result.text, result.log_tail))
    end_runs(tx, locked, endings)

    numbers = defaultdict(list)
    for report in reports:
        numbers[report.executor].append(report.number)
    for executor, committed in numbers.items():
        tx.send(app.name, executor, Receipt(committed))
    # These lock an executor, which has to come before any job.
    for goodbye in messages:
        if isinstance(goodbye, Goodbye):
            tx.then(partial(dismiss, app=app, goodbye=goodbye))
