"""The threads that perform runs. Everything else here is called from the agent's thread."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import Context
from queue import SimpleQueue
from typing import Literal

from cronhop_executor.calling import Interrupter
from cronhop_executor.run import GRACE_SECONDS, Run
from cronhop_executor.timetable import Timetable
from cronhop_schemas.messages import Order, Outcome, Result, StopReason

SLOT_WITHIN = 0.3
"""A granted run that finds every slot taken for this long after its time is handed back."""
START_WITHIN = 3.0
"""So is one that has not started by this, for whatever reason: the process may have been frozen."""

Why = StopReason | Literal["shutdown"]
OUTCOMES: dict[Why, Outcome] = {"killed": "killed", "replaced": "killed", "timeout": "timed_out", "shutdown": "failed"}


class Task:
    """A granted run. Its times are on the monotonic clock."""

    __slots__ = ("began", "cost", "epoch", "interrupter", "order", "run", "start_at", "stopped_at", "why")

    def __init__(self, order: Order, epoch: float, now: float, cost: float = 1) -> None:
        self.order, self.cost, self.run = order, cost, Run(order)
        self.epoch = epoch
        """Added to the monotonic clock, this gives the database's time or a little less."""
        self.start_at = max(now, order.due_at / 1000 - epoch)
        self.began: float | None = None
        self.why: Why | None = None
        self.stopped_at = 0.0
        self.interrupter = Interrupter()

    def instant(self, monotonic: float) -> int:
        return round((monotonic + self.epoch) * 1000)

    def result(self, outcome: Outcome, ended: float, text: str | None = None, log_tail: str | None = None) -> Result:
        """A run that was told to stop ends as that, whatever its handler says, unless nobody knows that it ended."""
        outcome = OUTCOMES[self.why] if self.why and outcome != "lost" else outcome
        started_at = None if self.began is None else self.instant(self.began)
        return Result(self.order.run, outcome, started_at, self.instant(ended), text, log_tail)


Ending = Result | Callable[[], Result] | None
"""None says that the task is sure not to have started, and hands it back. A function is called on the agent's thread,
along with many others. That costs a fraction of what it does on a thread that has just woken, with cold caches."""

Perform = Callable[[Task], Ending]
"""Sees a task through to its end."""


class Slots:
    def __init__(self, size: int, perform: Perform) -> None:
        self.size = size
        self.finished: deque[tuple[Task, Ending]] = deque()
        self.on_finish: Callable[[], None] = lambda: None
        self.running: dict[int, Task] = {}
        self.supervise_at = math.inf
        """Nothing needs supervising before this."""
        self._perform = perform
        self._unended: set[Task] = set()
        # Whoever pops a task from here owns it, which needs no lock: a thread to run it, or the agent to take it back.
        self._unstarted: dict[Task, bool] = {}
        self._timetable: Timetable[Task] = Timetable()
        self._threads = 0
        self._vacancies: SimpleQueue[None] = SimpleQueue()
        for _ in range(size):
            self._vacancies.put(None)

    def submit(self, tasks: list[Task]) -> None:
        self._unstarted.update(dict.fromkeys(tasks, True))
        self._unended.update(tasks)
        self.supervise_at = min(self.supervise_at, self._first_concern(list(self._unstarted)))
        self._start(tasks)

    def _start(self, tasks: list[Task]) -> None:
        self._timetable.add((task.start_at, task) for task in tasks)
        wanted = min(self.size, self._threads_needed() + 1) if tasks and self._threads < self.size else 0
        while self._threads < wanted:
            try:
                threading.Thread(target=self._work, name=f"cronhop slot {self._threads}", daemon=True).start()
            except RuntimeError:  # out of threads, or the interpreter is exiting; what cannot start is handed back
                break
            self._threads += 1

    def _threads_needed(self) -> int:
        return len(self._unended)

    def resume(self, task: Task) -> None:
        """Follow a task that an earlier process began. It waits for no vacancy."""

        def follow() -> None:
            self._report(task, self._perform(task))

        self._unended.add(task)
        self.running[task.order.run], self.supervise_at = task, 0
        threading.Thread(target=follow, name="cronhop resumed slot", daemon=True).start()

    def stop(self, task: Task, why: Why, now: float) -> None:
        if task.why is None and task in self._unended:
            task.why, task.stopped_at, self.supervise_at = why, now, now
            task.run.cancel()
            if why != "shutdown" and self._take_back(task):
                self.finished.append((task, task.result(OUTCOMES[why], now)))

    def take_finished(self) -> Iterator[tuple[Task, Result | None]]:
        while self.finished:
            task, ending = self.finished.popleft()
            yield task, ending() if callable(ending) else ending

    def supervise(self, now: float) -> list[Task]:
        """Enforce timeouts and stops, and return the tasks that were taken back because they could not start."""
        if now < self.supervise_at:
            return []
        for task in list(self.running.values()):
            if task.order.timeout and task.began and now - task.began >= task.order.timeout / 1000:
                self.stop(task, "timeout", now)
            if task.why and now - task.stopped_at >= GRACE_SECONDS:
                task.interrupter.interrupt()
        patience = SLOT_WITHIN if len(self.running) >= self.size else START_WITHIN
        stale = [task for task in list(self._unstarted) if now - task.start_at > patience and self._take_back(task)]
        self.supervise_at = self._first_concern(list(self._unended))
        return stale

    def _first_concern(self, tasks: list[Task]) -> float:
        """The first moment at which one of them can have gone stale, timed out or need interrupting."""
        patience = SLOT_WITHIN if len(self._unended) > self.size else START_WITHIN
        stale = (task.start_at + patience for task in tasks if not task.began)
        stops = (task.stopped_at for task in tasks if task.why)
        timeouts = ((task.began or task.start_at) + task.order.timeout / 1000 for task in tasks if task.order.timeout)
        return min([*stale, *stops, *timeouts], default=math.inf)

    def _take_back(self, task: Task) -> bool:
        if is_taken := self._unstarted.pop(task, False):
            self._unended.discard(task)
        return is_taken

    def close(self) -> None:
        self._unstarted.clear()
        self._timetable.close()

    def _work(self) -> None:
        while task := self._timetable.take():
            self._vacancies.get()
            if self._begin(task, time.monotonic()):
                self._see_through(task)
            else:
                self._vacancies.put(None)

    def _begin(self, task: Task, now: float) -> bool:
        if now - task.start_at > START_WITHIN or task.why or not self._unstarted.pop(task, False):
            return False
        task.began, self.running[task.order.run] = now, task
        return True

    def _see_through(self, task: Task) -> None:
        self._end(task, Context().run(self._perform, task))

    def _end(self, task: Task, ending: Ending) -> None:
        self._report(task, ending)
        self._vacancies.put(None)

    def _report(self, task: Task, ending: Ending) -> None:
        del self.running[task.order.run]
        self._unended.discard(task)
        self.finished.append((task, ending))
        self.on_finish()
