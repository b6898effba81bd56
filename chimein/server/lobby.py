"""The server's rooms. They open on demand, stay within the limits, and unload when nobody uses them."""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException

from chimein.agents import Agent
from chimein.agents.agent import check_name
from chimein.errors import InputError, RoomBusyError, RoomClosedError
from chimein.runtime.host import Runtime
from chimein.runtime.room import Room
from chimein.runtime.subscription import Subscription
from chimein.server.limits import Allowance, Limits
from chimein.server.metrics import Metrics
from chimein.server.session import Session, with_persona

POLL_SECONDS = 0.02


@dataclass(slots=True)
class OpenRoom:
    room: Room
    allowance: Allowance
    session: Session | None
    visitors: int = 0
    left_at: float = field(default_factory=time.monotonic)
    erased: bool = False

    @property
    def settled(self) -> bool:
        return self.room.idle or self.room.closed

    @property
    def unused(self) -> bool:
        return self.settled and not self.visitors


class Lobby(anyio.AsyncContextManagerMixin):
    """Use it with `async with`, inside its runtime's. Other keywords are the `Settings` of its rooms."""

    def __init__(
        self, runtime: Runtime, agents: Sequence[Agent], limits: Limits | None = None, **settings: Any
    ) -> None:
        self.runtime = runtime
        self.agents = agents
        self.limits = limits or Limits()
        self.open: dict[str, OpenRoom] = {}
        self.sockets = 0
        self.draining = False
        self.metrics = Metrics(runtime.engine, lambda: (each.room for each in self.open.values()))
        self.metrics.sockets.set_function(lambda: self.sockets)
        self._settings = settings
        self._stored: set[str] = set()
        self._not_resumed: set[str] = set()
        self._personas: dict[str, str] = {}
        self._changing = anyio.Lock(fast_acquire=True)

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        self._stored = set(await self.runtime.rooms())
        self._not_resumed = set(self._stored)
        async with anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._unload_idle_rooms)
            with self.runtime.hosting(self):
                yield self
            self._tasks.cancel_scope.cancel()

    def claims(self, name: str) -> bool:
        """As the runtime's `Host`, it opens any room whose schedule is due."""
        return True

    async def wake(self, name: str) -> None:
        async with self.visit(name):
            pass

    def opened(self, room: Room) -> None:
        """Nothing needs passing on, since clients read from the journal."""

    def extend(self, app: Starlette) -> None:
        """A cluster's node adds its middleware here, inside the guard."""

    @property
    def reaches_store(self) -> bool:
        return True

    @asynccontextmanager
    async def visit(self, name: str, *, as_session: bool = False) -> AsyncIterator[OpenRoom]:
        """Open a room if need be, and keep it open. `as_session` gives it a JoyVL session."""
        if self.draining:
            raise RoomClosedError("The server is shutting down.")
        if (visited := self._ready(name, as_session)) is None:
            async with self._changing:
                visited = self._ready(name, as_session) or await self._load(name, as_session)
        visited.visitors += 1
        try:
            yield visited
        finally:
            visited.visitors -= 1
            visited.left_at = time.monotonic()

    async def resume(self, name: str) -> None:
        """Let a room finish any turn or job that the server's last run left, if it has not yet."""
        if name in self._not_resumed and name in self._stored:
            with suppress(RoomBusyError, RoomClosedError):
                await self.wake(name)

    async def say(self, visited: OpenRoom, speaker: str, text: str, **details: Any) -> Subscription:
        """`Room.say`, within the limits."""
        with self.admitting(visited):
            return await visited.room.say(speaker, text, **details)

    @contextmanager
    def admitting(self, visited: OpenRoom) -> Iterator[None]:
        """Around anything that stores a fact. If its input is bad, a new room does not count as made."""
        is_new = self.admit(visited)
        try:
            yield
        except InputError:
            if is_new:
                self._stored.discard(visited.room.name)
            raise

    def admit(self, visited: OpenRoom) -> bool:
        """Refuse one more message if it is past a limit. Returns whether it is the room's first."""
        name = visited.room.name
        if self.draining:
            raise RoomClosedError("The server is shutting down.")
        is_new = self._reserve(name)
        if not visited.allowance.take():
            raise RoomBusyError(f"A room takes up to {self.limits.rate:g} messages a second. Slow down.")
        return is_new

    async def erase(self, name: str, *, scrub: bool = True) -> bool:
        """Returns whether there was such a room."""
        check_name("A room's name", name)
        async with self._changing:
            if not (name in self._stored or name in self.open or await self.runtime.journal.last_seq(name)):
                return False
            if visited := self.open.pop(name, None):
                visited.erased = True
            self._stored.discard(name)
            self._personas.pop(name, None)
        try:
            await self.runtime.erase(name, scrub=scrub)  # Other rooms can open meanwhile.
        except BaseException:
            self._stored.add(name)  # So that erasing it again finishes the work.
            raise
        return True

    async def set_persona(self, name: str, persona: str) -> None:
        """A room's agents are fixed while it is open, so its session reopens it."""
        check_name("A room's name", name)
        if persona != self._personas.get(name, "default"):
            self._reserve(name)
            self._personas[name] = persona
            await self._wait_until(lambda: name not in self.open or self.open[name].settled)
            async with self._changing:
                await self._unload(name)

    async def drain(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Refuse new messages, let turns and jobs finish unless told to hurry, and close the rooms."""
        self.draining = True
        await self._wait_until(lambda: hurry() or all(each.settled for each in self.open.values()))
        async with self._changing:
            for name in list(self.open):
                await self._unload(name)

    def _ready(self, name: str, as_session: bool) -> OpenRoom | None:
        found = self.open.get(name)
        return found if found and not found.room.closed and (found.session or not as_session) else None

    def _reserve(self, name: str) -> bool:
        """Count a room as stored. Returns whether it is new."""
        if name in self._stored:
            return False
        if len(self._stored) >= self.limits.max_rooms:
            raise HTTPException(429, f"The server keeps up to {self.limits.max_rooms:,} rooms. Delete one.")
        self._stored.add(name)
        return True

    async def _load(self, name: str, as_session: bool) -> OpenRoom:
        check_name("A room's name", name)
        await self._unload(name)
        await self._make_space()
        agents, settings, session = self.agents, self._settings, None
        if as_session:
            session = await Session.restore(self.runtime, name, settings)
            agents = [with_persona(agent, self._personas.get(name, "default")) for agent in agents]
            # JoyVL's clients speak the marker protocol, and send a failed request again themselves.
            settings = settings | {"decide": session.decide, "markers": True, "waits_for_model": False}
        room = await self.runtime.room(name, agents, **settings)
        self._not_resumed.discard(name)
        if session:
            session.attach(room)
        self._tasks.start_soon(self.metrics.follow, room.events(), [agent.name for agent in agents])
        self.open[name] = OpenRoom(room, Allowance(self.limits.rate), session)
        return self.open[name]

    async def _make_space(self) -> None:
        if len(self.open) >= self.limits.max_open_rooms:
            if not (unused := [each for each in self.open.values() if each.unused]):
                raise RoomBusyError(f"{len(self.open):,} rooms are in use, which is the limit. Try later.")
            await self._unload(min(unused, key=lambda each: each.left_at).room.name)

    async def _unload(self, name: str) -> None:
        if visited := self.open.pop(name, None):
            await visited.room.aclose()

    async def _wait_until(self, done: Callable[[], bool]) -> None:
        with anyio.move_on_after(self.limits.drain_seconds):
            while True:
                await anyio.sleep(POLL_SECONDS)  # It also lets subscribers send the last events.
                if done():
                    return

    async def _unload_idle_rooms(self) -> None:
        # An agent that checks in after a quiet spell needs its room open until then.
        wait = self.limits.idle_seconds + max(agent.check_in_after or 0 for agent in self.agents)
        while True:
            await anyio.sleep(self.limits.idle_seconds / 4)
            async with self._changing:
                for name, each in list(self.open.items()):
                    if each.unused and time.monotonic() - each.left_at > wait:
                        await self._unload(name)
