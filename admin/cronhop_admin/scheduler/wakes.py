"""Carries wake-ups from the web server to the schedulers. A lost one costs a second at most."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from cronhop_admin.store.transaction import Transaction
from cronhop_schemas import names, wire
from cronhop_schemas.broker import POLL_SECONDS, Broker, Letter, Listener, Publisher, Subscriber
from cronhop_schemas.errors import CronhopError
from cronhop_schemas.loops import Loop
from cronhop_schemas.messages import Wake


class WakeSender:
    """Publishes from a thread of its own, so that no request waits for the broker."""

    def __init__(self, publisher: Publisher) -> None:
        self.loop = Loop("wake-ups", self._send)
        self._publisher = publisher
        self._lock = threading.Lock()
        self._duties: set[str] = set()

    def after_commit(self, tx: Transaction) -> None:
        if tx.to_wake:
            with self._lock:
                self._duties |= tx.to_wake
            self.loop.wake()

    def _send(self) -> float:
        with self._lock:
            duties, self._duties = sorted(self._duties), set()
        if duties:
            with suppress(CronhopError):  # the scheduler reports on the broker
                self._publisher.publish([Letter(names.ADMIN_EXCHANGE, names.WAKE_KEY, Wake(duties), expires=1)])
        return 3600


class WakeListener(Listener):
    def __init__(self, broker: Broker, admin_id: str, wake: Callable[[Iterable[str]], None]) -> None:
        super().__init__("wake-ups", broker)
        self._admin_id = admin_id
        self._wake = wake

    def subscribe(self, subscriber: Subscriber, connection: int) -> None:
        queue = names.admin_queue(self._admin_id, "wake", connection)
        subscriber.declare_exchange(names.ADMIN_EXCHANGE)
        subscriber.consume_private(queue)
        subscriber.bind(queue, names.ADMIN_EXCHANGE, names.WAKE_KEY)

    def listen(self, subscriber: Subscriber) -> None:
        for delivery in subscriber.receive(POLL_SECONDS):
            with suppress(wire.BadMessage):
                self._wake(wire.decode(delivery.body, Wake).duties)
