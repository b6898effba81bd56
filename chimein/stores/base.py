"""What every store does."""

from collections.abc import Callable, Sequence
from typing import Protocol, Self

from chimein.core.events import Event, Fact, Message
from chimein.errors import StoreError

FORMAT_VERSION = 2
"""Format 2 has more kinds of fact and more fields than format 1, whose facts are all valid in it."""
PAGE = 500
PAGE_BYTES = 8_000_000


class Store(Protocol):
    """`Journal` documents each call. Once a store is open its errors reach people, so they name no path."""

    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, *error: object) -> None: ...
    async def append(self, facts: Sequence[Fact]) -> None: ...
    async def rewrite(self, facts: Sequence[Fact]) -> None: ...
    async def read(
        self, room: str, after: int = 0, limit: int = PAGE, size: int = PAGE_BYTES
    ) -> list[Fact]: ...
    async def read_recent(self, room: str) -> list[Fact]: ...
    async def find_message(self, room: str, id: str) -> Message | None: ...
    async def last_seq(self, room: str) -> int: ...
    async def rooms(self) -> list[str]: ...
    async def next_due(self, room: str) -> float | None: ...
    async def watch_alarms(self, tell: Callable[[str, float], None]) -> None: ...
    async def delete(self, room: str) -> None: ...
    async def scrub(self) -> None: ...
    async def check(self) -> None: ...


def due_times(facts: Sequence[Fact]) -> list[float | None]:
    """The room's next due time after each of these facts that changed its schedules."""
    return [fact.next_due for fact in facts if hasattr(fact, "next_due")]


def refuse_if_newer(what: object, version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{what} has format version {version}, and this chimein reads up to {FORMAT_VERSION}. "
            "Upgrade chimein."
        )


def size_of(event: Event) -> int:
    """About how many bytes it takes, counting only the fields that can be large."""
    event = getattr(event, "result", event)
    attached = getattr(event, "frames", None) or getattr(event, "media", ())
    return 200 + len(getattr(event, "text", "")) + sum(map(len, attached))
