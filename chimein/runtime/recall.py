"""The old lines of a room, as they now read: finding those that bear on a question, and rereading them."""

from collections import deque
from dataclasses import replace

import anyio

from chimein.core.commands import Summarise
from chimein.core.events import Delegation, Edited, Message, Response, Speech, Summary
from chimein.core.state import shorten, speaker_of
from chimein.runtime.line_index import LineIndex
from chimein.runtime.replay import REPLAY_BYTES, read_all
from chimein.stores import PAGE, Store

MAX_LINES = 5
# How much is summarised again after an old line has changed. Look-ups still find what is older.
REREAD_LINES, REREAD_LINE_CHARACTERS = 300, 500


class Recall:
    """Its index is built in memory from the store, so it works on every store and goes when the room closes.

    It costs nothing until it is given a `seq` above 0. Each call raises `StoreError` if the store does.
    """

    __slots__ = ("_changed", "_edits", "_index", "_indexed", "_indexing", "_room", "_scanned", "_store")

    def __init__(self, store: Store, room: str) -> None:
        self._store = store
        self._room = room
        self._indexed = 0
        self._index: LineIndex | None = None
        self._indexing: anyio.Lock | None = None
        self._changed: tuple[int, ...] = ()
        """Messages that the index may have in an earlier form."""
        self._edits: dict[int, int] = {}
        """For each edited message, by `seq`, that of its last edit."""
        self._scanned = 0
        """How far the store has been searched for edits."""

    def forget(self, seq: int) -> None:
        """The message at `seq` has been edited or deleted."""
        if self._index:
            self._changed += (seq,)

    async def find(self, id: str) -> Message | None:
        if message := await self._store.find_message(self._room, id):
            await self._find_edits()
        return message and await self._current(message)

    async def reread(self, work: Summarise) -> Summarise:
        """Start from the last memory that no edit or deletion has touched, with the lines that follow it."""
        sound: list[tuple[int, tuple[str, ...]]] = [(0, ())]
        async for fact in read_all(self._store, self._room):
            if isinstance(fact, Summary) and not fact.stale:
                sound.append((fact.upto, fact.memory))
            elif isinstance(fact, Edited):
                sound = [each for each in sound if each[0] < fact.of]
        after, memory = sound[-1]
        await self._find_edits()
        lines: deque[tuple[str, str]] = deque(maxlen=REREAD_LINES)
        async for fact in read_all(self._store, self._room, after):
            if (
                fact.seq <= work.upto
                and isinstance(fact, Speech)
                and (line := await self._current(fact)).text
            ):
                lines.append((speaker_of(line), shorten(line.text, REREAD_LINE_CHARACTERS)))
        return replace(work, memory=memory, conversation=tuple(lines))

    async def catch_up(self, upto: int) -> None:
        """Index the messages up to this `seq`. If that is cut short, the next call goes on from there."""
        if self._indexed >= upto and not self._changed:
            return
        self._indexing = self._indexing or anyio.Lock(fast_acquire=True)
        async with self._indexing:
            while self._changed or self._indexed < upto:
                index = self._index = self._index or LineIndex()
                if self._changed:
                    await self._revise(index, self._changed[0])
                    continue
                await self._find_edits()
                limit = min(PAGE, upto - self._indexed)
                if not (page := await self._store.read(self._room, self._indexed, limit, REPLAY_BYTES)):
                    return
                for fact in page:
                    if isinstance(fact, Message):
                        await index.add(await self._current(fact))
                    elif isinstance(fact, Response | Delegation):
                        index.note_answered(fact.upto)
                    self._indexed = fact.seq

    async def _revise(self, index: LineIndex, seq: int) -> None:
        """Where the index cannot follow a change, it is built again."""
        is_sound = seq > self._indexed + 1  # The next message may have been indexed in part.
        if seq <= self._indexed:
            await self._find_edits()
            for stored in await self._store.read(self._room, seq - 1, 1):
                is_sound = isinstance(stored, Message) and index.revise(await self._current(stored))
        self._changed = self._changed[1:]
        if not is_sound:
            self._index, self._indexed, self._changed = None, 0, ()

    async def look_up(self, question: str, upto: int) -> list[Message]:
        """The few lines up to this `seq` that bear on a question, oldest first and without their images.

        Of a long message, only the passage that matches is given.
        """
        await self.catch_up(upto)
        if not (index := self._index):
            return []
        lines: dict[int, Message] = {}
        for match in index.search(question, upto):
            await self._fetch(index, match, lines)
            if match in lines:
                for sequel in index.sequels(match, lines[match].text, upto):
                    await self._fetch(index, sequel, lines)
        return [lines[passage] for passage in sorted(lines)]

    async def _find_edits(self) -> None:
        async for fact in read_all(self._store, self._room, self._scanned):
            if isinstance(fact, Edited):
                self._edits[fact.of] = max(fact.seq, self._edits.get(fact.of, 0))
            self._scanned = max(self._scanned, fact.seq)

    async def _current[S: Speech](self, line: S) -> S:
        if seq := self._edits.get(line.seq):
            for edit in await self._store.read(self._room, seq - 1, 1):
                if isinstance(edit, Edited) and isinstance(line, Message):
                    return replace(line, text=edit.text, mentions=edit.mentions)
        return line

    async def _fetch(self, index: LineIndex, passage: int, lines: dict[int, Message]) -> None:
        seq, start, end = index.place(passage)
        overlaps = any(
            other == seq and since < end and start < to for other, since, to in map(index.place, lines)
        )
        if overlaps or len(lines) >= MAX_LINES:
            return
        for stored in await self._store.read(self._room, seq - 1, 1):
            if isinstance(stored, Message) and (fact := await self._current(stored)).text:
                text = "…" * (start > 0) + fact.text[start:end].strip() + "…" * (end < len(fact.text))
                lines[passage] = replace(fact, text=text, frames=(), frame_time=None)
