"""Which node runs each open room.

A claim only saves work. If two nodes ever run one room, the journal takes the first append of the two.
"""

from chimein.cluster.leases import Leases
from chimein.runtime.jetstream.connection import Connection, Stream, name_in, token


class Claims:
    def __init__(self, connection: Connection, leases: Leases) -> None:
        self.held: dict[str, int] = {}
        """This node's rooms, and the position of each one's claim."""
        self.to_resume: set[str] = set()
        """Rooms that may have unfinished turns or jobs. Each keeps its claim until it has been opened."""
        self._leases = leases
        self._stream = Stream(connection, "claims")

    async def open(self) -> None:
        await self._stream.create("The node that runs each open chimein room", max_msgs_per_subject=1)

    async def rooms(self) -> list[str]:
        return [name_in(each) for each in await self._stream.subjects("*")]

    async def settle(self, room: str, *, if_unclaimed: bool = True) -> str | None:
        """The node that runs a room. That becomes this one, if no live node does."""
        me = self._leases.me
        while True:
            claim = await self._stream.last(token(room))
            position, owner = (claim.position, claim.data.decode()) if claim else (0, None)
            if is_orphan := owner is not None and await self._leases.has_lapsed(owner):
                self.to_resume.add(room)
            if is_orphan or (owner is None and if_unclaimed):
                if not (won := await self._stream.put(token(room), me.encode(), after=position)):
                    continue
                position, owner = won, me
            if owner == me:
                self.held[room] = position
            else:
                self.held.pop(room, None)
            return owner

    async def release(self, room: str) -> None:
        if room not in self.to_resume and (position := self.held.get(room)):
            await self._stream.erase(position)
            self.held.pop(room, None)
