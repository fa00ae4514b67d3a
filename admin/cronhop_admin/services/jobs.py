"""Looking at jobs, pausing them, and rolling back their scripts."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace
from sqlalchemy import select, true

from cronhop_admin.scheduler import planner
from cronhop_admin.services import definitions
from cronhop_admin.services.apps import find_app
from cronhop_admin.services.family import job_ids
from cronhop_admin.services.paging import Filter, Page, PageQuery, page_of
from cronhop_admin.services.scripts import ScriptVersion, script_versions
from cronhop_admin.store.records import Job, read_jobs
from cronhop_admin.store.tables import jobs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas import limits
from cronhop_schemas.errors import Conflict, NotFound, quoted, suggestion
from cronhop_schemas.job import AppJobs, JobDefinition
from cronhop_schemas.times import to_datetime


class JobView(Struct):
    id: int
    job: str
    app: str
    name: str
    handler: str
    schedule: str
    paused: bool
    pause_reason: str | None
    next_fire_at: datetime | None
    problem: str | None
    definition: JobDefinition


class JobQuery(PageQuery):
    app: Filter | None = None


class RollbackRequest(Struct):
    version: Annotated[int, Meta(ge=1, le=2**31 - 1)]


def find_job(tx: Transaction, name: str, *, lock: bool = False) -> Job:
    if ids := job_ids(tx, {name}):
        return read_jobs(tx, ids.values(), lock=lock)[ids[name]]
    app = find_app(tx, name.partition("/")[0])
    siblings = tx.scalars(select(jobs.c.name).where(jobs.c.app_id == app.id).limit(2000))
    raise NotFound(f"there is no job {quoted(name)}{suggestion(name, siblings)}")


def list_jobs(tx: Transaction, query: JobQuery) -> Page[JobView]:
    found = select(jobs.c.id).order_by(jobs.c.name).limit(query.limit + 1)
    found = found.where(
        jobs.c.name > (query.cursor or ""), jobs.c.app_id == find_app(tx, query.app).id if query.app else true()
    )
    return page_of(_views(tx, list(tx.scalars(found))), query, lambda view: view.job)


def get_job(tx: Transaction, name: str) -> JobView:
    return _views(tx, [find_job(tx, name).id])[0]


def _views(tx: Transaction, ids: list[int]) -> list[JobView]:
    found, now = read_jobs(tx, ids), tx.now
    reasons = tx.pairs(select(jobs.c.id, jobs.c.pause_reason).where(tx.among(jobs.c.id, ids)))
    views = []
    for job in map(found.__getitem__, ids):
        row, rules, kind = job.row, job.rules, job.rules.schedule_kind
        # The stored next fire is the first one that is not planned yet, some seconds further on.
        next_fire = None if row.paused else job.schedule.next_after(now) or row.next_fire_at
        views.append(
            JobView(
                id=job.id,
                job=row.name,
                app=job.app,
                name=rules.name,
                handler=rules.handler,
                schedule=rules.cron or (f"{kind} {getattr(rules, kind)}" if kind else "manual"),
                paused=row.paused,
                pause_reason=reasons[job.id],
                next_fire_at=None if next_fire is None else to_datetime(next_fire),
                problem=job.problem,
                definition=rules,
            )
        )
    return views


def set_paused(tx: Transaction, name: str, paused: bool) -> JobView:
    planner.set_paused(tx, [find_job(tx, name, lock=True)], paused)
    return get_job(tx, name)


def list_scripts(tx: Transaction, name: str) -> list[ScriptVersion]:
    return script_versions(tx, find_job(tx, name))


def roll_back(tx: Transaction, name: str, request: RollbackRequest) -> ScriptVersion:
    """Save an earlier script as the newest version."""
    tx.lock("definitions")
    job = find_job(tx, name)
    wanted = next((each for each in script_versions(tx, job) if each.version == request.version), None)
    if wanted is None:
        raise NotFound(f"{name} has no script version {request.version}; the last {limits.SCRIPT_VERSIONS} are kept")
    if job.problem:
        raise Conflict(job.problem)
    definitions.apply(tx, [AppJobs(job.app, [replace(job.rules, handler=wanted.handler, script=wanted.source)])])
    return list_scripts(tx, name)[0]
