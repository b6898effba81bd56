"""Who is reading a room's events."""

from collections.abc import Callable, Sequence
from weakref import WeakSet, ref

from chimein.core.events import Event, Fact
from chimein.runtime.replay import SharedPages
from chimein.runtime.subscription import Subscription


class Readers:
    """They are held weakly, so that a reader whom nobody holds costs nothing."""

    __slots__ = ("_ended", "_following", "_pages")

    def __init__(self) -> None:
        self._following: dict[ref[Subscription], int] = {}
        self._ended: WeakSet[Subscription] | None = None
        """They get no more events, but may not have read those that they have."""
        self._pages: SharedPages | None = None

    def add(self, reader: Subscription, following: int = 0) -> None:
        """`following` is the `seq` of the message that it waits on, or 0 for the whole room."""
        self._following[ref(reader, self._forget)] = following
        reader.pages = self._share_pages

    def push(self, event: Event) -> None:
        for held in self._following.copy():
            if reader := held():
                reader.push(event)

    def end_settled(self, find_unsettled: Callable[[], set[int]]) -> None:
        """End those whose message has no turn or job left."""
        if not any(self._following.values()):
            return
        unsettled = find_unsettled()
        for held, seq in self._following.copy().items():
            if seq and seq not in unsettled and (reader := held()):
                reader.end()
                del self._following[held]
                self._ended = WeakSet() if self._ended is None else self._ended
                self._ended.add(reader)

    def rewrite(self, facts: Sequence[Fact]) -> None:
        """Nobody gets the old form of these facts from a buffer or a page."""
        self._pages, by_seq = None, {fact.seq: fact for fact in facts}
        for reader in [*(held() for held in self._following.copy()), *(self._ended or ())]:
            if reader:
                reader.rewrite(by_seq)

    def end_all(self, error: Exception | None) -> None:
        for held in self._following.copy():
            if reader := held():
                reader.end(error)

    def _share_pages(self) -> SharedPages:
        """They are made on demand, since most rooms are never replayed."""
        self._pages = self._pages or SharedPages()
        return self._pages

    def _forget(self, reader: ref[Subscription]) -> None:
        """The garbage collector may call this at any time, so loops over the readers take a copy."""
        self._following.pop(reader, None)
