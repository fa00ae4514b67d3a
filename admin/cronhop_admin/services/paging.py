"""One page of a list, and the way to the next."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

T = TypeVar("T")

Filter = Annotated[str, Meta(max_length=255)]


class PageQuery(Struct, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    cursor: Filter | None = None
    """The `next` of the page before."""


class Page(Struct, Generic[T]):
    items: list[T]
    next: str | None = None


def page_of(items: Sequence[T], query: PageQuery, cursor: Callable[[T], str]) -> Page[T]:
    """`items` were read with a limit one higher than the query's, which shows whether more follow."""
    shown = list(items[: query.limit])
    return Page(shown, cursor(shown[-1]) if len(items) > query.limit else None)
