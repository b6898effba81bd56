"""A thread of one's own, for calls that block."""

from collections.abc import Callable
from dataclasses import dataclass, field
from queue import SimpleQueue
from threading import Thread
from typing import Any, cast

import anyio


@dataclass(slots=True)
class _Call:
    function: Callable[[], Any]
    done: anyio.Event = field(default_factory=anyio.Event)
    result: Any = None
    error: Exception | None = None


class Worker:
    """Runs calls in order. One costs less than `anyio.to_thread.run_sync`, and never waits
    for a thread that other work is holding."""

    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._loop = anyio.lowlevel.current_token()
        Thread(target=self._serve, name=name, daemon=True).start()

    async def run[T](self, function: Callable[[], T]) -> T:
        """The function runs to its end even if the caller is cancelled."""
        self._calls.put(call := _Call(function))
        await call.done.wait()
        if call.error:
            raise call.error
        return cast(T, call.result)

    def stop(self) -> None:
        """End the thread after the calls made so far. Make no more."""
        self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            try:
                call.result = call.function()
            except Exception as error:
                call.error = error
            self._loop.try_run_sync_soon(call.done.set)
