"""Where a room's facts are. JetStream finds a record by its position, and knows nothing of seqs or ids."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple, Self

import anyio
from pydantic import TypeAdapter

from chimein.core.events import Fact, Message, Summary
from chimein.stores.jetstream.alarms import Alarm
from chimein.stores.jetstream.records import Rewrites

MAX_COPIED_BYTES = 2048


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


_ENTRIES = TypeAdapter(list[Entry])


def facts_in(body: bytes) -> bytes:
    """The lines of facts in an append or a page."""
    return body.partition(b"\n")[2] if body.startswith(b"[") else body


@dataclass(slots=True)
class Index:
    """A cache, which can always be rebuilt from the appends."""

    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    origin: int = 0
    """The position of the first append, which tells a room from an erased one of the same name."""
    positions: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)
    """Where to read each append: at its own position, or at that of a page with a copy of it."""
    last_seqs: list[int] = field(default_factory=list)
    ids: dict[str, int] = field(default_factory=dict)
    """The position of the append that holds each message."""
    summarised: int = 0
    unsaved: list[tuple[Entry, bytes]] = field(default_factory=list)
    """The entries that no stored page holds yet, each with its facts if they are small."""
    recent: list[Fact] | None = None
    """What the room needs to reopen, if it has been read ahead and nothing has changed since."""
    tip: int = 0
    """The position of the room's last record, which the next append must follow."""
    alarm: Alarm | None = None
    rewrites: Rewrites = field(default_factory=Rewrites)

    @property
    def last_seq(self) -> int:
        return self.last_seqs[-1] if self.last_seqs else 0

    def add(self, entry: Entry, facts: bytes = b"") -> None:
        if entry.position > self.tip:
            self.tip, self.recent = entry.position, None
            self.origin = self.origin or entry.position
            self.positions.append(entry.position)
            self.sources.append(entry.position)
            self.last_seqs.append(entry.last_seq)
            self.ids.update(dict.fromkeys(entry.ids, entry.position))
            self.summarised = entry.summarised or self.summarised
            self.unsaved.append((entry, facts if len(facts) <= MAX_COPIED_BYTES else b""))

    def next_page(self) -> bytes:
        """A line of entries. A copy of their facts follows if all are small, so one call reads them all."""
        entries, facts = zip(*self.unsaved, strict=True)
        return b"\n".join([_ENTRIES.dump_json(list(entries)), *(facts if all(facts) else ())])

    def add_page(self, position: int, page: bytes) -> None:
        """It may be older than the index, since a stale owner can store a page before it is fenced."""
        line, _, facts = page.partition(b"\n")
        entries = _ENTRIES.validate_json(line)
        for entry in entries:
            self.add(entry)
        self.unsaved = [each for each in self.unsaved if each[0].position > entries[-1].position]
        if facts:
            end = bisect_right(self.last_seqs, entries[-1].last_seq)
            self.sources[end - len(entries) : end] = [position] * len(entries)

    def drop_copies(self) -> None:
        """They may hold text that has since been deleted."""
        self.unsaved, self.recent = [(entry, b"") for entry, _ in self.unsaved], None

    def clear(self, tip: int) -> None:
        self.positions, self.sources, self.last_seqs, self.ids, self.unsaved = [], [], [], {}, []
        self.alarm = None
        self.origin, self.summarised, self.tip, self.recent = 0, 0, tip, None
