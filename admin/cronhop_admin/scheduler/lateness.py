"""How late claims are being decided. A run that has waited no longer than that is only in line, and needs nothing done.

To offer it again, or to queue its job, would add to the load that made it late, and a short peak would never end.
"""

from sqlalchemy import func, select

from cronhop_admin.scheduler.waits import OFFER_MS
from cronhop_admin.store.tables import executors
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.messages import Claim

_USUAL_MS = 500
_LONGEST_MS = 20_000
"""Well within the default misfire grace, and all that one app's slow claims can cost another's failover."""


def lag_of(claim: Claim, now: int) -> int:
    return min(now - (claim.offered_at or now), _LONGEST_MS)


def claim_lag(tx: Transaction) -> int:
    """Only recent claims count. An executor that keeps its pace has the next one decided within its own lag."""
    is_recent = executors.c.claimed_at + executors.c.claim_lag > tx.now - OFFER_MS
    lag = tx.scalar(select(func.max(executors.c.claim_lag)).where(is_recent, executors.c.claim_lag > _USUAL_MS))
    return lag or 0
