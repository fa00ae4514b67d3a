"""Long lists as single parameters for PyMySQL, which would escape each of a thousand numbers in Python. A statement
also keeps one shape whatever their length, so SQLAlchemy compiles it once."""

from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Column

_ROWS_PER_RANGE = 10


class InList(tuple[int | str, ...]):
    """The values of an IN."""


class Arguments(InList):
    """The same for a function, without the brackets."""


class AmongIds:
    """A whole condition. Ids that follow one another become ranges, each of which costs the server one lookup."""

    def __init__(self, column: Column[Any], ids: Collection[int]) -> None:
        self.column, self.ids = f"{column.table.name}.`{column.name}`", set(ids)


class Document(NamedTuple):
    """JSON, of which only backslashes and single quotes need escaping. PyMySQL would look up every character."""

    text: str


def _write_document(document: Document, _encoders: object) -> str:
    return "'" + document.text.replace("\\", "\\\\").replace("'", "''") + "'"


def install(connection: Any) -> None:
    def write_list(values: Collection[int | str], _encoders: object = None) -> str:
        text = msgspec.json.encode(tuple(values)).decode()
        # A JSON string without escapes is a MySQL string too.
        return str(connection.escape(tuple(values))) if "\\" in text else f"({text[1:-1]})"

    def write_ids(among: AmongIds, _encoders: object) -> str:
        column, ids = among.column, among.ids
        firsts = sorted(each for each in ids if each - 1 not in ids)
        if len(firsts) * _ROWS_PER_RANGE > len(ids):
            return f"{column} IN {write_list(sorted(ids))}"
        ranges = zip(firsts, sorted(each for each in ids if each + 1 not in ids), strict=True)
        return f"({' OR '.join(f'{column} BETWEEN {first:d} AND {last:d}' for first, last in ranges)})"

    connection.encoders[InList] = write_list
    connection.encoders[Arguments] = lambda values, _encoders: write_list(values)[1:-1]
    connection.encoders[AmongIds] = write_ids
    connection.encoders[Document] = _write_document
