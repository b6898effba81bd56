"""Reading a room's stored events for its subscribers, so that many of them cost little more than one."""

from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

import anyio

from chimein.core.events import Fact
from chimein.stores import PAGE, Store

REPLAY_BYTES = 128_000


async def read_all(store: Store, room: str, after: int = 0) -> AsyncIterator[Fact]:
    """To the end of the room, in pages so small that few images are held at once."""
    while page := await store.read(room, after, size=REPLAY_BYTES):
        for fact in page:
            yield fact
        after = page[-1].seq


class Page(list[Fact]):
    """A plain list cannot be held weakly."""


class SharedPages:
    """A page is shared for as long as any subscriber holds it. It ends at an image, so each is held once."""

    def __init__(self) -> None:
        self._held: WeakValueDictionary[int, Page] = WeakValueDictionary()
        self._reading = anyio.Lock(fast_acquire=True)

    async def read(self, store: Store, room: str, after: int, upto: int) -> Page:
        """Another subscriber's page may go on past `upto`."""
        async with self._reading:
            if not (page := self._held.get(after)):
                page = Page(await store.read(room, after, min(PAGE, upto - after), REPLAY_BYTES))
                self._held[after] = page
            return page
