"""Every room's facts, in one replicated stream.

A room has three subjects. `facts` has one record for each append, which makes an append all or nothing.
`pieces` has the bodies that are too large for one record. `index` has pages of the room's `Index`,
with copies of small appends.
"""

import asyncio
import math
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Self
from uuid import uuid4

import anyio
from pydantic import BaseModel, ValidationError

from chimein.core.events import FACT, Fact, Message
from chimein.errors import SecondWriterError, StoreError
from chimein.stores.base import FORMAT_VERSION, PAGE, PAGE_BYTES, refuse_if_newer
from chimein.stores.jetstream.connection import Connection, NoAnswerError, Record, Stream, name_in, token
from chimein.stores.jetstream.index import Entry, Index, digest, facts_in

CACHED_INDEXES = 10_000
INDEX_PAGE = 16
READS_AT_ONCE = 16
FAILURE_SECONDS = 10.0

_DESCRIPTION = "chimein journal, format "


class _Head(BaseModel):
    """The first line of an append. Its facts follow, one to a line, unless they are in `pieces`."""

    mark: str
    """Tells a writer that an append whose acknowledgement it missed is its own."""
    origin: int
    pieces: list[int] = []


_ERASED = b""
"""A room whose last record is this one is empty, even if its erasure was cut short."""


class JetStreamJournal:
    """An append returns once most of the stream's replicas have it.

    Without `create`, the stream must exist, and an older format is migrated only if something is appended.
    """

    def __init__(self, url: str, *, create: bool = True) -> None:
        self.connection = Connection(url)
        self.in_doubt: set[str] = set()
        """The rooms whose last append from here raised `SecondWriterError`, and are yet to be reopened."""
        self._create = create
        self._stream = Stream(self.connection, "journal")
        self._indexes: dict[str, Index] = {}  # The longest unused comes first.
        self._origins: dict[str, int] = {}
        """Each room's origin when it was opened here. A room that is erased and remade gets another."""
        self._version = FORMAT_VERSION
        self._refused: tuple[float, str] | None = None

    async def __aenter__(self) -> Self:
        await self.connection.open()
        try:
            await self._check_format()
        except BaseException:
            await self.connection.aclose()
            raise
        self.connection.is_in_use = True
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.connection.aclose()

    async def append(self, facts: Sequence[Fact]) -> None:
        room, index = facts[0].room, self._cached(facts[0].room)
        # A caller that is cancelled halfway could not know what had been stored.
        with anyio.CancelScope(shield=True):
            await self._migrate()
            async with index.lock:
                try:
                    if await self._append(room, index, facts):
                        self._origins[room], self._refused = index.origin, None
                        return
                    problem = f"Another process has written to the room {room!r}, so this one has left it."
                except NoAnswerError as error:
                    # The append may yet arrive, so the room cannot go on from what it has in memory.
                    problem = f"{error} The last write may or may not be stored."
                except StoreError as error:
                    self._refused = time.monotonic(), str(error)
                    raise
        self._origins.pop(room, None)
        self.in_doubt.add(room)
        raise SecondWriterError(f"{problem} Send the message again with the same id.")

    async def read(self, room: str, after: int = 0, limit: int = PAGE, size: int = PAGE_BYTES) -> list[Fact]:
        return await self._read(await self._current(room), after, limit, size)

    async def read_recent(self, room: str) -> list[Fact]:
        facts = self._cached(room).recent
        index = self._cached(room) if facts else await self._current(room)
        self._origins[room] = index.origin
        facts = facts or await self._read(index, index.summarised, limit=-1)
        self.in_doubt.discard(room)
        return facts

    @asynccontextmanager
    async def read_ahead(self, room: str) -> AsyncIterator[None]:
        """Within it, `read_recent` need not wait. Rooms open one at a time, but can be read together."""
        index = await self._current(room)
        async with index.lock:
            index.recent = await self._read(index, index.summarised, limit=-1)
        try:
            yield
        finally:
            index.recent = None

    async def find_message(self, room: str, id: str) -> Message | None:
        position = (await self._current(room)).ids.get(digest(id))
        facts = self._parse(await self._body_at(position)) if position else []
        return next((fact for fact in facts if isinstance(fact, Message) and fact.id == id), None)

    async def last_seq(self, room: str) -> int:
        return (await self._current(room)).last_seq

    def last_seen(self, room: str) -> int:
        """`last_seq` as of this process's last call, or 0."""
        return index.last_seq if (index := self._indexes.get(room)) else 0

    async def rooms(self) -> list[str]:
        return sorted(map(name_in, await self._stream.subjects("facts.*")))

    async def delete(self, room: str) -> None:
        index = self._cached(room)
        async with index.lock:
            self._origins.pop(room, None)
            try:
                index.clear(end := await self._stream.put(f"facts.{token(room)}", _ERASED) or 0)
            except NoAnswerError:
                raise
            except StoreError:  # The store is too full even for the mark, and erasing needs no space.
                await self._erase_records(room, math.inf)
                index.clear(end := 0)
        await self._erase_records(room, end)
        self._indexes.pop(room, None)

    async def scrub(self) -> None:
        """`delete` has overwritten the records already."""

    async def check(self) -> None:
        """A balancer sends an unhealthy node no writes, so a refused one counts only for a while."""
        await self._stream.last("-")
        if self._refused and time.monotonic() - self._refused[0] < FAILURE_SECONDS:
            raise StoreError(self._refused[1])

    async def _erase_records(self, room: str, end: float) -> None:
        for kind in ("index", "pieces", "facts"):
            position = 0
            while found := await self._stream.next(f"{kind}.{token(room)}", after=position):
                if (position := found.position) > end:
                    break
                await self._stream.erase(position)

    async def _migrate(self) -> None:
        """The records need no change, so this only tells older releases to keep out."""
        if self._version < FORMAT_VERSION:
            await self._stream.redescribe(f"{_DESCRIPTION}{FORMAT_VERSION}")
            self._version = FORMAT_VERSION

    async def _check_format(self) -> None:
        label = self.connection.label
        if self._create:
            await self._stream.create(f"{_DESCRIPTION}{FORMAT_VERSION}", discard="new")
        if (description := await self._stream.describe()) is None:
            raise StoreError(f"There is no store at {label}.")
        if not (version := description.removeprefix(_DESCRIPTION)).isdecimal():
            raise StoreError(f"The stream {self._stream.name} at {label} is not a chimein store.")
        self._version = int(version)
        refuse_if_newer(label, self._version)
        if self._create:
            await self._migrate()

    async def _append(self, room: str, index: Index, facts: Sequence[Fact]) -> bool:
        subject, entry = f"facts.{token(room)}", Entry.of(0, facts)
        if facts[0].seq == 1 or facts[0].seq != index.last_seq + 1:
            await self._catch_up(room, index)
        if facts[0].seq > 1 and self._origins.get(room, index.origin) != index.origin:
            return False
        in_sequence = all(fact.seq == seq for seq, fact in enumerate(facts, index.last_seq + 1))
        if not in_sequence or len(set(entry.ids) - index.ids.keys()) < len(entry.ids):
            return False
        data = await self._pack(room, index.origin, body := b"\n".join(map(FACT.dump_json, facts)))
        if not (position := await self._stream.put(subject, data, after=index.tip)):
            winner = await self._stream.next(subject, after=index.tip)
            if not winner or winner.data != data:
                return False
            position = winner.position
        index.add(entry._replace(position=position), body)
        # Only now, so that a stale owner is fenced before it can copy the text of an erased room.
        if len(index.unsaved) >= INDEX_PAGE:
            with suppress(StoreError):  # The append stands, and the next one tries again.
                await self._save_index(room, index)
        return True

    async def _save_index(self, room: str, index: Index) -> None:
        data = await self._pack(room, index.origin, page := index.next_page())
        index.add_page(await self._stream.put(f"index.{token(room)}", data) or 0, page)

    def _cached(self, room: str) -> Index:
        index = self._indexes.pop(room) if room in self._indexes else Index()
        self._indexes[room] = index
        if len(self._indexes) > CACHED_INDEXES:
            del self._indexes[next(iter(self._indexes))]
        return index

    async def _current(self, room: str) -> Index:
        index = self._cached(room)
        async with index.lock:
            await self._catch_up(room, index)
        return index

    async def _catch_up(self, room: str, index: Index) -> None:
        last = await self._stream.last(facts := f"facts.{token(room)}")
        if last is None or last.data == _ERASED:
            index.clear(last.position if last else 0)
            return
        if last.position <= index.tip:
            return
        if (origin := self._head(last).origin or last.position) != index.origin:
            index.clear(origin - 1)
        if last.position != origin:
            position = index.tip
            while page := await self._stream.next(f"index.{token(room)}", after=position):
                position = page.position
                if self._head(page).origin == origin and (body := await self._body(page)):
                    index.add_page(position, body)
        while index.tip < last.position:
            record = await self._stream.next(facts, after=index.tip)
            if not record or not (found := self._parse(body := await self._body(record))):
                index.clear(0)
                raise StoreError(f"The room {room!r} was erased while it was being read.")
            if found[0].seq != index.last_seq + 1:
                raise StoreError(f"The store has lost event {index.last_seq + 1} of {room!r}.")
            index.add(Entry.of(record.position, found), body)

    async def _read(self, index: Index, after: int, limit: int, size: int = 0) -> list[Fact]:
        last = index.last_seq if limit < 0 else after + limit
        first, final = bisect_right(index.last_seqs, after), bisect_right(index.last_seqs, last - 1)
        wanted = list(dict.fromkeys(index.sources[first : final + 1]))
        facts, start, largest = [], 0, size
        while start < len(wanted):
            # For a page, fetch no more at once than would fit if each were as large as the last ones.
            count = READS_AT_ONCE if limit < 0 else min(max(size // max(largest, 1), 1), READS_AT_ONCE)
            bodies = await asyncio.gather(*map(self._body_at, wanted[start : start + count]))
            start, largest = start + count, max(map(len, bodies))
            for body in bodies:
                if not body:
                    return []  # The room is being erased.
                facts += [fact for fact in self._parse(facts_in(body)) if after < fact.seq <= last]
                after = facts[-1].seq if facts else after  # Pages may overlap.
                if limit >= 0 and (size := size - len(body)) <= 0:
                    return facts
        return facts

    async def _pack(self, room: str, origin: int, body: bytes) -> bytes:
        head, size = _Head(mark=uuid4().hex, origin=origin), self.connection.piece_size
        if len(body) > size:
            for start in range(0, len(body), size):
                head.pieces.append(
                    await self._stream.put(f"pieces.{token(room)}", body[start : start + size]) or 0
                )
            body = b""
        return head.model_dump_json(exclude_defaults=True).encode() + b"\n" + body

    async def _body_at(self, position: int) -> bytes:
        record = await self._stream.at(position)
        return await self._body(record) if record else b""

    async def _body(self, record: Record) -> bytes:
        """Empty if it has been erased."""
        if record.data == _ERASED:
            return b""
        pieces = [await self._stream.at(position) for position in self._head(record).pieces]
        whole = [piece.data for piece in pieces if piece]
        return record.data.partition(b"\n")[2] + b"".join(whole) if len(whole) == len(pieces) else b""

    def _head(self, record: Record) -> _Head:
        with suppress(ValidationError):
            return _Head.model_validate_json(record.data.partition(b"\n")[0])
        raise StoreError(f"The store holds a damaged record, at {record.position}.")

    def _parse(self, body: bytes) -> list[Fact]:
        try:
            return [FACT.validate_json(line) for line in body.splitlines()]
        except ValidationError:
            raise StoreError("The store holds a damaged event.") from None
