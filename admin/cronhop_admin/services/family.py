"""Which jobs are whose children."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from sqlalchemy import delete, select

from cronhop_admin.store.tables import children, jobs
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas import names
from cronhop_schemas.errors import suggestion
from cronhop_schemas.job import JobDefinition

_MOST_SUGGESTIONS = 10


def child_names(job: str, definition: JobDefinition) -> list[str]:
    app = job.partition("/")[0]
    return list(dict.fromkeys("/".join(names.split_job(child, app)) for child in definition.children))


def job_ids(tx: Transaction, wanted: set[str]) -> dict[str, int]:
    return tx.pairs(select(jobs.c.name, jobs.c.id).where(tx.among(jobs.c.name, wanted)))


def read_family(tx: Transaction) -> dict[str, list[str]]:
    """The children of every job that has any."""
    parent, child = jobs.alias(), jobs.alias()
    links = select(parent.c.name, child.c.name).select_from(children).order_by(child.c.name)
    links = links.join(parent, parent.c.id == children.c.parent_id).join(child, child.c.id == children.c.child_id)
    family: dict[str, list[str]] = {}
    for parent_name, child_name in tx.execute(links):
        family.setdefault(parent_name, []).append(child_name)
    return family


def family_faults(tx: Transaction, saved: Mapping[str, JobDefinition]) -> Iterator[tuple[str, str]]:
    """What would be wrong with children if these jobs were saved: the job to blame, and the message."""
    wanted = {job: child_names(job, definition) for job, definition in saved.items()}
    named = {child for each in wanted.values() for child in each}
    if not named:
        return
    unknown = named - saved.keys() - job_ids(tx, named).keys()
    everyone = [*saved, *tx.scalars(select(jobs.c.name))] if 0 < len(unknown) <= _MOST_SUGGESTIONS else []
    hints = {child: suggestion(child, everyone) for child in unknown}
    for job, each in wanted.items():
        yield from ((job, f"there is no job {child}{hints[child]}") for child in each if child in unknown)
    try:
        TopologicalSorter(read_family(tx) | wanted).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield next(job for job in cycle if job in saved), f"children form a cycle: {' → '.join(cycle)}"


def save_family(tx: Transaction, saved: Mapping[str, JobDefinition]) -> None:
    wanted = {job: child_names(job, definition) for job, definition in saved.items()}
    ids = job_ids(tx, {*wanted, *(child for each in wanted.values() for child in each)})
    tx.execute(delete(children).where(tx.among(children.c.parent_id, [ids[job] for job in wanted])))
    tx.insert(children, children.c.keys(), [(ids[job], ids[child]) for job, each in wanted.items() for child in each])
