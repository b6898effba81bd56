"""Where the parts of the core record what they decide."""

from chimein.core.commands import Command
from chimein.core.events import Event, Fact
from chimein.core.settings import Settings
from chimein.core.state import NO_ORIGINS, State


class Ledger:
    """A fact changes the state at once. Nobody else learns of it until the driver has stored the outbox."""

    def __init__(self, room: str, state: State, settings: Settings) -> None:
        self.room = room
        self.state = state
        self.settings = settings
        self.now = 0.0
        self.outbox: list[Event | Command] = []

    def stamp(self) -> tuple[str, float, int]:
        """The first three fields of the next fact."""
        return self.room, self.now, self.state.seq + 1

    def record(self, fact: Fact, origins: frozenset[int] = NO_ORIGINS) -> None:
        self.state.apply(fact, origins)
        self.outbox.append(fact)
