"""The records of a room: of any size, and open to rewriting, though a stream's own records are neither.

The subject `pieces` has the bodies that are too large for one record. The subject `rewrites` has the records
that stand in for those which were erased because they held deleted text.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal
from uuid import uuid4

from pydantic import BaseModel, ValidationError

from chimein.errors import StoreError
from chimein.stores.jetstream.alarms import Alarm
from chimein.stores.jetstream.connection import Connection, Record, Stream, token

Kind = Literal["facts", "index"]

ERASED = b""
"""A room whose last record is this one is empty, even if its erasure was cut short."""


class Head(BaseModel):
    """The first line of a record. Its body follows, unless that is in `pieces`."""

    mark: str = ""
    """Tells a writer that a record whose acknowledgement it missed is its own."""
    origin: int
    pieces: list[int] = []
    alarm: Alarm | None = None
    """The room's next due time, as of this append."""
    replaces: tuple[Kind, int] | None = None


@dataclass(slots=True)
class Rewrites:
    """What is known of one room's rewritten records."""

    versions: dict[int, list[int]] = field(default_factory=dict)
    """The positions of the stand-ins for each record, the latest last."""
    kinds: dict[int, Kind] = field(default_factory=dict)
    tip: int = 0


def head_of(record: Record) -> Head:
    with suppress(ValidationError):
        return Head.model_validate_json(record.data.partition(b"\n")[0])
    raise StoreError(f"The store holds a damaged record, at {record.position}.")


class Records:
    """A rewritten record goes on being known by the position that it first had."""

    def __init__(self, stream: Stream, connection: Connection) -> None:
        self._stream = stream
        self._connection = connection

    async def pack(self, room: str, head: Head, body: bytes) -> bytes:
        pieces, size = [], self._connection.piece_size
        if len(body) > size:
            for start in range(0, len(body), size):
                pieces.append(await self._stream.put(f"pieces.{token(room)}", body[start : start + size]))
            body = b""
        head = head.model_copy(update={"mark": uuid4().hex, "pieces": pieces})
        return head.model_dump_json(exclude_defaults=True).encode() + b"\n" + body

    async def body(self, record: Record | None) -> bytes:
        """Empty if it has been erased."""
        if record is None or record.data == ERASED:
            return b""
        pieces = [await self._stream.at(position) for position in head_of(record).pieces]
        whole = [piece.data for piece in pieces if piece]
        return record.data.partition(b"\n")[2] + b"".join(whole) if len(whole) == len(pieces) else b""

    async def body_at(self, room: str, known: Rewrites, position: int) -> bytes:
        while True:
            tip = known.tip
            if body := await self.body(await self._at(known, position)):
                return body
            await self.find_rewrites(room, known)
            if known.tip == tip:
                return b""

    async def next(self, kind: Kind, room: str, known: Rewrites, after: int) -> Record | None:
        found = await self._stream.next(f"{kind}.{token(room)}", after=after)
        rewritten = [position for position, its in known.kinds.items() if its == kind and position > after]
        if rewritten and (found is None or min(rewritten) <= found.position):
            return await self._at(known, min(rewritten)) or found
        return found

    async def find_rewrites(self, room: str, known: Rewrites) -> bool:
        """Returns whether there were any that were not known."""
        tip, subject = known.tip, f"rewrites.{token(room)}"
        if (last := await self._stream.last(subject)) is None:  # This is quicker than a search forwards.
            known.versions, known.kinds, known.tip = {}, {}, 0
            return False
        while known.tip < last.position and (found := await self._stream.next(subject, after=known.tip)):
            if found.position > known.tip and (replaces := head_of(found).replaces):
                kind, position = replaces
                known.versions.setdefault(position, []).append(found.position)
                known.kinds[position] = kind
            known.tip = max(known.tip, found.position)
        return known.tip != tip

    async def replace(
        self, room: str, known: Rewrites, revise: Callable[[bytes], bytes], kind: Kind, at: int, *, keep: int
    ) -> None:
        """Revise a record's body, and erase its older versions, other than one at `keep`."""
        while (record := await self._at(known, at)) and (body := await self.body(record)):
            if (revised := revise(body)) == body:
                break
            data = await self.pack(room, Head(origin=head_of(record).origin, replaces=(kind, at)), revised)
            await self._stream.put(f"rewrites.{token(room)}", data, after=known.tip)
            await self.find_rewrites(room, known)
        for position in [at, *known.versions.get(at, ())][:-1]:
            if position != keep and (old := await self._stream.at(position)):
                await self.erase(old)

    async def erase(self, record: Record) -> None:
        for position in (*head_of(record).pieces, record.position):
            await self._stream.erase(position)

    async def erase_room(self, room: str, end: float) -> None:
        for kind in ("index", "pending", "rewrites", "pieces", "facts"):
            position = 0
            while found := await self._stream.next(f"{kind}.{token(room)}", after=position):
                if (position := found.position) > end:
                    break
                await self._stream.erase(position)

    async def _at(self, known: Rewrites, position: int) -> Record | None:
        found = await self._stream.at(known.versions.get(position, [position])[-1])
        return found and Record(position, found.data)
