"""Copies what a handler prints or logs into its run's log, and changes nothing about where the host sends it.

A context variable says which run is speaking, so asyncio tasks and `asyncio.to_thread` inherit it. Log records are seen
as they are made: a handler on the root logger would disable the host's `basicConfig` and its last-resort output.
"""

import copy
import logging
import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Protocol, TextIO

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
_FORMATTER = logging.Formatter(LOG_FORMAT)


class Sink(Protocol):
    def write(self, data: bytes, /) -> object: ...


current_log: ContextVar[Sink | None] = ContextVar("cronhop_log", default=None)


def write(text: str) -> None:
    if sink := current_log.get():
        sink.write(text.encode(errors="backslashreplace"))


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self.wrapped = stream

    def write(self, text: str) -> int:
        # What a logging handler writes here was already captured as a record.
        if current_log.get() and isinstance(text, str) and sys._getframe(1).f_globals is not vars(logging):
            write(text)
        return self.wrapped.write(text)

    def writelines(self, lines: list[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.wrapped, name)


class _RecordFactory:
    def __init__(self) -> None:
        self.wrapped = logging.getLogRecordFactory()

    def __call__(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = self.wrapped(*args, **kwargs)
        if current_log.get() and record.name != "cronhop":
            with suppress(Exception):  # the host's own handlers report a bad format string
                write(_FORMATTER.format(copy.copy(record)) + "\n")
        return record


_lock = threading.Lock()
_users = 0


def install() -> None:
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            logging.setLogRecordFactory(_RecordFactory())
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) is not None and not isinstance(stream, _Tee):
                setattr(sys, name, _Tee(stream))


def uninstall() -> None:
    """Put back what is still ours. What the host has wrapped since then stays, and does nothing outside a run."""
    global _users
    with _lock:
        _users -= 1
        if _users:
            return
        if isinstance(factory := logging.getLogRecordFactory(), _RecordFactory):
            logging.setLogRecordFactory(factory.wrapped)
        for name in ("stdout", "stderr"):
            if isinstance(stream := getattr(sys, name), _Tee):
                setattr(sys, name, stream.wrapped)
