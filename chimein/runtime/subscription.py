"""A reader of one room's events."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Self

import anyio

from chimein.core.events import Decision, Delta, Event, Fact, Phrase, Progress, Prompt, Reasoning
from chimein.runtime.replay import Page, SharedPages
from chimein.stores import Store
from chimein.stores.base import size_of

MAX_BUFFERED = 2048
MAX_BUFFERED_BYTES = 16_000_000
"""A room's subscribers all buffer the same events, so this bounds them together."""


class Subscription:
    """Yields each stored event once and in order, with the live ones between them.

    A reader never slows the room. One that falls too far behind misses the live events, and catches up
    from the journal. There is nothing to close: just stop reading.
    """

    def __init__(self, journal: Store, room: str, *, after: int, head: int, reasoning: bool) -> None:
        self.cursor = after
        """The `seq` of the last stored event read. Subscribe with `after=cursor` to go on from there."""
        self._journal = journal
        self._room = room
        self._head = head
        self._reasoning = reasoning
        self._buffer: deque[Event] = deque()
        self._bytes = 0
        """The size of the events buffered since the reader last had none left."""
        self.pages: Callable[[], SharedPages] = SharedPages
        """The room's `Readers` puts its own here."""
        self._page: Page | None = None
        self._behind = after < head
        self._arrived: anyio.Event | None = None
        self._ended = False
        self._error: Exception | None = None

    def push(self, event: Event) -> None:
        if self._ended or (isinstance(event, Reasoning) and not self._reasoning):
            return
        self._head = event.seq or self._head
        if not self._buffer:
            self._bytes = 0
        elif len(self._buffer) >= MAX_BUFFERED or self._bytes >= MAX_BUFFERED_BYTES:
            self._buffer.clear()
            self._behind = True
        if not self._behind and not 0 < event.seq <= self.cursor:
            self._buffer.append(event)
            self._bytes += size_of(event) if event.seq else len(getattr(event, "text", ""))
        if self._arrived:
            self._arrived.set()

    def rewrite(self, facts: Mapping[int, Fact]) -> None:
        """Any prompt or reasoning that is unread may hold the old words, and so may an old reply's deltas."""
        kept, is_changed = deque[Event](), False
        for event in reversed(self._buffer):
            is_changed = event.seq in facts if isinstance(event, Decision) else is_changed
            if not (
                isinstance(event, Prompt | Reasoning | Progress)
                or (is_changed and isinstance(event, Delta | Phrase))
            ):
                kept.appendleft(facts.get(event.seq, event))
        self._buffer, self._page = kept, None

    def end(self, error: Exception | None = None) -> None:
        """Finish, or raise `error`, once everything pushed so far has been read."""
        if not self._ended:
            self._ended, self._error = True, error
        if self._arrived:
            self._arrived.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._buffer:
            self._behind = self._behind and self.cursor < self._head
            if self._behind:
                self._page = await self.pages().read(self._journal, self._room, self.cursor, self._head)
                if not self._page:
                    raise StopAsyncIteration
                self._buffer.extend(self._page[: self._head - self.cursor])
                continue
            self._page = None
            if self._ended:
                raise self._error or StopAsyncIteration
            self._arrived = anyio.Event()
            await self._arrived.wait()
        event = self._buffer.popleft()
        self.cursor = event.seq or self.cursor
        if self.cursor >= self._head:
            self._behind = False
        return event
