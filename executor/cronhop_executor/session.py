"""An executor from `start` to `stop`: its identity, its spool and its threads."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256

from cronhop_executor.agent import Agent
from cronhop_executor.calling import Caller, Handler
from cronhop_executor.link import Receiver, Sender
from cronhop_executor.logs import LogStore
from cronhop_executor.options import Options
from cronhop_executor.reports import Reporter
from cronhop_executor.run import GRACE_SECONDS
from cronhop_executor.slots import Slots
from cronhop_executor.spool import Spool
from cronhop_schemas import names
from cronhop_schemas.errors import Invalid, Unavailable
from cronhop_schemas.loops import Loop
from cronhop_schemas.messages import ToExecutor
from cronhop_schemas.settings import private_folder

log = logging.getLogger("cronhop")

_ANSWER_SECONDS = 2.0
"""How long a stopping executor waits for each answer from an admin."""


class Session:
    """Only the pump's thread touches the agent. The other threads hand it work through `_events`."""

    def __init__(self, app: str, handlers: Mapping[str, Handler], caller: Caller, options: Options) -> None:
        self.id = names.new_process_id()
        self._app = app
        self._events: deque[Callable[[], None]] = deque()
        self._pumped = threading.Condition()
        self._receiver = Receiver(options.broker, app, self.id, self._on_message)
        self._receiver.on_connect = lambda: self._post(self._agent.connected)
        self._sender = Sender(options.broker, app)
        self._pump = Loop("agent", self._step)

        home = options.state_dir / "executors" / f"{app}-{sha256(options.broker.identity.encode()).hexdigest()[:8]}"
        self._spools = private_folder(home / "spool")
        try:
            spool = Spool.create(self._spools, self.id)
        except OSError as error:
            raise Invalid(f"cannot write to {self._spools}: {error.strerror}") from None
        self._spool = spool
        self._logs = LogStore(private_folder(home / "logs"), options.log_bytes, options.log_seconds)
        self._janitor = Loop("log expiry", self._expire_logs)
        self._slots = Slots(options.slots, handlers, caller, self._logs, self.id)
        self._slots.on_finish = self._pump.wake
        self._agent = Agent(self.id, handlers, self._slots, Reporter(self.id, spool), self._logs)

    def start(self) -> None:
        """Wrong credentials are an error here. A broker that is away is retried in the background."""
        try:
            with suppress(Unavailable):
                self._receiver.connect()
        except BaseException:
            self._spool.close(finished=True)
            raise
        for orphan in Spool.orphans(self._spools):
            self._agent.reporter.adopt(orphan, time.monotonic())
        for loop in (self._pump, self._receiver.loop, self._sender.loop, self._janitor):
            loop.start()

    def announce(self) -> None:
        self._post(self._agent.announce)

    def wait_until_online(self, timeout: float | None) -> bool:
        with self._pumped:
            return self._pumped.wait_for(lambda: self._agent.is_welcome, timeout)

    def stop(self, timeout: float) -> None:
        agent = self._agent
        self._do(agent.drain, lambda: not agent.claimer.is_waiting, min(timeout, self._patience()))
        if agent.tasks:
            log.info("waiting up to %g s for %d runs to end", timeout, len(agent.tasks))
        self._do(lambda: None, lambda: not agent.tasks, timeout)
        self._do(lambda: agent.cancel_all(time.monotonic()), lambda: not agent.tasks, 2 * GRACE_SECONDS)
        self._do(lambda: None, lambda: agent.reporter.is_idle, self._patience())
        if agent.tasks:
            log.warning("%d runs did not stop, and will be recorded as lost", len(agent.tasks))
        self._do(lambda: agent.leave(time.monotonic()), lambda: agent.reporter.is_idle, self._patience())
        Loop.stop_all([self._pump, self._receiver.loop, self._sender.loop, self._janitor], timeout=1)
        self._slots.close()
        agent.poll(time.monotonic())
        if held := agent.reporter.held():
            log.warning("%d results are not acknowledged; the next executor to start here sends them", len(held))
        agent.reporter.close(time.monotonic())

    def _patience(self) -> float:
        return _ANSWER_SECONDS if self._receiver.is_connected and self._agent.is_welcome else 0.2

    def _do(self, action: Callable[[], None], is_done: Callable[[], bool], timeout: float) -> None:
        done = threading.Event()
        self._post(action)
        self._post(done.set)
        done.wait(5)
        with self._pumped:
            self._pumped.wait_for(is_done, timeout)

    def _post(self, event: Callable[[], None]) -> None:
        self._events.append(event)
        self._pump.wake()

    def _on_message(self, message: ToExecutor, received_at: float) -> None:
        self._post(lambda: self._agent.receive(message, received_at))

    def _step(self) -> float:
        agent = self._agent
        with self._pumped:
            was_welcome, agent.bad_messages = agent.is_welcome, self._receiver.bad_messages
            while self._events:
                self._events.popleft()()
            if agent.is_welcome and not was_welcome:
                log.info("executor %s of %s is online", self.id, self._app)
            outgoing = agent.poll(time.monotonic())
            # Without a queue no answer could come. Results go all the same, since the broker keeps them.
            self._sender.send([each for each in outgoing if self._receiver.is_connected or each[0] == "results"])
            self._pumped.notify_all()
        return agent.seconds_until_due(time.monotonic())

    def _expire_logs(self) -> float:
        self._logs.expire()
        return 3600
