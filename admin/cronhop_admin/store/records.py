"""Rows as the scheduler sees them, and the statements that load them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, func, select

from cronhop_admin.store.tables import apps, executors, jobs, runs, scripts, tallies
from cronhop_admin.store.tallies import CENSUS
from cronhop_admin.store.transaction import Query, Transaction, select_records
from cronhop_schemas.errors import Invalid
from cronhop_schemas.job import JobDefinition
from cronhop_schemas.messages import StopReason
from cronhop_schemas.names import is_offered
from cronhop_schemas.schedule import Schedule, schedule_of
from cronhop_schemas.states import OPEN, Origin, State
from cronhop_schemas.times import parse_duration

Wait = Literal["time", "overlap", "slot", "executor", "deadline", "stop"]
Fire = tuple[int, int, Origin, int]

HOLDING = 0
"""The turn of a run whose fire has started, and so holds its job."""

DISPATCH_MS = 1000
"""The dispatcher looks for due runs at least this often, so only nearer ones need to wake it."""

TURN = runs.c.turn + 0
"""The turn, for filtering a job's open runs. `+ 0` keeps it out of the index lookup: an inexact lookup that finds
nothing walks on through every deleted entry behind it, and a batch of those takes quadratic time."""

_decode_definition = msgspec.json.Decoder(JobDefinition).decode


class App(NamedTuple):
    id: int
    name: str


class Run(msgspec.Struct, array_like=True, kw_only=True, gc=False):
    id: int = 0
    job_id: int
    app_id: int
    origin: Origin
    scheduled_at: int
    trigger_id: int = 0
    """Tells apart fires that someone asked for at the same moment."""
    shard_index: int = 0
    shard_total: int | None = None
    """Set when a broadcast is split."""
    attempt: int = 1
    state: State = "pending"
    ordinal: int = 0
    """Counts the job's fires, so that every admin takes the same turns among executors."""
    turn: int
    """A job's open run with the lowest turn goes next. It is the scheduled time, or `HOLDING`."""
    due_at: int
    """The run never starts before this."""
    late_at: int | None = None
    """The run misfires if it is next in turn and has not started by this. None if it cannot misfire."""
    wait: Wait | None = None
    """What an open run waits for: its `time` to be offered, the end of an earlier fire (`overlap`), a `slot`, an
    `executor`, and when running, its `deadline` or the effect of a `stop`."""
    wake_at: int | None = None
    """When to look at the run again. For a `slot`, its place in line. For `overlap`, its time, if it was queued
    before that."""
    reason: str | None = None
    target: str | None = None
    """The executor that a user chose or, for a shard, the one that it is meant for."""
    executor: str | None = None
    """The executor that has the offer, or the grant."""
    claim: int | None = None
    stop: StopReason | None = None
    stop_at: int | None = None
    params: str | None = None
    """Replaces the job's parameters."""
    parent_id: int | None = None
    parent_result: str | None = None
    missed_count: int | None = None
    missed_until: int | None = None
    started_at: int | None = None
    finished_at: int | None = None

    @property
    def fire(self) -> Fire:
        return self.scheduled_at, self.job_id, self.origin, self.trigger_id

    @property
    def is_open(self) -> bool:
        return self.state in OPEN


class JobRow(msgspec.Struct, array_like=True, gc=False):
    id: int
    app_id: int
    name: str
    definition: str
    script_version: int | None
    paused: bool
    next_fire_at: int | None
    fire_count: int
    failures: int
    route_usage: str | None
    alerting: bool
    deleted: bool


def _evaluate(rules: JobDefinition, app: str) -> tuple[JobDefinition, Schedule, int | None]:
    parse_duration(rules.retry_delay)
    return rules, schedule_of(rules, app), parse_duration(rules.timeout) if rules.timeout else None


def _read_definition(text: str, app: str) -> tuple[JobDefinition, Schedule, int | None]:
    return _evaluate(_decode_definition(text), app)


# Each run has its job read three times within seconds.
_SHORT_DEFINITION = 1000
_read_short_definition = lru_cache(maxsize=16_384)(_read_definition)


class Job:
    """A job's row and its definition. One that cannot be evaluated has a `problem`, and defaults in place of rules."""

    __slots__ = ("app", "id", "problem", "row", "rules", "schedule", "timeout")

    def __init__(self, row: JobRow) -> None:
        self.id, self.row, self.app = row.id, row, row.name.partition("/")[0]
        self.problem: str | None = None
        try:
            read = _read_short_definition if len(row.definition) < _SHORT_DEFINITION else _read_definition
            self.rules, self.schedule, self.timeout = read(row.definition, self.app)
        except (msgspec.MsgspecError, Invalid) as error:
            self.define(JobDefinition(row.name.partition("/")[2], handler=""))
            self.problem = f"the job cannot be evaluated: {error}"

    def define(self, rules: JobDefinition) -> None:
        self.rules, self.schedule, self.timeout = _evaluate(rules, self.app)
        self.problem = None

    def as_in_a_file(self, script: str | None) -> JobDefinition:
        return msgspec.structs.replace(self.rules, script=script, paused=self.row.paused or None)

    def count_fire(self) -> int:
        """Give the next fire its ordinal. `save_progress` stores the count."""
        self.row.fire_count += 1
        return self.row.fire_count


Jobs = dict[int, Job]

DOUBT_MS = 2000
"""How long an executor has to answer a roll call before it is left out of routing."""


class Executor(msgspec.Struct, array_like=True, gc=False):
    app_id: int
    id: str
    state: Literal["online", "draining", "stopped", "evicted"]
    changed_at: int
    """When it joined or left."""
    seen_at: int
    doubted_at: int | None = None
    """Since when it owes the answer to a roll call."""
    sequence: int = 0
    host: str = ""
    pid: int = 0
    handlers: str = ""
    slots: int = 0
    bad_messages: int = 0
    claim: int = 0
    """The highest claim that was decided. It and those below can never be granted anything new."""
    room: int = 0
    full: bool = False
    drained: bool = False
    """An operator took it out of routing."""

    def offers(self, handler: str) -> bool:
        return is_offered(handler, _handler_set(self.handlers))

    @property
    def is_present(self) -> bool:
        return self.state in PRESENT

    def is_reachable(self, now: int) -> bool:
        return self.is_present and (self.doubted_at is None or now - self.doubted_at < DOUBT_MS)

    def is_routable(self, now: int) -> bool:
        return self.state == "online" and not self.drained and self.is_reachable(now)


PRESENT = ("online", "draining")


@lru_cache(maxsize=256)
def _handler_set(handlers: str) -> frozenset[str]:
    return frozenset(handlers.split())


def by_index(statement: Query, table: Any, index: str) -> Query:
    """Pin the index. The scheduler's tables change shape faster than their statistics, and a scan locks every row."""
    return statement.with_hint(table, f"FORCE INDEX ({index})", "mysql")


_APPS = select(apps.c.id, apps.c.name)
_JOBS = by_index(select_records(JobRow, jobs), jobs, "PRIMARY")
_OWNERS = by_index(select(func.json_array(runs.c.id, runs.c.job_id, runs.c.app_id)), runs, "PRIMARY")
_EXECUTORS = select_records(Executor, executors).order_by(executors.c.app_id, executors.c.id)


def read_apps(tx: Transaction, *conditions: ColumnElement[bool]) -> list[App]:
    return [App(*row) for row in tx.execute(_APPS.where(*conditions))]


def read_census(tx: Transaction) -> Counter[tuple[int, str]]:
    """By app id, the number of `jobs` and of those that are `enabled`, and their `stamp`."""
    counts = select(tallies.c.app_id, tallies.c.name, tallies.c.total).where(tallies.c.span == CENSUS)
    return Counter({(app_id, name): total for app_id, name, total in tx.execute(counts)})


def read_jobs(tx: Transaction, ids: Collection[int], *, lock: bool = False) -> Jobs:
    """A run changes state only while its job is locked. The scan of the primary key takes the locks in order."""
    return _read_jobs(tx, ids, _JOBS.with_for_update() if lock else _JOBS)


def lock_free_jobs(tx: Transaction, ids: Collection[int]) -> Jobs:
    """Leaves out those that another transaction holds."""
    return _read_jobs(tx, ids, _JOBS.with_for_update(skip_locked=True))


def _read_jobs(tx: Transaction, ids: Collection[int], statement: Query) -> Jobs:
    rows = tx.gather(JobRow, statement.where(tx.among(jobs.c.id, ids)), jobs.c.id) if ids else []
    return {row.id: Job(row) for row in rows}


def problem_job_ids(tx: Transaction) -> list[int]:
    """The jobs that cannot be evaluated."""
    found = by_index(select(jobs.c.id), jobs, "jobs_by_problem").where(jobs.c.problem > "", ~jobs.c.deleted)
    return tx.gather(int, found)


def read_scripts(tx: Transaction, found: Iterable[Job]) -> dict[int, str]:
    """The current script of each job that has one."""
    if not (ids := [job.id for job in found if job.row.script_version]):
        return {}
    current = (scripts.c.job_id == jobs.c.id) & (scripts.c.version == jobs.c.script_version)
    sources = select(jobs.c.id, scripts.c.source).join(scripts, current).where(tx.among(jobs.c.id, ids))
    return tx.pairs(sources)


def save_progress(tx: Transaction, locked: Collection[Job]) -> None:
    rows = [(job.id, job.row.next_fire_at, job.row.fire_count) for job in locked]
    tx.update(jobs, ("next_fire_at", "fire_count"), rows)


def select_runs(index: str) -> Query:
    return by_index(select_records(Run, runs), runs, index)


def read_runs(tx: Transaction, ids: Collection[int]) -> list[Run]:
    return tx.gather(Run, select_runs("PRIMARY").where(tx.among_ids(runs.c.id, ids)), runs.c.id) if ids else []


def read_open_runs(
    tx: Transaction, job_ids: Collection[int], *conditions: ColumnElement[bool], states: Collection[str] = OPEN
) -> list[Run]:
    if not job_ids:
        return []
    of_jobs = tx.among(runs.c.state, states), tx.among(runs.c.job_id, job_ids)
    return tx.fetch(Run, select_runs("runs_by_turn").where(*of_jobs, *conditions))


def read_fires(tx: Transaction, fires: Collection[Fire]) -> list[Run]:
    """Every attempt at every shard of the fires."""
    if not fires:
        return []
    at_their_times = tx.among_pairs(runs.c.scheduled_at, runs.c.job_id, {fire[:2] for fire in fires})
    return [run for run in tx.fetch(Run, select_runs("runs_once").where(at_their_times)) if run.fire in fires]


def lock_runs(tx: Transaction, ids: Collection[int]) -> tuple[Jobs, list[Run]]:
    """Lock the jobs of some runs, then read the runs."""
    return _lock_runs(tx, _owners(tx, ids))


def lock_named_runs(tx: Transaction, named: Mapping[App, Collection[int]]) -> tuple[Jobs, dict[tuple[int, int], Run]]:
    """For runs that apps' messages name, by app id and run id. What is not an app's own is left out, and not locked."""
    by_app = {app.id: set(ids) for app, ids in named.items()}
    owners = _owners(tx, set().union(*by_app.values()))
    locked, found = _lock_runs(tx, [owner for owner in owners if owner[0] in by_app.get(owner[2], ())])
    return locked, {(run.app_id, run.id): run for run in found}


def _owners(tx: Transaction, ids: Collection[int]) -> list[tuple[int, int, int]]:
    """Each run's id, job and app."""
    return tx.gather(tuple[int, int, int], _OWNERS.where(tx.among_ids(runs.c.id, ids))) if ids else []


def _lock_runs(tx: Transaction, owners: list[tuple[int, int, int]]) -> tuple[Jobs, list[Run]]:
    locked = read_jobs(tx, {job_id for _, job_id, _ in owners}, lock=True)
    return locked, read_runs(tx, [run_id for run_id, _, _ in owners])


def read_executors(tx: Transaction, *conditions: ColumnElement[bool]) -> list[Executor]:
    return tx.fetch(Executor, _EXECUTORS.where(*conditions))


def lock_executors(tx: Transaction, app_id: int, ids: Collection[str]) -> dict[str, Executor]:
    return {name: executor for (_, name), executor in lock_apps_executors(tx, [(app_id, name) for name in ids]).items()}


def lock_apps_executors(tx: Transaction, keys: Collection[tuple[int, str]]) -> dict[tuple[int, str], Executor]:
    """By app id and name."""
    statement = _EXECUTORS.where(tx.among_pairs(executors.c.app_id, executors.c.id, keys)).with_for_update()
    return {(executor.app_id, executor.id): executor for executor in tx.fetch(Executor, statement)} if keys else {}


def save_executors(tx: Transaction, changed: Collection[Executor]) -> None:
    tx.update(executors, Executor.__struct_fields__[2:], list(map(msgspec.structs.astuple, changed)))


def create_runs(tx: Transaction, new: Collection[Run]) -> None:
    """The database chooses the ids. They follow scheduled times and then executors, so that a claim is a range."""
    in_order = sorted(new, key=lambda run: (run.scheduled_at, run.executor or ""))
    tx.insert(runs, Run.__struct_fields__[1:], [msgspec.structs.astuple(run)[1:] for run in in_order])
    for run in new:
        if run.state not in OPEN:
            tx.tallies.count(run.app_id, run.state, run.scheduled_at, run.missed_count or 1)
    soon = tx.now + 2 * DISPATCH_MS
    if any(run.wake_at is not None and run.wake_at < soon and not run.executor for run in new):
        tx.wake("dispatcher")
