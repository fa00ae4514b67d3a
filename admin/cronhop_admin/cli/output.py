"""Tables for people and JSON for programs."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
Item = dict[str, Any]
Columns = Mapping[str, str | Callable[[Item], object]]
"""Headings, each with the key or the function that gives its cell."""

_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_CELL_WIDTH = 70

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def list_options(default_limit: int | None = None) -> Callable[[F], F]:
    limit = click.option(
        "--limit",
        type=click.IntRange(min=1),
        default=default_limit,
        help=f"Print at most this many (default: {default_limit or 'all'}).",
    )
    return lambda command: json_option(limit(command))


def printable(text: str) -> str:
    """Show control characters instead of letting them drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def echo_json(value: object) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False)
    click.echo(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def echo_item(item: Item, as_json: bool, message: str) -> None:
    if as_json:
        echo_json(item)
    else:
        click.echo(printable(message))


def echo_fields(item: Item, as_json: bool) -> None:
    width = max(map(len, item)) + 2
    lines = [
        key.ljust(width) + str(value).replace("\n", "\n" + " " * width)
        for key, value in item.items()
        if value is not None
    ]
    echo_item(item, as_json, "\n".join(lines))


def echo_list(items: Iterable[Item], as_json: bool, columns: Columns, empty: str) -> None:
    items = list(items)
    if as_json:
        echo_json(items)
    elif not items:
        click.echo(empty, err=True)
    else:
        from tabulate import tabulate

        rows = [[_cell(item[key] if isinstance(key, str) else key(item)) for key in columns.values()] for item in items]
        click.echo(tabulate(rows, list(columns), tablefmt="plain", disable_numparse=True))


def when(key: str) -> Callable[[Item], object]:
    """A column that shows an instant to the second."""
    return lambda item: item[key] and f"{item[key][:10]} {item[key][11:19]}Z"


def _cell(value: object) -> str:
    # The last line of a traceback is the one that matters.
    text = "-" if value in (None, "") else printable(str(value).rstrip().rpartition("\n")[2].replace("\t", " "))
    return text if len(text) <= _CELL_WIDTH else f"{text[: _CELL_WIDTH - 1]}…"
