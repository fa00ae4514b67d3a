"""The history of runs, and killing one."""

import re
from collections import Counter
from datetime import date, datetime
from typing import Annotated, Any

from msgspec import Meta, Struct
from sqlalchemy import ColumnElement, Row, func, select

from cronhop_admin.scheduler.stops import stop_runs
from cronhop_admin.services.apps import find_app
from cronhop_admin.services.jobs import find_job
from cronhop_admin.services.paging import Filter, Page, PageQuery, page_of
from cronhop_admin.store.records import lock_runs
from cronhop_admin.store.tables import daily_totals, jobs, runs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.errors import Conflict, Invalid, NotFound, Problem
from cronhop_schemas.states import Origin, State
from cronhop_schemas.times import DAY, to_datetime, to_instant


class RunView(Struct):
    id: int
    job: str
    origin: Origin
    scheduled_at: datetime
    state: State
    reason: str | None
    """Why it waits, or why it ended without running to its end."""
    attempt: int
    shard_index: int
    shard_total: int
    executor: str | None
    due_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    result: str | None
    params: str | None
    """Set if they replaced the job's own."""
    parent_id: int | None
    missed_count: int | None
    missed_until: datetime | None


class RunQuery(PageQuery):
    app: Filter | None = None
    job: Filter | None = None
    state: State | None = None


class DailyTotal(Struct):
    day: date
    state: State
    total: int


class TotalsQuery(Struct):
    job: Filter | None = None
    days: Annotated[int, Meta(ge=1, le=3660)] = 30


_INSTANTS = ("scheduled_at", "due_at", "started_at", "finished_at", "missed_until")
_JOB_NAME = select(jobs.c.name).where(jobs.c.id == runs.c.job_id).scalar_subquery()
_VIEW = select(*(_JOB_NAME.label("job") if field == "job" else runs.c[field] for field in RunView.__struct_fields__))


def list_runs(tx: Transaction, query: RunQuery) -> Page[RunView]:
    """Newest first. Runs that are planned and not due yet show only when pending ones are asked for."""
    conditions: list[ColumnElement[bool]] = []
    if query.job:
        conditions.append(runs.c.job_id == find_job(tx, query.job).id)
    if query.app:
        conditions.append(runs.c.app_id == find_app(tx, query.app).id)
    if query.state:
        conditions.append(runs.c.state == query.state)
    else:
        conditions.append(runs.c.scheduled_at <= tx.now)
    if query.cursor:
        if not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", query.cursor):
            raise Invalid([Problem(("cursor",), "this is not the `next` of a page of runs")])
        at, run_id = map(int, query.cursor.split("-"))
        conditions += [runs.c.scheduled_at <= at, (runs.c.scheduled_at < at) | (runs.c.id < run_id)]

    # No index has the order of the list. Find how far back the page reaches, and sort only that stretch.
    newest = select(runs.c.scheduled_at).where(*conditions).order_by(runs.c.scheduled_at.desc())
    floor = tx.scalar(newest.offset(query.limit).limit(1)) or 0
    order = runs.c.scheduled_at.desc(), runs.c.id.desc()
    page = select(runs.c.id).where(*conditions, runs.c.scheduled_at >= floor).order_by(*order).limit(query.limit + 1)
    found = tx.execute(_VIEW.where(tx.among(runs.c.id, tx.scalars(page).all())).order_by(*order))
    return page_of(list(map(_view, found)), query, lambda view: f"{to_instant(view.scheduled_at)}-{view.id}")


def get_run(tx: Transaction, run_id: int) -> RunView:
    if row := tx.execute(_VIEW.where(runs.c.id == run_id)).first():
        return _view(row)
    raise NotFound(f"there is no run {run_id}")


def _view(row: Row[*tuple[Any, ...]]) -> RunView:
    view = RunView(*row)
    for field in _INSTANTS:
        if (instant := getattr(view, field)) is not None:
            setattr(view, field, to_datetime(instant))
    view.shard_total = view.shard_total or 1
    if view.state == "pending":
        view.executor = None
    return view


def kill(tx: Transaction, run_id: int) -> RunView:
    """Cancel a pending run, or have a running one stopped. Either way it is not retried."""
    locked, found = lock_runs(tx, [run_id])
    if not found or not found[0].is_open:
        raise Conflict(f"run {run_id} has already ended: it is {get_run(tx, run_id).state}")
    stop_runs(tx, locked, found, "killed")
    return get_run(tx, run_id)


def list_totals(tx: Transaction, query: TotalsQuery) -> list[DailyTotal]:
    """Runs by UTC day and state, whether retention has removed them or not. Each missed fire counts as one."""
    first_day = tx.now // DAY - query.days + 1
    day = runs.c.scheduled_at - runs.c.scheduled_at % DAY
    kept = select(day.label("day"), runs.c.state, func.sum(func.coalesce(runs.c.missed_count, 1)))
    kept = kept.where(runs.c.scheduled_at.between(first_day * DAY, tx.now)).group_by("day", runs.c.state)
    removed = select(daily_totals.c.day * DAY, daily_totals.c.state, func.sum(daily_totals.c.total))
    removed = removed.where(daily_totals.c.day >= first_day).group_by(daily_totals.c.day, daily_totals.c.state)
    if query.job:
        job_id = find_job(tx, query.job).id
        kept, removed = kept.where(runs.c.job_id == job_id), removed.where(daily_totals.c.job_id == job_id)
    totals: Counter[tuple[int, State]] = Counter()
    for instant, state, total in tx.execute(kept.union_all(removed)):
        totals[instant, state] += int(total)
    return [DailyTotal(to_datetime(instant).date(), state, total) for (instant, state), total in sorted(totals.items())]
