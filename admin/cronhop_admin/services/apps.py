"""Apps and their executors."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from msgspec import Struct
from sqlalchemy import func, select, true

from cronhop_admin.scheduler.routing import running_counts
from cronhop_admin.services.paging import Filter, Page, PageQuery, page_of
from cronhop_admin.store.records import DOUBT_MS, PRESENT, App, Executor, read_apps
from cronhop_admin.store.tables import apps, executors, jobs
from cronhop_admin.store.transaction import Transaction, select_records
from cronhop_schemas import names
from cronhop_schemas.errors import NotFound, quoted, suggestion
from cronhop_schemas.times import to_datetime


class AppView(Struct):
    name: str
    jobs: int
    executors: int
    bad_messages: int


class ExecutorView(Struct):
    id: str
    app: str
    state: Literal["online", "draining", "unreachable", "stopped", "evicted"]
    host: str
    pid: int
    handlers: list[str]
    running: int
    slots: int
    since: datetime
    last_heartbeat: datetime
    bad_messages: int


class ExecutorQuery(PageQuery):
    app: Filter | None = None
    all: bool = False
    """Include those that are unreachable or gone."""


def ensure_apps(tx: Transaction, wanted: Collection[str]) -> dict[str, int]:
    """The ids of apps, which are created if they are new."""
    named = tx.among(apps.c.name, wanted)
    if new := set(map(names.check_app_name, wanted)) - {app.name for app in read_apps(tx, named)}:
        tx.insert(apps, ("name", "created_at"), [(name, tx.now) for name in sorted(new)])
        tx.wake("apps")
    return {app.name: app.id for app in read_apps(tx, named)}


def find_app(tx: Transaction, name: str) -> App:
    if found := read_apps(tx, apps.c.name == name):
        return found[0]
    raise NotFound(f"there is no app {quoted(name)}{suggestion(name, (app.name for app in read_apps(tx)))}")


def list_apps(tx: Transaction, query: PageQuery) -> Page[AppView]:
    job_counts = tx.pairs(select(jobs.c.app_id, func.count()).group_by(jobs.c.app_id))
    online = select(executors.c.app_id, func.count()).where(executors.c.state == "online").group_by(executors.c.app_id)
    executor_counts = tx.pairs(online)
    found = select(apps).where(apps.c.name > (query.cursor or "")).order_by(apps.c.name).limit(query.limit + 1)
    views = [
        AppView(app.name, job_counts.get(app.id, 0), executor_counts.get(app.id, 0), app.bad_messages)
        for app in tx.execute(found)
    ]
    return page_of(views, query, lambda view: view.name)


def list_executors(tx: Transaction, query: ExecutorQuery) -> Page[ExecutorView]:
    now = tx.now
    reachable = executors.c.state.in_(PRESENT) & (func.coalesce(executors.c.doubted_at, now) > now - DOUBT_MS)
    found = select_records(Executor, executors).order_by(executors.c.id).limit(query.limit + 1)
    found = found.where(
        executors.c.id > (query.cursor or ""),
        executors.c.app_id == find_app(tx, query.app).id if query.app else true(),
        executors.c.seen_at > 0 if query.all else reachable,
    )
    app_names, running = dict(read_apps(tx)), running_counts(tx)
    views = [
        ExecutorView(
            id=each.id,
            app=app_names[each.app_id],
            state="unreachable" if each.is_present and not each.is_reachable(now) else each.state,
            host=each.host,
            pid=each.pid,
            handlers=each.handlers.split(),
            running=running[each.id],
            slots=each.slots,
            since=to_datetime(each.changed_at),
            last_heartbeat=to_datetime(each.seen_at),
            bad_messages=each.bad_messages,
        )
        for each in tx.fetch(Executor, found)
    ]
    return page_of(views, query, lambda view: view.id)
