"""Opening rooms whose schedules are due. An open room fires its own, so the alarm itself stores nothing."""

import heapq
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from chimein.errors import ChimeinError, StoreError
from chimein.log import log
from chimein.runtime.effects import log_fault
from chimein.runtime.room import Room
from chimein.stores import Store

ROOMS_AT_ONCE = 16
SHORTEST_RETRY_SECONDS = 1.0
LONGEST_SLEEP_SECONDS = 30.0
"""A sleep does not count the time for which the machine is suspended, or by which its clock is set."""

Opener = Callable[[], Awaitable[object]]


class Host(Protocol):
    """Something that knows some rooms' agents, and passes on what is said there. See `Runtime.hosting`."""

    def claims(self, name: str) -> bool: ...

    async def wake(self, name: str) -> object:
        """Open a room that has a schedule due. If it raises, it is called again later."""

    def opened(self, room: Room) -> None:
        """Called before a claimed room does anything, whoever opened it."""


class Alarm:
    """The times that it holds are hints. When one comes, it asks the store what is really due."""

    def __init__(self, journal: Store, tasks: TaskGroup, is_open: Callable[[str], bool]) -> None:
        self._journal = journal
        self._tasks = tasks
        self._is_open = is_open
        self._hosts: list[Host] = []
        self._openers: dict[str, Opener] = {}
        """How to reopen each closed room that has a schedule, and no host."""
        self._times: dict[str, float] = {}
        self._queue: list[tuple[float, str]] = []
        self._not_before: dict[str, float] = {}
        """Keeps a room that fails as it opens from being opened again at once."""
        self._changed = anyio.Event()
        self._slots = anyio.Semaphore(ROOMS_AT_ONCE)

    def hosts_of(self, name: str) -> list[Host]:
        return [host for host in self._hosts if host.claims(name)]

    @contextmanager
    def hosting(self, host: Host) -> Iterator[None]:
        self._hosts.append(host)
        self._tasks.start_soon(self._watch_store, watching := anyio.CancelScope())
        try:
            yield
        finally:
            watching.cancel()
            self._hosts.remove(host)

    def room_closed(self, name: str, reopen: Opener | None) -> None:
        self._openers.pop(name, None)
        if reopen:
            self._openers[name] = reopen
        self._set(name, 0)

    async def run(self) -> None:
        while True:
            while self._queue and self._queue[0][0] <= time.time():
                when, name = heapq.heappop(self._queue)
                if self._times.get(name) == when:
                    await self._slots.acquire()
                    del self._times[name]
                    self._tasks.start_soon(self._ring, name)
            self._changed = anyio.Event()
            wait = min(self._queue[0][0] - time.time(), LONGEST_SLEEP_SECONDS) if self._queue else None
            with anyio.move_on_after(wait):
                await self._changed.wait()

    def _set(self, name: str, when: float) -> None:
        when = max(when, self._not_before.get(name, 0))
        if when < self._times.get(name, math.inf):
            self._times[name] = when
            heapq.heappush(self._queue, (when, name))
            self._changed.set()

    async def _watch_store(self, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                with suppress(StoreError):
                    return await self._journal.watch_alarms(self._set)
                await anyio.sleep(SHORTEST_RETRY_SECONDS)

    async def _ring(self, name: str) -> None:
        due: float | None = time.time()
        self._not_before.pop(name, None)
        try:
            if self._is_open(name):
                return
            if (due := await self._journal.next_due(name)) is None:
                self._openers.pop(name, None)
            elif due > time.time():
                self._set(name, due)
            elif (hosts := self.hosts_of(name)) or name in self._openers:
                self._look_again(name, due)  # It may be another node that opens it, or none.
                await (hosts[-1].wake(name) if hosts else self._openers[name]())
        except Exception as error:
            if isinstance(error, ChimeinError):
                log.info("room_not_woken", room=name, because=str(error))
            else:
                log_fault("room_not_woken", error, room=name)
            self._look_again(name, due or 0)
        finally:
            self._slots.release()

    def _look_again(self, name: str, due: float) -> None:
        """The later it is already, the longer the wait."""
        now = time.time()
        self._not_before[name] = now + min(max(now - due, SHORTEST_RETRY_SECONDS), LONGEST_SLEEP_SECONDS)
        self._set(name, due)
