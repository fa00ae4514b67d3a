"""One event loop for all `async def` handlers and hooks, so that they can share clients and pools."""

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from contextvars import Context, copy_context

from cronhop_executor.run import Run


class EventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing = False
        self._launched: deque[tuple[Coroutine[None, None, None], Context]] = deque()
        self._is_called = False
        self._tasks: set[asyncio.Task[None]] = set()
        threading.Thread(target=self._serve, name="cronhop asyncio", daemon=True).start()

    def _serve(self) -> None:
        while not self._closing:
            # asyncio lets these two out of any task, and would leave the loop stopped.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        self._loop.close()

    def launch(self, coroutine: Coroutine[None, None, None], context: Context) -> None:
        """From any thread. Those that come together wake the loop once."""
        self._launched.append((coroutine, context))
        if not self._is_called:
            self._is_called = True
            self._loop.call_soon_threadsafe(self._make_tasks)

    def _make_tasks(self) -> None:
        self._is_called = False
        while self._launched:
            coroutine, context = self._launched.popleft()
            self._tasks.add(self._loop.create_task(self._keep(coroutine), context=context))

    async def _keep(self, coroutine: Coroutine[None, None, None]) -> None:
        """The loop does not keep a task alive. A callback at its end would take another turn of the loop."""
        try:
            await coroutine
        finally:
            self._tasks.discard(asyncio.current_task(self._loop))

    async def cancellably(self, awaitable: Awaitable[object], run: Run | None) -> object:
        task = asyncio.current_task()
        assert task
        with run.on_cancel(lambda: self._loop.call_soon_threadsafe(task.cancel)) if run else nullcontext():
            return await awaitable

    def wait_for(self, awaitable: Awaitable[object], run: Run | None = None) -> object:
        """Block until it has really ended, which after a cancellation includes its cleanup."""
        outcome: Future[object] = Future()

        async def follow() -> None:
            try:
                outcome.set_result(await self.cancellably(awaitable, run))
            except BaseException as error:
                outcome.set_exception(error)

        self.launch(follow(), copy_context())
        return outcome.result()

    def close(self) -> None:
        self._closing = True
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._loop.stop)
