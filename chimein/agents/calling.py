"""Running a user's function, sync or async, so that its faults stay its own."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from threading import Semaphore
from typing import Any
from weakref import WeakValueDictionary

import anyio

from chimein.agents.delegate import Answer, Delegate, Job, unwrapped
from chimein.agents.keywords import PLAIN_QUESTION
from chimein.errors import DelegateError
from chimein.log import log

MAX_THREADS = 256

# Keyed by name and code, because each room may wrap one function in a closure or a partial of its own.
_free_threads: WeakValueDictionary[tuple[str, object], Semaphore] = WeakValueDictionary()


async def ask(delegate: Delegate, question: str, job: Job) -> Answer:
    extras = {"job": job} if delegate.takes_job else {}
    answer = await call(delegate.name, partial(delegate.function, question, **extras))
    if answer is None:  # From an action, that is success. From a look-up, it is a miss.
        return Answer(
            "Nothing was found." if PLAIN_QUESTION.match(question) and not delegate.side_effects else "Done."
        )
    return answer if isinstance(answer, Answer) else Answer(str(answer))


async def call(name: str, bound: Callable[[], Any]) -> object:
    """Run the delegate or tool `name`, whose arguments are bound already."""
    try:
        result = bound() if inspect.iscoroutinefunction(bound) else await _in_thread(name, bound)
        return await result if inspect.isawaitable(result) else result
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # Nobody cancelled us. Let out, it would cancel every room in the runtime.
        raise RuntimeError("it awaited a task that had been cancelled") from None


async def _in_thread(name: str, bound: Callable[[], Any]) -> object:
    """A thread cannot be stopped. If the caller is cancelled it runs on, and counts until it returns."""
    plain = unwrapped(bound)
    free = _free_threads.setdefault((name, getattr(plain, "__code__", type(plain))), Semaphore(MAX_THREADS))

    def run() -> object:
        if not free.acquire(blocking=False):
            log.warning("too_many_threads", function=name, limit=MAX_THREADS)
            raise DelegateError(f"{name} has {MAX_THREADS} calls that have not returned. Ask again later.")
        try:
            return bound()
        finally:
            free.release()

    # The shared limiter would let forty slow calls stall all other work in threads.
    return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
