"""Finding the old lines of a room that bear on a question."""

from dataclasses import replace

import anyio

from chimein.core.events import Delegation, Message, Response
from chimein.runtime.line_index import LineIndex
from chimein.stores import PAGE, Store

MAX_LINES = 5


class Recall:
    """Its index is built in memory from the store, so it works on every store and goes when the room closes.

    It costs nothing until it is given a `seq` above 0. Both calls raise `StoreError` if the store does.
    """

    __slots__ = ("_index", "_indexed", "_indexing", "_room", "_store")

    def __init__(self, store: Store, room: str) -> None:
        self._store = store
        self._room = room
        self._indexed = 0
        self._index: LineIndex | None = None
        self._indexing: anyio.Lock | None = None

    async def catch_up(self, upto: int) -> None:
        """Index the messages up to this `seq`. If that is cut short, the next call goes on from there."""
        if self._indexed >= upto:
            return
        index = self._index = self._index or LineIndex()
        self._indexing = self._indexing or anyio.Lock(fast_acquire=True)
        async with self._indexing:
            while self._indexed < upto:
                page = await self._store.read(self._room, self._indexed, min(PAGE, upto - self._indexed))
                if not page:
                    return
                for fact in page:
                    if isinstance(fact, Message):
                        await index.add(fact)
                    elif isinstance(fact, Response | Delegation):
                        index.note_answered(fact.upto)
                    self._indexed = fact.seq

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

    async def _fetch(self, index: LineIndex, passage: int, lines: dict[int, Message]) -> None:
        seq, start, end = index.place(passage)
        overlaps = any(
            other == seq and since < end and start < to for other, since, to in map(index.place, lines)
        )
        if overlaps or len(lines) >= MAX_LINES:
            return
        for fact in await self._store.read(self._room, seq - 1, 1):
            if isinstance(fact, Message):
                text = "…" * (start > 0) + fact.text[start:end].strip() + "…" * (end < len(fact.text))
                lines[passage] = replace(fact, text=text, frames=(), frame_time=None)
