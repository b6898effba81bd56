"""What every store does, the one in memory, and choosing one."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol, Self

from chimein.errors import MissingExtraError, SecondWriterError, StoreError
from chimein.runtime import journal
from chimein.runtime.events import FACT, Fact, Message, Summary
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


class MemoryStore:
    """The facts themselves, for as long as the process lasts."""

    def __init__(self) -> None:
        self._facts: dict[str, list[Fact]] = {}
        self._messages: dict[str, dict[str, Message]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass

    async def append(self, facts: Sequence[Fact]) -> None:
        if not facts:
            return
        room = facts[0].room
        if facts[0].seq != len(self._facts.get(room, ())) + 1:
            raise SecondWriterError(f"Something else has written to the room {room!r}. Open it again.")
        self._facts.setdefault(room, []).extend(facts)
        for fact in facts:
            if isinstance(fact, Message):
                self._messages.setdefault(room, {})[fact.id] = fact

    async def read(self, room: str, after: int = 0, limit: int = PAGE) -> list[Fact]:
        facts, start = self._facts.get(room, []), max(after, 0)
        if limit < 0:
            return facts[start:]
        page, size = [], 0
        for fact in facts[start : start + limit]:
            page.append(fact)
            if (size := size + len(FACT.dump_json(fact))) >= journal.PAGE_CHARACTERS:
                break
        return page

    async def read_recent(self, room: str) -> list[Fact]:
        facts = self._facts.get(room, [])
        return facts[next((fact.upto for fact in reversed(facts) if isinstance(fact, Summary)), 0) :]

    async def find_message(self, room: str, id: str) -> Message | None:
        return self._messages.get(room, {}).get(id)

    async def last_seq(self, room: str) -> int:
        return len(self._facts.get(room, ()))

    async def rooms(self) -> list[str]:
        return sorted(self._facts)

    async def delete(self, room: str) -> None:
        self._facts.pop(room, None)
        self._messages.pop(room, None)

    async def scrub(self) -> None:
        """There is no file to keep a trace."""


def is_url(store: str | os.PathLike[str] | None) -> bool:
    return "://" in str(store)


def open_journal(store: str | os.PathLike[str] | None, *, create: bool = True) -> Store:
    """The journal in a SQLite file, in memory, or on NATS. Use it with `async with`."""
    if store is None or store == ":memory:":
        return MemoryStore()
    if not is_url(store):
        return Journal(store, create=create)
    if not str(store).startswith(("nats://", "tls://")):
        raise StoreError("The store must be the path of a file, or a URL that begins with nats:// or tls://.")
    if not find_spec("nats"):
        raise MissingExtraError("A NATS store", "nats")
    from chimein.runtime.jetstream.journal import JetStreamJournal

    return JetStreamJournal(str(store), create=create)
