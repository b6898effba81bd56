"""What all the parts of the core share: the room's state, its settings and the time."""

from chimein.agents.times import Clock
from chimein.core.events import Fact
from chimein.core.settings import Settings
from chimein.core.state import State

Origins = frozenset[int]
"""The messages, by `seq`, that led to something. Their senders may be waiting for it to settle."""
NO_ORIGINS: Origins = frozenset()


class Context:
    def __init__(self, room: str, state: State, settings: Settings, epoch: float) -> None:
        self.room = room
        self.state = state
        self.settings = settings
        self.epoch = epoch
        self.now = 0.0
        self.opened_at: float | None = None
        """When the room was reopened, if it was."""
        self.aloud = False
        """Whether a voice line is open."""
        self.origins: dict[int, Origins] = {}
        """For the facts that agents have yet to deal with. It is not stored, as senders do not outlive us."""

    @property
    def timezone(self) -> str | None:
        return self.state.configured.timezone or self.settings.timezone

    @property
    def clock(self) -> Clock:
        return Clock(self.epoch + self.now, self.timezone)

    def stamp(self) -> tuple[str, float, int]:
        """The first three fields of the next fact."""
        return self.room, self.now, self.state.seq + 1

    def record[F: Fact](self, fact: F, origins: Origins = NO_ORIGINS) -> F:
        """Apply a new fact to the state. The caller must yield it, so that it is stored as well."""
        self.state.apply(fact)
        if origins:
            self.origins[fact.seq] = origins
        if self.origins:
            seats = self.state.seats.values()
            self.origins = {
                seq: each for seq, each in self.origins.items() if any(seq in s.inbox for s in seats)
            }
        return fact
