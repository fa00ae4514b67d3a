"""Finds text in jobs. No index of the database serves a search for part of a word, and reading every definition takes
twenty times as long as looking through a copy. So each process keeps one, until the app's stamp in the census changes.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import compress, count, islice, repeat
from operator import contains
from typing import NamedTuple

import msgspec
from sqlalchemy import func, select

from cronhop_admin.services.family import of_app
from cronhop_admin.store.records import read_census
from cronhop_admin.store.tables import jobs
from cronhop_admin.store.transaction import Transaction

_KEPT_CHARACTERS = 1000
"""A longer definition is read for each search."""
_LONG_AT_ONCE = 200


class _Copy(NamedTuple):
    """An app's jobs, in the order of their names."""

    stamp: int
    names: tuple[str, ...]
    ids: tuple[int, ...]
    paused: tuple[bool, ...]
    texts: list[str]
    long: dict[int, int]
    """By id, the places of the jobs whose texts are cut short."""


_copies: dict[int, _Copy] = {}


def search(tx: Transaction, apps: Mapping[int, str], words: str, after: str = "") -> Iterator[tuple[int, bool]]:
    """The id of each job whose name or definition has the words, and whether it is paused, in the order of names."""
    census, wanted = read_census(tx), msgspec.json.encode(words.strip().lower()).decode()[1:-1]
    for app_id, app in sorted(apps.items(), key=lambda each: f"{each[1]}/"):
        copy = _copies.get(app_id)
        if not copy or copy.stamp != census[app_id, "stamp"]:
            copy = _copies[app_id] = _read_copy(tx, app, census[app_id, "stamp"])
        first = bisect_right(copy.names, after)
        places = compress(count(first), map(contains, islice(copy.texts, first, None), repeat(wanted)))
        long = (place for place in _search_long(tx, copy, wanted) if place >= first)
        for place in sorted({*places, *long}):
            yield copy.ids[place], copy.paused[place]


def _read_copy(tx: Transaction, app: str, stamp: int) -> _Copy:
    start = func.substr(jobs.c.definition, 1, _KEPT_CHARACTERS)
    listed = select(func.json_array(jobs.c.name, jobs.c.id, jobs.c.paused, start))
    rows = sorted(tx.fetch(tuple[str, int, bool, str], listed.where(of_app(app), ~jobs.c.deleted)))
    names, ids, paused, definitions = zip(*rows, strict=True) if rows else ((), (), (), ())
    texts = [f"{name}\n{definition}".lower() for name, definition in zip(names, definitions, strict=True)]
    long = {ids[place]: place for place, text in enumerate(definitions) if len(text) == _KEPT_CHARACTERS}
    return _Copy(stamp, names, ids, paused, texts, long)


def _search_long(tx: Transaction, copy: _Copy, wanted: str) -> Iterator[int]:
    ids = iter(copy.long)
    while batch := list(islice(ids, _LONG_AT_ONCE)):
        definitions = tx.pairs(select(jobs.c.id, jobs.c.definition).where(tx.among(jobs.c.id, batch)))
        yield from (copy.long[job_id] for job_id, text in definitions.items() if wanted in text.lower())
