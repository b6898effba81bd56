"""A lobby that shares its rooms with the other nodes."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Self
from weakref import WeakValueDictionary

import anyio
from starlette.applications import Starlette

from chimein.cluster import relay
from chimein.cluster.claims import Claims
from chimein.cluster.leases import RENEW_SECONDS, Leases
from chimein.cluster.links import Switchboard
from chimein.engines.pool import affinity
from chimein.errors import ChimeinError, InputError, RoomClosedError
from chimein.log import log
from chimein.server.lobby import Lobby, OpenRoom
from chimein.stores.jetstream.journal import JetStreamJournal

ROOMS_AT_ONCE = 64
SWEEPS_BEFORE_RELEASE = 4


class Node(Lobby):
    """A room runs on the node that is first asked for it, until it unloads or the node's lease lapses."""

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        if not isinstance(journal := self.runtime.journal, JetStreamJournal):
            raise InputError("A node needs a NATS store.")
        self._journal = journal
        self._leases = Leases(journal.connection)
        self._claims = Claims(journal.connection, self._leases)
        self._board = Switchboard(journal.connection, self._leases)
        self._reopening = WeakValueDictionary[str, anyio.Lock]()
        await self._claims.open()
        await self._leases.open()
        async with (
            super().__asynccontextmanager__(),
            self._board.answering(lambda link: relay.answer(self._app, link)),
            anyio.create_task_group() as tasks,
        ):
            for duty in (self._leases.keep, self._leases.watch, self._adopt_orphans, self._sweep):
                tasks.start_soon(duty)
            yield self
            tasks.cancel_scope.cancel()
        await self._leases.give_up()

    def extend(self, app: Starlette) -> None:
        self._app = app
        app.add_middleware(relay.Relay, board=self._board, locate=self._locate)

    @property
    def reaches_store(self) -> bool:
        return self._journal.connection.client.is_connected

    @asynccontextmanager
    async def visit(self, name: str, *, as_session: bool = False) -> AsyncIterator[OpenRoom]:
        if name in self._claims.to_resume and name not in self.open:
            await self._reopen(name)  # The lobby would read it while all other rooms wait to open.
        async with super().visit(name, as_session=as_session) as visited:
            yield visited

    async def resume(self, name: str) -> None:
        """An unfinished room keeps its claim, so it is adopted without being asked for."""

    async def wake(self, name: str) -> None:
        """Every node hears the alarm, and the one that claims the room opens it."""
        if await self._locate(name) is None:
            async with self.visit(name):
                pass

    async def erase(self, name: str, *, scrub: bool = True) -> bool:
        if not (existed := await super().erase(name, scrub=scrub)):
            async with self._changing:
                if name not in self.open and not await self._journal.last_seq(name):
                    await self._journal.delete(name)  # An erasure that was cut short leaves it looking empty.
        return existed

    async def _locate(self, room: str) -> str | None:
        if self.draining and room not in self._claims.held:
            raise RoomClosedError("The server is shutting down.")
        owner = await self._claims.owner(room)
        return None if owner == self._leases.me else owner

    async def _load(self, name: str, as_session: bool) -> OpenRoom:
        if name in self._journal.in_doubt:  # The other writer may have taken the claim.
            await self._claims.check(name)
        if await self._claims.owner(name) != self._leases.me:
            await self._unload(name)
            raise RoomClosedError(f"The room {name!r} has moved to another node. Try again.")
        return await super()._load(name, as_session)

    async def _adopt_orphans(self) -> None:
        """When nodes come or go, check this node's own claims and its share of the rest."""
        seen = None
        while True:
            await anyio.sleep(RENEW_SECONDS / 2)
            me, live = self._leases.me, self._leases.live | {self._leases.me}
            if (
                self._leases.steady
                and not self.draining
                and (view := (live, self._leases.unbroken_since)) != seen
            ):
                with suppress(ChimeinError):
                    claimed = await self._claims.rooms()
                    share = [room for room in claimed if max(live, key=lambda n: affinity(room, n)) == me]
                    checked = await _for_each({*share, *self._claims.held}, self._claims.check)
                    if checked and self._leases.steady:
                        seen = view

    async def _sweep(self) -> None:
        unused: dict[str, int] = {}
        while not self.draining:
            outdated = [name for name, each in self.open.items() if self._is_outdated(name, each)]
            self._claims.to_resume.update(outdated)
            await _for_each(self._claims.to_resume, self._reopen)
            # A request gets a moment between claiming a room and opening it.
            unused = {room: unused.get(room, 0) + 1 for room in self._claims.held if room not in self.open}
            await _for_each((room for room in unused if unused[room] > SWEEPS_BEFORE_RELEASE), self._release)
            await anyio.sleep(RENEW_SECONDS / 2)

    def _is_outdated(self, name: str, opened: OpenRoom) -> bool:
        """Whether the room has moved, or the journal may hold something that it has not heard."""
        if name not in self._claims.held or name in self._journal.in_doubt:
            return True
        return opened.room.idle and self._journal.last_seen(name) > opened.room.events().cursor

    async def _reopen(self, room: str) -> None:
        """Open a room afresh, or close it if it has moved. Of several callers, the first does the work."""
        async with self._reopening.setdefault(room, anyio.Lock()), AsyncExitStack() as stack:
            if room not in self._claims.to_resume:
                return
            if is_mine := await self._locate(room) is None:
                await stack.enter_async_context(self._journal.read_ahead(room))
            async with self._changing:
                opened = self.open.get(room)
                if not self.draining and (opened is None or self._is_outdated(room, opened)):
                    await self._unload(room)
                    if is_mine and self._journal.last_seen(room):
                        await self._load(room, as_session=bool(opened and opened.session))
            self._claims.to_resume.discard(room)

    async def _release(self, room: str) -> None:
        async with self._changing:
            if not (self.draining or room in self.open):
                await self._claims.release(room)


async def _for_each(rooms: Iterable[str], act: Callable[[str], Awaitable[object]]) -> bool:
    """Returns whether it worked for all of them."""
    waiting, failed = list(rooms), []

    async def work() -> None:
        while waiting:
            try:
                await act(room := waiting.pop())
            except ChimeinError as error:
                failed.append(room)
                log.info("room_upkeep_failed", room=room, because=str(error))

    async with anyio.create_task_group() as tasks:
        for _ in range(min(ROOMS_AT_ONCE, len(waiting))):
            tasks.start_soon(work)
    return not failed
