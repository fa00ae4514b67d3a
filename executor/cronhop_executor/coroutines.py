"""One event loop for all `async def` handlers and hooks, so that they can share clients and pools."""

import asyncio
import threading
from collections.abc import Awaitable
from concurrent.futures import Future
from contextlib import nullcontext, suppress

from cronhop_executor.run import Run


class EventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing = False
        self._tasks: set[asyncio.Task[None]] = set()
        threading.Thread(target=self._serve, name="cronhop asyncio", daemon=True).start()

    def _serve(self) -> None:
        while not self._closing:
            # asyncio lets these two out of any task, and would leave the loop stopped.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        self._loop.close()

    def wait_for(self, awaitable: Awaitable[object], run: Run | None = None) -> object:
        """Block until it has really ended, which after a cancellation includes its cleanup."""
        outcome: Future[object] = Future()

        async def follow() -> None:
            task = asyncio.current_task()
            assert task
            try:
                with run.on_cancel(lambda: self._loop.call_soon_threadsafe(task.cancel)) if run else nullcontext():
                    value = await awaitable
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(value)

        def begin() -> None:
            task = self._loop.create_task(follow())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(begin)
        return outcome.result()

    def close(self) -> None:
        self._closing = True
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._loop.stop)
