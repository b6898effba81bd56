"""What every store does, and choosing one."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol, Self

from chimein.errors import MissingExtraError, StoreError
from chimein.runtime.events import Fact, Message
from chimein.runtime.journal import PAGE, Journal


class Store(Protocol):
    """`Journal` documents each call."""

    async def __aenter__(self) -> Self: ...
    async def __aexit__(self, *error: object) -> None: ...
    async def append(self, facts: Sequence[Fact]) -> None: ...
    async def read(self, room: str, after: int = 0, limit: int = PAGE) -> list[Fact]: ...
    async def read_recent(self, room: str) -> list[Fact]: ...
    async def find_message(self, room: str, id: str) -> Message | None: ...
    async def last_seq(self, room: str) -> int: ...
    async def rooms(self) -> list[str]: ...
    async def delete(self, room: str) -> None: ...
    async def scrub(self) -> None: ...


def is_url(store: str | os.PathLike[str] | None) -> bool:
    return "://" in str(store)


def open_journal(store: str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """The journal in a SQLite file, in memory, or on NATS. Use it with `async with`."""
    if not is_url(store):
        return Journal(store, create=create)
    if not str(store).startswith(("nats://", "tls://")):
        raise StoreError("The store must be the path of a file, or a URL that begins with nats:// or tls://.")
    if not find_spec("nats"):
        raise MissingExtraError("A NATS store", "nats")
    from chimein.runtime.jetstream.journal import JetStreamJournal

    return JetStreamJournal(str(store), create=create)
