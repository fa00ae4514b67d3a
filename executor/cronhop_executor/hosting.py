"""Puts together the agent of an executor whose handlers run in this process."""

import time
from collections import Counter
from collections.abc import Mapping
from contextvars import Context
from functools import partial

from cronhop_executor.agent import Agent
from cronhop_executor.calling import Answer, Handler, HandlerCaller
from cronhop_executor.capture import current_log
from cronhop_executor.logs import LogStore, RunLog
from cronhop_executor.options import Options
from cronhop_executor.reports import Reporter
from cronhop_executor.session import Session
from cronhop_executor.slots import Ending, Slots, Task
from cronhop_executor.spool import Spool
from cronhop_schemas import limits, names
from cronhop_schemas.errors import Invalid
from cronhop_schemas.messages import Result
from cronhop_schemas.settings import private_folder


def start_session(app: str, handlers: Mapping[str, Handler], caller: HandlerCaller, options: Options) -> Session:
    identity, home = names.new_process_id(), options.home("executors", app)
    spools, logs = private_folder(home / "spool"), options.log_store(home)
    try:
        spool = Spool.create(spools, identity)
    except OSError as error:
        raise Invalid(f"cannot write to {spools}: {error.strerror}") from None
    slots = HandlerSlots(options.slots, handlers, caller, logs, identity)
    session = Session(options.broker, app, Agent(identity, handlers, slots, Reporter(identity, spool), logs))
    try:
        session.connect()
    except BaseException:
        spool.close(finished=True)
        raise
    for orphan in Spool.orphans(spools):
        session.agent.reporter.adopt(orphan, time.monotonic())
    session.start()
    return session


class HandlerSlots(Slots):
    """An `async def` takes up a slot, but no thread."""

    def __init__(
        self, size: int, handlers: Mapping[str, Handler], caller: HandlerCaller, logs: LogStore, owner: str
    ) -> None:
        super().__init__(size, self._call)
        self._handlers, self._caller, self._logs, self._owner = handlers, caller, logs, owner

    def _threads_needed(self) -> int:
        handlers = Counter(task.order.handler for task in list(self._unended))
        return sum(count for name, count in handlers.items() if not self._handlers[name].is_async)

    def _see_through(self, task: Task) -> None:
        if self._handlers[task.order.handler].is_async:
            self._caller.loop.launch(self._await(task), Context())
        else:
            super()._see_through(task)

    def _call(self, task: Task) -> Ending:
        log = self._open_log(task)
        answer = self._caller.call(self._handlers[task.order.handler], task.run, task.interrupter)
        return partial(_result, task, answer, time.monotonic(), log)

    async def _await(self, task: Task) -> None:
        log = self._open_log(task)
        answer = await self._caller.call_async(self._handlers[task.order.handler], task.run)
        self._end(task, partial(_result, task, answer, time.monotonic(), log))

    def _open_log(self, task: Task) -> RunLog:
        current_log.set(log := RunLog(self._logs, task.order.run, self._owner))
        return log


def _result(task: Task, answer: Answer, ended: float, log: RunLog) -> Result:
    succeeded, text = answer
    if task.why == "shutdown":
        text = limits.clip(f"{text or ''}\nthe executor stopped before the run ended".lstrip(), limits.RESULT_BYTES)
    return task.result("succeeded" if succeeded else "failed", ended, text, log.close())
