"""The record of who changed what. An entry is written in the transaction of its change."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import select

from cronhop_admin.services.access import Actor
from cronhop_admin.services.paging import Filter, Page, PageQuery, numeric_cursor, page_of
from cronhop_admin.store.tables import audit
from cronhop_admin.store.transaction import Transaction
from cronhop_schemas.limits import clip
from cronhop_schemas.times import to_datetime

_VALUE_BYTES = 4096


class Change(msgspec.Struct):
    before: Any
    after: Any


Changes = dict[str, Change]


class Event(NamedTuple):
    action: str
    subject: str
    app: str | None
    changes: Changes


class AuditEntry(msgspec.Struct):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    changes: Changes


class AuditQuery(PageQuery):
    subject: Filter | None = None


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> Changes:
    return {
        key: Change(before.get(key), after.get(key)) for key in {**before, **after} if before.get(key) != after.get(key)
    }


def record(tx: Transaction, actor: Actor, action: str, subject: str, app: str | None = None, **after: object) -> None:
    record_all(tx, actor, [Event(action, subject, app, differences({}, after))])


def record_all(tx: Transaction, actor: Actor, events: Iterable[Event]) -> None:
    def short(value: object) -> object:
        return clip(value, _VALUE_BYTES) if isinstance(value, str) else value

    now, rows = tx.now, []
    for action, subject, app, changes in events:
        stored = {key: Change(short(change.before), short(change.after)) for key, change in changes.items()}
        rows.append((subject, now, actor.name, action, app, msgspec.json.encode(stored).decode()))
    tx.insert(audit, ("subject", "at", "actor", "action", "app", "changes"), rows)


def list_audit(tx: Transaction, actor: Actor, query: AuditQuery) -> Page[AuditEntry]:
    """Newest first. Only administrators see entries that belong to no app."""
    found = select(audit).order_by(audit.c.id.desc()).limit(query.limit + 1)
    if not actor.is_admin:
        found = found.where(tx.among(audit.c.app, list(actor.apps(tx).values())))
    if query.subject:
        found = found.where(audit.c.subject == query.subject)
    if query.cursor:
        found = found.where(audit.c.id < numeric_cursor(query)[0])
    entries = [
        AuditEntry(
            row.id,
            to_datetime(row.at),
            row.actor,
            row.action,
            row.subject,
            msgspec.json.decode(row.changes, type=Changes),
        )
        for row in tx.execute(found)
    ]
    return page_of(entries, query, lambda entry: str(entry.id))
