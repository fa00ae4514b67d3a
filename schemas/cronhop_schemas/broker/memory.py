"""kombu's memory transport, changed to wake a consumer when its message arrives instead of polling for it."""

import threading
from queue import Empty
from typing import Any

from kombu.transport import memory

_arrival = threading.Condition()


class Channel(memory.Channel):  # type: ignore[misc]
    def _put(self, queue: str, message: Any, **options: Any) -> None:
        with _arrival:
            super()._put(queue, message, **options)
            _arrival.notify_all()


class Transport(memory.Transport):  # type: ignore[misc]
    Channel = Channel

    def drain_events(self, connection: Any, timeout: float | None = None) -> None:
        with _arrival:
            if not _arrival.wait_for(self._deliver_one, timeout):
                raise TimeoutError

    def _deliver_one(self) -> bool:
        try:
            self.cycle.get(self._deliver)
        except Empty:
            return False
        return True
