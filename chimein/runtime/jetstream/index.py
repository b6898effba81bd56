"""Where a room's facts are. JetStream finds a record by its position, and knows nothing of seqs or ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple, Self

import anyio
from pydantic import TypeAdapter

from chimein.runtime.events import Fact, Message, Summary


def digest(id: str) -> str:
    return blake2b(id.encode(), digest_size=12).hexdigest()


class Entry(NamedTuple):
    """What one append holds."""

    position: int
    last_seq: int
    ids: list[str]
    """The digests of its messages' ids."""
    summarised: int
    """The `upto` of its last summary, or 0."""

    @classmethod
    def of(cls, position: int, facts: Sequence[Fact]) -> Self:
        ids = [digest(fact.id) for fact in facts if isinstance(fact, Message)]
        summaries = [fact.upto for fact in facts if isinstance(fact, Summary)]
        return cls(position, facts[-1].seq, ids, summaries[-1] if summaries else 0)


ENTRIES = TypeAdapter(list[Entry])


@dataclass(slots=True)
class Index:
    """A cache, which can always be rebuilt from the appends."""

    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    positions: list[int] = field(default_factory=list)
    last_seqs: list[int] = field(default_factory=list)
    ids: dict[str, int] = field(default_factory=dict)
    """The position of the append that holds each message."""
    summarised: int = 0
    unsaved: list[Entry] = field(default_factory=list)
    """The entries that no stored page of the index holds yet."""
    recent: list[Fact] | None = None
    """What the room needs to reopen, if it has been read ahead and nothing has changed since."""
    tip: int = 0
    """The position of the room's last record, which the next append must follow."""

    @property
    def origin(self) -> int:
        """Tells a room from an erased one of the same name."""
        return self.positions[0] if self.positions else 0

    @property
    def last_seq(self) -> int:
        return self.last_seqs[-1] if self.last_seqs else 0

    def add(self, entry: Entry) -> None:
        if entry.position > self.tip:
            self.tip, self.recent = entry.position, None
            self.positions.append(entry.position)
            self.last_seqs.append(entry.last_seq)
            self.ids.update(dict.fromkeys(entry.ids, entry.position))
            self.summarised = entry.summarised or self.summarised
            self.unsaved.append(entry)

    def clear(self, tip: int) -> None:
        self.positions, self.last_seqs, self.ids, self.unsaved = [], [], {}, []
        self.summarised, self.tip, self.recent = 0, tip, None
