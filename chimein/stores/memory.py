"""The store that keeps nothing on disk."""

from collections.abc import Callable, Sequence
from typing import Self

from chimein.core.events import Fact, Message, Summary
from chimein.errors import SecondWriterError
from chimein.stores.base import PAGE, PAGE_BYTES, due_times, size_of


class MemoryStore:
    """The facts themselves, for as long as the process lasts."""

    def __init__(self) -> None:
        self._facts: dict[str, list[Fact]] = {}
        self._messages: dict[str, dict[str, Message]] = {}
        self._due: dict[str, float | None] = {}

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
        self._note_messages(facts)
        if due := due_times(facts):
            self._due[room] = due[-1]

    async def rewrite(self, facts: Sequence[Fact]) -> None:
        for fact in facts:
            if fact.seq <= len(stored := self._facts.get(fact.room, [])):
                stored[fact.seq - 1] = fact
                self._note_messages([fact])

    async def read(self, room: str, after: int = 0, limit: int = PAGE, size: int = PAGE_BYTES) -> list[Fact]:
        facts, start = self._facts.get(room, []), max(after, 0)
        if limit < 0:
            return facts[start:]
        page = []
        for fact in facts[start : start + limit]:
            page.append(fact)
            if (size := size - size_of(fact)) <= 0:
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

    async def next_due(self, room: str) -> float | None:
        return self._due.get(room)

    async def watch_alarms(self, tell: Callable[[str, float], None]) -> None:
        for room, due in self._due.items():
            if due is not None:
                tell(room, due)

    async def delete(self, room: str) -> None:
        self._facts.pop(room, None)
        self._messages.pop(room, None)
        self._due.pop(room, None)

    async def scrub(self) -> None:
        """There is no file to keep a trace."""

    async def check(self) -> None:
        """There is nothing that can fail."""

    def _note_messages(self, facts: Sequence[Fact]) -> None:
        for fact in facts:
            if isinstance(fact, Message):
                self._messages.setdefault(fact.room, {})[fact.id] = fact
