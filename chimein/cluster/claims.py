"""Which node runs each open room.

A claim only saves work. If two nodes ever run one room, the journal takes the first append of the two.
"""

import time

import anyio

from chimein.cluster.leases import Leases
from chimein.stores.jetstream.connection import PATIENCE_SECONDS, Connection, Record, Stream, name_in, token

GLANCE_SECONDS = 0.2


class Claims:
    def __init__(self, connection: Connection, leases: Leases) -> None:
        self.held: dict[str, int] = {}
        """This node's rooms, and the position of each one's claim."""
        self.to_resume: set[str] = set()
        """Rooms that may have unfinished turns or jobs. Each keeps its claim until it has been opened."""
        self._seen_elsewhere: dict[str, tuple[str, float]] = {}
        """The owner of each room that was lately found on another node, and when. The oldest comes first."""
        self._leases = leases
        self._stream = Stream(connection, "claims")

    async def open(self) -> None:
        await self._stream.create("The node that runs each open chimein room", max_msgs_per_subject=1)

    async def rooms(self) -> list[str]:
        return [name_in(each) for each in await self._stream.subjects("*")]

    async def owner(self, room: str) -> str:
        """The node that runs a room. That becomes this one, if no live node does."""
        if self._leases.steady and room in self.held:
            return self._leases.me
        while True:
            # The claims elect their leader apart from the journal, and a busy room need not wait for both.
            likely = await self._likely_owner(room)
            with anyio.move_on_after(GLANCE_SECONDS if likely else None) as glance:
                claim = await self._stream.last(token(room))
            if likely and glance.cancelled_caught:
                return likely
            if owner := await self._settle(room, claim):
                return owner

    async def check(self, room: str) -> None:
        """Take a room whose node has gone, or learn that it is no longer this node's."""
        while claim := await self._stream.last(token(room)):
            if await self._settle(room, claim):
                return
        self.held.pop(room, None)

    async def release(self, room: str) -> None:
        if room not in self.to_resume and (position := self.held.get(room)):
            await self._stream.erase(position)
            self.held.pop(room, None)

    async def _settle(self, room: str, claim: Record | None) -> str | None:
        """The room's owner, given its claim. None if another node has claimed it meanwhile."""
        me = self._leases.me
        position, owner = (claim.position, claim.data.decode()) if claim else (0, None)
        if owner is None or await self._leases.has_lapsed(owner):
            if owner:
                self.to_resume.add(room)
            if not (won := await self._stream.put(token(room), me.encode(), after=position)):
                return None
            position, owner = won, me
        self._seen_elsewhere.pop(room, None)
        if owner == me:
            self.held[room] = position
        else:
            self.held.pop(room, None)
            self._seen_elsewhere[room] = owner, time.monotonic()
        return owner

    async def _likely_owner(self, room: str) -> str | None:
        seen, too_old = self._seen_elsewhere, time.monotonic() - PATIENCE_SECONDS
        while seen and seen[oldest := next(iter(seen))][1] < too_old:
            del seen[oldest]
        owner, _ = seen.get(room, (None, 0))
        return owner if owner and not await self._leases.has_lapsed(owner) else None
