"""Delivers notices. Each channel has its own thread and its own backlog, so a slow one delays no other."""

import logging
import threading

from sqlalchemy import delete, exists, func, select

from cronhop_admin.alerting import sending
from cronhop_admin.store.database import Database
from cronhop_admin.store.tables import channels, notices
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.errors import CronhopError
from cronhop_schemas.times import MINUTE, SECOND

log = logging.getLogger("cronhop")

_LEASE_MS = (sending.TIMEOUT_SECONDS + 30) * SECOND
_SUMMARY_LINES = 20

Delivery = tuple[int, str, int, sending.Note]
"""The channel's id and URL, the last notice that is covered, and what to send."""


class Postman:
    def __init__(self, database: Database) -> None:
        self._database = database

    def send_due(self) -> float:
        for delivery in self._database.transact(take_deliveries):
            threading.Thread(target=self._send, args=delivery, name="cronhop alert", daemon=True).start()
        return 5

    def _send(self, channel_id: int, url: str, last: int, note: sending.Note) -> None:
        problem = sending.send(url, note)
        try:
            self._database.transact(lambda tx: record_delivery(tx, channel_id, last, problem))
        except CronhopError as error:
            log.warning("an alert may be sent again: %s", error)


def take_deliveries(tx: Transaction) -> list[Delivery]:
    """Lease each free channel that has notices, so that one admin sends them."""
    now, deliveries = tx.now, []
    ready = select(channels.c.id, channels.c.url).where(exists().where(notices.c.channel_id == channels.c.id))
    for channel_id, url in tx.execute(ready.where(channels.c.busy_until <= now).order_by(channels.c.id)).all():
        lease = channels.update().where(channels.c.id == channel_id, channels.c.busy_until <= now)
        if tx.execute(lease.values(busy_until=now + _LEASE_MS)).rowcount:
            # Notices are made under one lock, so none can still appear below the newest.
            mine = notices.c.channel_id == channel_id
            newest = tx.execute(select(notices).where(mine).order_by(notices.c.id.desc()).limit(_SUMMARY_LINES)).all()
            if not newest:
                tx.update(channels, ("busy_until",), [(channel_id, 0)])
                continue
            total = tx.scalar(select(func.count()).where(mine, notices.c.id <= newest[0].id)) or 0
            note = sending.Note(newest[0].title, newest[0].body, newest[0].is_good)
            if total > 1:
                lines = [f"{each.title}: {each.body.splitlines()[0]}" for each in reversed(newest)]
                earlier = [f"({total - len(lines):,} earlier ones are left out)"] if total > len(lines) else []
                note = sending.Note(
                    f"{total:,} alerts", "\n".join(earlier + lines), all(each.is_good for each in newest)
                )
            deliveries.append((channel_id, url, newest[0].id, note))
    return deliveries


def record_delivery(tx: Transaction, channel_id: int, last: int, problem: str | None) -> None:
    channel = tx.execute(select(channels).where(channels.c.id == channel_id).with_for_update()).first()
    if channel is None:
        return
    if problem:
        log.warning("the alert channel %s failed: %s", channel.name, problem)
        failures, busy_until = (
            channel.failures + 1,
            tx.now + min(5 * SECOND * 2 ** min(channel.failures, 10), 5 * MINUTE),
        )
    else:
        tx.execute(delete(notices).where(notices.c.channel_id == channel_id, notices.c.id <= last))
        failures, busy_until = 0, 0
        tx.wake("channels")
    tx.update(channels, ("failures", "busy_until", "problem"), [(channel_id, failures, busy_until, problem)])
