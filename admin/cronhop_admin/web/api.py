"""The routes of /api/v1."""

from typing import Any

from msgspec import Struct

from cronhop_admin.services import apps, definitions, firing, jobs, logs, runs
from cronhop_admin.services.paging import Page, PageQuery
from cronhop_admin.services.scripts import ScriptVersion
from cronhop_admin.web.backend import backend, read, write
from cronhop_admin.web.rest import endpoint
from cronhop_schemas.validation import read_documents

_JOB = "/jobs/<app>/<name>"
_RUN = f"/runs/<int(max={2**63 - 1}):run_id>"


class ApplyRequest(Struct):
    documents: list[Any]


@endpoint("POST", "/apply")
def apply(body: ApplyRequest) -> definitions.Applied:
    """Create or update the jobs of a job file's documents: all of them, or none."""
    return write(definitions.apply, read_documents(body.documents))


@endpoint("GET", "/apps")
def list_apps(query: PageQuery) -> Page[apps.AppView]:
    return read(apps.list_apps, query)


@endpoint("GET", "/executors")
def list_executors(query: apps.ExecutorQuery) -> Page[apps.ExecutorView]:
    return read(apps.list_executors, query)


@endpoint("GET", "/jobs")
def list_jobs(query: jobs.JobQuery) -> Page[jobs.JobView]:
    return read(jobs.list_jobs, query)


@endpoint("GET", _JOB)
def get_job(app: str, name: str) -> jobs.JobView:
    return read(jobs.get_job, f"{app}/{name}")


@endpoint("POST", f"{_JOB}/pause")
def pause_job(app: str, name: str) -> jobs.JobView:
    return write(jobs.set_paused, f"{app}/{name}", True)


@endpoint("POST", f"{_JOB}/resume")
def resume_job(app: str, name: str) -> jobs.JobView:
    return write(jobs.set_paused, f"{app}/{name}", False)


@endpoint("POST", f"{_JOB}/trigger", 201)
def trigger_job(app: str, name: str, body: firing.TriggerRequest) -> runs.RunView:
    return read(runs.get_run, write(firing.trigger, f"{app}/{name}", body))


@endpoint("POST", f"{_JOB}/backfill")
def backfill_job(app: str, name: str, body: firing.BackfillRequest) -> firing.Backfilled:
    return write(firing.backfill, f"{app}/{name}", body)


@endpoint("GET", f"{_JOB}/scripts")
def list_scripts(app: str, name: str) -> Page[ScriptVersion]:
    return Page(read(jobs.list_scripts, f"{app}/{name}"))


@endpoint("POST", f"{_JOB}/rollback")
def roll_back_script(app: str, name: str, body: jobs.RollbackRequest) -> ScriptVersion:
    return write(jobs.roll_back, f"{app}/{name}", body)


@endpoint("GET", "/runs")
def list_runs(query: runs.RunQuery) -> Page[runs.RunView]:
    return read(runs.list_runs, query)


@endpoint("GET", _RUN)
def get_run(run_id: int) -> runs.RunView:
    return read(runs.get_run, run_id)


@endpoint("POST", f"{_RUN}/kill")
def kill_run(run_id: int) -> runs.RunView:
    return write(runs.kill, run_id)


@endpoint("GET", f"{_RUN}/log")
def read_log(run_id: int, query: logs.LogQuery) -> logs.LogPage:
    return logs.read_log(backend().database, backend().caller, run_id, query)


@endpoint("GET", "/totals")
def list_totals(query: runs.TotalsQuery) -> Page[runs.DailyTotal]:
    return Page(read(runs.list_totals, query))
