"""Something costly that jobs use, such as a server's process or a second model."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus

from chimein.errors import first_cause
from chimein.log import log

T = TypeVar("T")
Opener = Callable[[Callable[[], None]], AbstractAsyncContextManager[T]]
"""Opens the thing. It is given a function to call if the thing breaks, so that the next job opens another."""


@dataclass(slots=True)
class _Opened(Generic[T]):
    value: T
    ended: anyio.Event
    jobs: set[anyio.Event] = field(default_factory=set)
    """One for each job that is using it, set when the job ends."""


class Resource(Generic[T]):
    """Each job opens its own, except inside `kept`, where the first job opens one for all."""

    def __init__(self, opener: Opener[T]) -> None:
        self._opener = opener
        self._keepers: list[TaskGroup] = []
        self._shared: _Opened[T] | None = None
        self._opening = anyio.Lock()

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Blocks may overlap. The oldest owns what is opened, so it lets the others' jobs finish first."""
        async with owned_tasks() as tasks:
            self._keepers.append(tasks)
            try:
                yield
            finally:
                is_owner = self._keepers[0] is tasks
                self._keepers.remove(tasks)
            if is_owner and self._keepers:
                async with self._opening:
                    shared, self._shared = self._shared, None
                for finished in list(shared.jobs if shared else ()):
                    await finished.wait()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[T]:
        async with owned_tasks() as tasks:
            opened = await self._share() or await self._open(tasks)
            opened.jobs.add(finished := anyio.Event())
            try:
                yield opened.value
            finally:
                opened.jobs.remove(finished)
                finished.set()

    async def _share(self) -> _Opened[T] | None:
        async with self._opening:
            if not self._keepers:
                return None
            if self._shared is None or self._shared.ended.is_set():
                self._shared = await self._open(self._keepers[0])
            return self._shared

    async def _open(self, owner: TaskGroup) -> _Opened[T]:
        opened: _Opened[T] = await owner.start(self._hold)
        return opened

    async def _hold(self, task_status: TaskStatus[_Opened[T]]) -> None:
        """A task of its own, because a connection that fails cancels the block that it was opened in."""
        ended, started = anyio.Event(), False
        try:
            async with self._opener(ended.set) as value:
                task_status.started(_Opened(value, ended))
                started = True
                await ended.wait()
        except Exception as error:
            if not started:
                raise
            log.warning("resource_lost", error=type(first_cause(error)).__name__)
        finally:
            ended.set()


@asynccontextmanager
async def owned_tasks() -> AsyncIterator[TaskGroup]:
    """A task group that is cancelled when the block ends, and lets the block's own error out unwrapped."""
    raised = None
    async with anyio.create_task_group() as tasks:
        try:
            yield tasks
        except (Exception, SystemExit) as error:
            raised = error
        finally:
            tasks.cancel_scope.cancel()
    if raised:
        raise raised
