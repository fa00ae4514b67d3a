"""Saves job definitions: all of them, or none. Jobs that are not named are left alone."""

from collections.abc import Collection
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from cronhop_admin.scheduler import planner
from cronhop_admin.scheduler.turns import reconsider_waits
from cronhop_admin.services.apps import ensure_apps
from cronhop_admin.services.family import family_faults, job_ids, save_family
from cronhop_admin.services.scripts import save_scripts
from cronhop_admin.store.records import Job, read_jobs, read_scripts
from cronhop_admin.store.tables import jobs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.errors import Invalid, Path, Problem
from cronhop_schemas.job import AppJobs, JobDefinition
from cronhop_schemas.schedule import schedule_of


class Applied(Struct):
    created: list[str]
    updated: list[str]
    unchanged: int


@dataclass
class _Change:
    name: str
    path: Path
    wanted: JobDefinition
    rules: JobDefinition
    """The definition as it is stored: the script and the pause have columns of their own."""
    stored: Job | None = None
    stored_script: str | None = None

    @property
    def moves_schedule(self) -> bool:
        return not self.stored or bool(self.stored.problem) or not self.rules.same_schedule_as(self.stored.rules)

    @property
    def edits_script(self) -> bool:
        moved = self.wanted.script and self.stored and self.stored.rules.handler != self.rules.handler
        return self.wanted.script != self.stored_script or bool(moved)

    @property
    def is_real(self) -> bool:
        if not self.stored or self.stored.problem or self.wanted.paused not in (None, self.stored.row.paused):
            return True
        return self.rules != self.stored.rules or self.edits_script


def apply(tx: Transaction, documents: list[AppJobs]) -> Applied:
    """The paths of the problems that this raises start at `documents`."""
    tx.lock("definitions")
    asked = _compare(tx, documents)
    changes = [change for change in asked if change.is_real]
    _check(tx, changes)
    app_ids = ensure_apps(tx, {document.app for document in documents})
    created, updated = [each for each in changes if not each.stored], [each for each in changes if each.stored]
    _create(tx, created, app_ids)
    _update(tx, updated)
    if rescripted := [change for change in changes if change.edits_script]:
        ids = job_ids(tx, {change.name for change in rescripted})
        save_scripts(tx, [(ids[change.name], change.wanted) for change in rescripted])
    rewired = [each for each in changes if each.rules.children or (each.stored and _had_children(each.stored))]
    save_family(tx, {change.name: change.rules for change in rewired})
    return Applied([each.name for each in created], [each.name for each in updated], len(asked) - len(changes))


def _had_children(job: Job) -> bool:
    return bool(job.rules.children or job.problem)


def _compare(tx: Transaction, documents: list[AppJobs]) -> list[_Change]:
    """Jobs are read without locks, so that applying an unchanged file holds up no run."""
    asked = [
        _Change(f"{document.app}/{job.name}", (number, "jobs", index), _tidy(job), _rules(job))
        for number, document in enumerate(documents)
        for index, job in enumerate(document.jobs)
    ]
    ids = job_ids(tx, {change.name for change in asked})
    stored = read_jobs(tx, ids.values())
    sources = read_scripts(tx, stored.values())
    for change in asked:
        if job_id := ids.get(change.name):
            change.stored, change.stored_script = stored[job_id], sources.get(job_id)
    return asked


def _tidy(job: JobDefinition) -> JobDefinition:
    """Browsers and Windows end lines with CRLF, and a shell would take the CR for part of each command."""
    return msgspec.structs.replace(job, script=job.script.replace("\r\n", "\n")) if job.script else job


def _rules(job: JobDefinition) -> JobDefinition:
    return msgspec.structs.replace(job, script=None, paused=None, start_paused=False)


def _check(tx: Transaction, changes: list[_Change]) -> None:
    now, problems = tx.now, []
    for change in changes:
        # A stored schedule that has run out stays valid, so that it never blocks the rest of its file.
        kind, app = change.rules.schedule_kind, change.name.partition("/")[0]
        if kind and change.moves_schedule and schedule_of(change.rules, app).first_after(now) is None:
            problems.append(Problem((*change.path, kind), "this schedule can never fire: its last time has passed"))
    paths = {change.name: change.path for change in changes}
    for job, message in family_faults(tx, {change.name: change.rules for change in changes}):
        problems.append(Problem((*paths[job], "children"), message))
    if problems:
        raise Invalid(problems)


def _create(tx: Transaction, created: Collection[_Change], app_ids: dict[str, int]) -> None:
    now, rows = tx.now, []
    for change in created:
        app, rules = change.name.partition("/")[0], change.rules
        paused = bool(change.wanted.paused or change.wanted.start_paused)
        first = None if paused else schedule_of(rules, app).first_after(now)
        rows.append((change.name, app_ids[app], rules.handler, _encode(rules), paused, first, now, now))
    columns = ("name", "app_id", "handler", "definition", "paused", "next_fire_at", "created_at", "updated_at")
    tx.insert(jobs, columns, rows)
    tx.wake("planner")


def _update(tx: Transaction, updated: Collection[_Change]) -> None:
    locked = read_jobs(tx, [change.stored.id for change in updated if change.stored], lock=True)
    changes = {locked[change.stored.id]: change for change in updated if change.stored}
    planner.set_paused(tx, [job for job, change in changes.items() if change.wanted.paused], True)
    moved = [job for job, change in changes.items() if change.moves_schedule]
    cut = planner.unplan(tx, moved)
    for job, change in changes.items():
        job.define(change.rules)
    rows = [(job.id, job.rules.handler, _encode(job.rules), None, cut) for job in changes]
    tx.update(jobs, ("handler", "definition", "problem", "updated_at"), rows)
    planner.replan(tx, moved, cut)
    planner.set_paused(tx, [job for job, change in changes.items() if change.wanted.paused is False], False)
    reconsider_waits(tx, locked.keys())


def _encode(rules: JobDefinition) -> str:
    return msgspec.json.encode(rules).decode()
