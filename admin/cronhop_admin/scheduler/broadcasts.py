"""A broadcast is planned as one run. When its turn comes, `backlog.hold_back` has it split into shards here."""

from cronhop_admin.scheduler.offers import create_and_offer, release_and_offer
from cronhop_admin.scheduler.routing import Roster
from cronhop_admin.scheduler.waits import sibling
from cronhop_admin.store.records import Run
from cronhop_admin.store.stored_jobs import Job, Jobs
from cronhop_admin.store.tables import runs
from cronhop_admin.store.transaction import Transaction


def is_unsplit_broadcast(job: Job, run: Run) -> bool:
    return job.rules.route == "broadcast" and run.shard_total is None and run.target is None and run.attempt == 1


def split(tx: Transaction, locked: Jobs, broadcasts: list[Run], roster: Roster) -> None:
    """One shard for each executor there is now. The total stays, whoever runs the shards in the end."""
    firsts, others = [], []
    for run in broadcasts:
        job = locked[run.job_id]
        first, *rest = roster.candidates(job)
        run.shard_total, run.target = 1 + len(rest), first.id
        firsts.append((run.id, run.shard_total, first.id))
        for index, executor in enumerate(rest, start=1):
            shard = sibling(job, run, due_at=run.due_at)
            shard.shard_index, shard.target, shard.turn = index, executor.id, run.turn
            others.append(shard)
    tx.update(runs, ("shard_total", "target"), firsts)
    release_and_offer(tx, locked, broadcasts)
    create_and_offer(tx, locked, others, others)
