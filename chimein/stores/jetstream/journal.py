"""Every room's facts, in one replicated stream.

A room's subject `facts` has one record for each append, which makes an append all or nothing. Its subject
`index` has pages of the room's `Index`, with copies of small appends.
"""

import asyncio
import math
import time
from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Self

import anyio
from pydantic import ValidationError

from chimein.core.events import FACT, Deleted, Fact, Message
from chimein.errors import SecondWriterError, StoreError
from chimein.stores.base import FORMAT_VERSION, PAGE, PAGE_BYTES, due_times, refuse_if_newer
from chimein.stores.jetstream.alarms import Alarms
from chimein.stores.jetstream.connection import Connection, NoAnswerError, Stream, name_in, token
from chimein.stores.jetstream.index import Entry, Index, digest, facts_in
from chimein.stores.jetstream.records import ERASED, Head, Records, head_of

CACHED_INDEXES = 10_000
INDEX_PAGE = 16
READS_AT_ONCE = 16
FAILURE_SECONDS = 10.0

_DESCRIPTION = "chimein journal, format "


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
        self._records = Records(self._stream, self.connection)
        self._alarms = Alarms(self.connection)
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

    async def rewrite(self, facts: Sequence[Fact]) -> None:
        """It takes many writes, so the first notes what is to be done, for whoever next opens the room."""
        if not facts:
            return
        index = await self._current(room := facts[0].room)
        if self._origins.get(room, index.origin) == index.origin:  # Otherwise their room has been erased.
            body = b"\n".join(map(FACT.dump_json, facts))
            note = await self._records.pack(room, Head(origin=index.origin), body)
            await self._stream.put(f"pending.{token(room)}", note)
            await self._finish_rewriting(room, index)

    async def read(self, room: str, after: int = 0, limit: int = PAGE, size: int = PAGE_BYTES) -> list[Fact]:
        return await self._read(room, await self._current(room), after, limit, size)

    async def read_recent(self, room: str) -> list[Fact]:
        facts = self._cached(room).recent
        index = self._cached(room) if facts else await self._current(room)
        self._origins[room] = index.origin
        facts = facts or await self._read(room, index, index.summarised, limit=-1)
        if any(isinstance(fact, Deleted) for fact in facts) and await self._finish_rewriting(room, index):
            facts = await self._read(room, index, index.summarised, limit=-1)
        self.in_doubt.discard(room)
        return facts

    @asynccontextmanager
    async def read_ahead(self, room: str) -> AsyncIterator[None]:
        """Within it, `read_recent` need not wait. Rooms open one at a time, but can be read together."""
        index = await self._current(room)
        async with index.lock:
            index.recent = await self._read(room, index, index.summarised, limit=-1)
        try:
            yield
        finally:
            index.recent = None

    async def find_message(self, room: str, id: str) -> Message | None:
        position = (index := await self._current(room)).ids.get(digest(id))
        facts = self._parse(await self._records.body_at(room, index.rewrites, position)) if position else []
        return next((fact for fact in facts if isinstance(fact, Message) and fact.id == id), None)

    async def last_seq(self, room: str) -> int:
        return (await self._current(room)).last_seq

    def last_seen(self, room: str) -> int:
        """`last_seq` as of this process's last call, or 0."""
        return index.last_seq if (index := self._indexes.get(room)) else 0

    async def rooms(self) -> list[str]:
        return sorted(map(name_in, await self._stream.subjects("facts.*")))

    async def next_due(self, room: str) -> float | None:
        last = await self._stream.last(f"facts.{token(room)}")
        alarm = head_of(last).alarm if last and last.data != ERASED else None
        return alarm.due if alarm else None

    async def watch_alarms(self, tell: Callable[[str, float], None]) -> None:
        await self._alarms.watch(tell)

    async def delete(self, room: str) -> None:
        await self._migrate()
        old_alarms = await self._alarms.of(room)
        index = self._cached(room)
        async with index.lock:
            self._origins.pop(room, None)
            try:
                index.clear(end := await self._stream.put(f"facts.{token(room)}", ERASED) or 0)
            except NoAnswerError:
                raise
            except StoreError:  # The store is too full even for the mark, and erasing needs no space.
                await self._records.erase_room(room, math.inf)
                index.clear(end := 0)
        await self._records.erase_room(room, end)
        for alarm in old_alarms:
            await self._alarms.drop(alarm)
        self._indexes.pop(room, None)

    async def scrub(self) -> None:
        """`delete` and `rewrite` have overwritten the records already."""

    async def check(self) -> None:
        """A balancer sends an unhealthy node no writes, so a refused one counts only for a while."""
        await self._stream.last("-")
        if self._refused and time.monotonic() - self._refused[0] < FAILURE_SECONDS:
            raise StoreError(self._refused[1])

    async def _finish_rewriting(self, room: str, index: Index) -> bool:
        """Returns whether there was any to do."""
        position = 0
        async with index.lock:
            while note := await self._stream.next(f"pending.{token(room)}", after=position):
                position = note.position
                is_current = head_of(note).origin == index.origin
                facts = self._parse(await self._records.body(note)) if is_current else []
                if await self._replace(room, index, facts):
                    await self._records.erase(note)
        return position > 0

    async def _replace(self, room: str, index: Index, facts: Sequence[Fact]) -> bool:
        """Returns whether the old text has all gone. The last append stays until another follows it."""
        lines = {fact.seq: FACT.dump_json(fact) for fact in facts if fact.seq <= index.last_seq}

        def revise(body: bytes) -> bytes:
            stored = facts_in(body)
            old = zip(self._parse(stored), stored.splitlines(), strict=True)
            return body.removesuffix(stored) + b"\n".join(lines.get(fact.seq, line) for fact, line in old)

        index.drop_copies()
        await self._records.find_rewrites(room, index.rewrites)
        replace = partial(self._records.replace, room, index.rewrites, revise, keep=index.tip)
        appends = sorted({index.positions[bisect_left(index.last_seqs, seq)] for seq in lines})
        for position in appends:
            await replace("facts", position)
        position = min(appends, default=index.tip)
        while page := await self._records.next("index", room, index.rewrites, position):
            await replace("index", position := page.position)
        return index.tip not in appends

    async def _migrate(self) -> None:
        """The records need no change, so this only adds the alarms, and keeps older releases out."""
        if self._version < FORMAT_VERSION:
            await self._alarms.create()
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
            await self._alarms.create()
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
        alarm = old_alarm = index.alarm
        if (due := due_times(facts)) and due[-1] != (alarm and alarm.due):
            # The new alarm comes first and the old one goes last, so a crash can only leave one too many.
            alarm = None if due[-1] is None else await self._alarms.set(room, due[-1])
        body = b"\n".join(map(FACT.dump_json, facts))
        data = await self._records.pack(room, Head(origin=index.origin, alarm=alarm), body)
        if not (position := await self._stream.put(subject, data, after=index.tip)):
            winner = await self._stream.next(subject, after=index.tip)
            if not winner or winner.data != data:
                return False
            position = winner.position
        index.add(entry._replace(position=position), body)
        index.alarm = alarm
        if old_alarm and old_alarm != alarm:
            with suppress(StoreError):
                await self._alarms.drop(old_alarm.position)
        # Only now, so that a stale owner is fenced before it can copy the text of an erased room.
        if len(index.unsaved) >= INDEX_PAGE:
            with suppress(StoreError):  # The append stands, and the next one tries again.
                await self._save_index(room, index)
        return True

    async def _save_index(self, room: str, index: Index) -> None:
        data = await self._records.pack(room, Head(origin=index.origin), page := index.next_page())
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
        last = await self._stream.last(f"facts.{token(room)}")
        if last is None or last.data == ERASED:
            index.clear(last.position if last else 0)
            return
        if last.position <= index.tip:
            return
        head = head_of(last)
        if (origin := head.origin or last.position) != index.origin:
            index.clear(origin - 1)
        index.drop_copies()
        while True:
            problem = await self._index_records(room, index, origin, last.position)
            # A record that was rewritten without our knowing has been passed over, so begin again.
            if not await self._records.find_rewrites(room, index.rewrites):
                break
            index.clear(origin - 1)
        if problem:
            index.clear(0)
            raise StoreError(problem)
        index.alarm = head.alarm

    async def _index_records(self, room: str, index: Index, origin: int, end: int) -> str | None:
        """Returns what went wrong, if anything did."""
        position = index.tip
        while end != origin and (page := await self._records.next("index", room, index.rewrites, position)):
            position = page.position
            if head_of(page).origin == origin and (body := await self._records.body(page)):
                index.add_page(position, body)
        while index.tip < end:
            record = await self._records.next("facts", room, index.rewrites, index.tip)
            if not record or not (found := self._parse(await self._records.body(record))):
                return f"The room {room!r} was erased while it was being read."
            if found[0].seq != index.last_seq + 1:
                return f"The store has lost event {index.last_seq + 1} of {room!r}."
            index.add(Entry.of(record.position, found))
        return None

    async def _read(self, room: str, index: Index, after: int, limit: int, size: int = 0) -> list[Fact]:
        last = index.last_seq if limit < 0 else after + limit
        first, final = bisect_right(index.last_seqs, after), bisect_right(index.last_seqs, last - 1)
        wanted = list(dict.fromkeys(index.sources[first : final + 1]))
        facts, start, largest = [], 0, size
        body_at = partial(self._records.body_at, room, index.rewrites)
        while start < len(wanted):
            # For a page, fetch no more at once than would fit if each were as large as the last ones.
            count = READS_AT_ONCE if limit < 0 else min(max(size // max(largest, 1), 1), READS_AT_ONCE)
            bodies = await asyncio.gather(*map(body_at, wanted[start : start + count]))
            start, largest = start + count, max(map(len, bodies))
            for body in bodies:
                if not body:
                    return []  # The room is being erased.
                facts += [fact for fact in self._parse(facts_in(body)) if after < fact.seq <= last]
                after = facts[-1].seq if facts else after  # Pages may overlap.
                if limit >= 0 and (size := size - len(body)) <= 0:
                    return facts
        return facts

    def _parse(self, body: bytes) -> list[Fact]:
        try:
            return [FACT.validate_json(line) for line in body.splitlines()]
        except ValidationError:
            raise StoreError("The store holds a damaged event.") from None
