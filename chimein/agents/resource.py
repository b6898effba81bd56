"""Something costly that jobs use, such as a server's process or a second model."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import anyio

from chimein.errors import first_cause
from chimein.log import log

type Opener[T] = Callable[[Callable[[], None]], AbstractAsyncContextManager[T]]
"""Opens the thing. It is given a function to call if the thing breaks, so that the next job opens another."""


class Resource[T]:
    """Opened by the first `use`, and closed when the last `use` or `kept` block ends."""

    def __init__(self, opener: Opener[T]) -> None:
        self._opener = opener
        self._blocks = 0
        self._holder: _Holder[T] | None = None
        self._changing = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        self._blocks += 1
        try:
            yield
        finally:
            self._blocks -= 1
            if not self._blocks:
                with anyio.CancelScope(shield=True):
                    async with self._changing:
                        await self._close()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[T]:
        async with self.kept():
            async with self._changing:
                if self._holder is None or self._holder.ended:
                    await self._close()
                    self._holder = _Holder(self._opener)
                value = await self._holder.value()
            yield value

    async def _close(self) -> None:
        if self._holder:
            await self._holder.aclose()
            self._holder = None


class _Holder[T]:
    """The task that holds the thing open.

    Blocks end in any order, so no block's task group can own it. The last block to end waits for it.
    """

    def __init__(self, opener: Opener[T]) -> None:
        self._scope = anyio.CancelScope()
        self._value: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._hold(opener))

    @property
    def ended(self) -> bool:
        return self._scope.cancel_called or self._task.done()

    async def value(self) -> T:
        try:
            return await self._value
        except BaseException:
            self._scope.cancel()  # An opening that hangs must not hold up the next job too.
            raise

    async def aclose(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._task])

    async def _hold(self, opener: Opener[T]) -> None:
        try:
            with self._scope:
                async with opener(self._scope.cancel) as value:
                    if not self._value.cancelled():
                        self._value.set_result(value)
                    await anyio.sleep_forever()
        except Exception as error:
            if self._value.done():
                log.warning("resource_lost", error=type(first_cause(error)).__name__)
            else:
                self._value.set_exception(error)
