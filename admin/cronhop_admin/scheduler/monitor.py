"""Evicts silent executors.

The engine sends a tick through the app's heartbeat queue, and the monitor evicts when it comes out. Every heartbeat
sent before it has been read by then. A gap in the ticks means that heartbeats could not get through either, so silence
is counted afresh from there.
"""

import logging

from sqlalchemy import select

from cronhop_admin.scheduler.holdings import settle_estate
from cronhop_admin.store.records import PRESENT, App, lock_executors, save_executors
from cronhop_admin.store.tables import apps, executors
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.messages import Tick

log = logging.getLogger("cronhop")


def record_ticks(tx: Transaction, app: App, ticks: list[Tick]) -> None:
    now, settings = tx.now, tx.settings
    series = select(apps.c.ticked_at, apps.c.listening_since).where(apps.c.id == app.id).with_for_update()
    ticked_at, listening_since = tx.execute(series).one()
    for sent_at in sorted(min(tick.sent_at, now) for tick in ticks):
        # A tick that was held up says nothing about the time in which it was stuck.
        if ticked_at is None or max(sent_at - ticked_at, now - sent_at) > settings.monitor_interval * 3 // 2:
            listening_since = now
        ticked_at = max(sent_at, ticked_at or 0)
    tx.update(apps, ("ticked_at", "listening_since"), [(app.id, ticked_at, listening_since)])

    cutoff = ticked_at - settings.evict_after
    if listening_since > cutoff:
        return
    quiet = executors.c.app_id == app.id, executors.c.state.in_(PRESENT), executors.c.seen_at <= cutoff
    locked = lock_executors(tx, [(app.id, name) for name in tx.scalars(select(executors.c.id).where(*quiet))])
    silent = [executor for executor in locked.values() if executor.is_present and executor.seen_at <= cutoff]
    for executor in silent:
        log.warning(
            "executor %s of %s is evicted: silent for %d s", executor.id, app.name, (now - executor.seen_at) / 1000
        )
        executor.state, executor.changed_at, executor.doubted_at = "evicted", now, None
    save_executors(tx, silent)
    settle_estate(tx, app, {executor.id for executor in silent}, None, "its executor fell silent")
