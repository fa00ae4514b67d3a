"""Whether an admin is doing its work."""

from sqlalchemy import select

from cronhop_admin.store.tables import admins
from cronhop_admin.store.transaction import Transaction

_SILENT_MS = 15_000


def scheduler_problem(tx: Transaction, admin_id: str) -> str | None:
    pulse = tx.execute(select(admins).where(admins.c.id == admin_id)).first()
    if pulse is None:
        return "the scheduler has not started"
    if (silence := tx.now - pulse.seen_at) > _SILENT_MS:
        return f"the scheduler has been silent for {silence // 1000} s"
    return pulse.problem  # type: ignore[no-any-return]
