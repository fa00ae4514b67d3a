"""Messages as bytes: a msgpack map with the protocol version `v`, the message's `type`, and its fields."""

import itertools
from typing import Any

import msgpack
import msgspec

from cronhop_schemas import limits
from cronhop_schemas.messages import Message

VERSION = 1


class BadMessage(Exception):
    """Bytes that are not one of the expected messages."""


def encode(message: Message) -> bytes:
    body: bytes = msgpack.packb({"v": VERSION, **msgspec.to_builtins(message, builtin_types=(bytes,))})
    return body


def decode(body: bytes, expected: Any) -> Any:
    """Read a message of the type, or union of types, that `expected` names."""
    if len(body) > limits.MESSAGE_BYTES:
        raise BadMessage(f"{len(body):,} bytes is over the limit of {limits.MESSAGE_BYTES:,}")
    containers = itertools.count()

    def count(container: object) -> object:
        """One byte can stand for a list, which takes sixty in memory."""
        if next(containers) >= limits.MESSAGE_CONTAINERS:
            raise ValueError(f"it has over {limits.MESSAGE_CONTAINERS:,} lists and maps")
        return container

    try:
        raw = msgpack.unpackb(body, list_hook=count, object_hook=count, max_array_len=1_000_000, max_ext_len=0)
        if not isinstance(raw, dict) or "type" not in raw:
            raise ValueError("it has no type")
        if raw.get("v") != VERSION:
            raise ValueError(f"it is not protocol version {VERSION}")
        return msgspec.convert(raw, expected, builtin_types=(bytes,))
    except (ValueError, TypeError, msgpack.UnpackException, msgspec.MsgspecError) as error:
        raise BadMessage(ascii(str(error))[1:-1][:200] or type(error).__name__) from None
