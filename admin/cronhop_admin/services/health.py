"""Whether the admins are doing their work."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import select

from cronhop_admin.store.tables import admins
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.times import MINUTE, to_datetime

_SILENT_MS = 15_000


class AdminView(Struct):
    id: str
    last_pass: datetime | None
    problem: str | None


def list_admins(tx: Transaction) -> list[AdminView]:
    """One that was killed shows as silent for ten minutes."""
    now, views = tx.now, []
    for row in tx.execute(select(admins).where(admins.c.seen_at > now - 10 * MINUTE).order_by(admins.c.id)):
        silence = now - row.seen_at
        problem = f"the scheduler has been silent for {silence // 1000} s" if silence > _SILENT_MS else row.problem
        views.append(AdminView(row.id, row.planned_at and to_datetime(row.planned_at), problem))
    return views


def scheduler_problem(tx: Transaction, admin_id: str) -> str | None:
    return next((view.problem for view in list_admins(tx) if view.id == admin_id), "the scheduler is not running")
