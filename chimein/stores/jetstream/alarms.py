"""When each room is next due. An alarm is a record whose subject holds it all, so one call lists many."""

from collections.abc import Callable
from typing import NamedTuple

import anyio

from chimein.stores.jetstream.connection import Connection, Stream, name_in, token

POLL_SECONDS = 1.0


class Alarm(NamedTuple):
    due: float
    position: int


class Alarms:
    def __init__(self, connection: Connection) -> None:
        self._stream = Stream(connection, "alarms")

    async def create(self) -> None:
        await self._stream.create("When each chimein room has a schedule due")

    async def set(self, room: str, due: float) -> Alarm:
        label = f"{token(room)}@{int(due * 1000)}"
        return Alarm(due, await self._stream.put(f"{token(room)}.{label}", label.encode()) or 0)

    async def of(self, room: str) -> list[int]:
        """The positions of a room's alarms. There may be more than one after a crash."""
        positions = [0]
        while found := await self._stream.next(f"{token(room)}.*", after=positions[-1]):
            positions.append(found.position)
        return positions[1:]

    async def drop(self, position: int) -> None:
        await self._stream.erase(position)

    async def watch(self, tell: Callable[[str, float], None]) -> None:
        position = await self._stream.end()
        for label in await self._stream.subjects(">"):
            tell(*_read(label))
        while True:
            await anyio.sleep(POLL_SECONDS)
            while found := await self._stream.next(">", after=position):
                position = found.position
                tell(*_read(found.data.decode()))


def _read(label: str) -> tuple[str, float]:
    room, _, milliseconds = label.partition("@")
    return name_in(room), int(milliseconds) / 1000
