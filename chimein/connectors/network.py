"""What a chat network and the bridge agree on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from chimein.errors import ChimeinError

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60.0


class ConnectorError(ChimeinError):
    """A chat network could not be reached, or refused the bot."""


class Bot(Enum):
    """Stands for the bot's own account in `reply_to` and `mentions`, whatever it is called there."""

    ITSELF = "itself"


@dataclass(frozen=True, slots=True)
class Channel:
    """A place on a network where people talk."""

    room: str
    address: str
    """Where `Network.send` delivers."""
    alias: str
    """What the bot is called there."""
    private: bool = False


@dataclass(frozen=True, slots=True)
class Incoming:
    """A message from anyone but the bot."""

    channel: Channel
    id: str
    speaker: str
    text: str
    bot: bool = False
    reply_to: str | Bot | None = None
    mentions: tuple[str | Bot, ...] = ()


class Network(Protocol):
    async def listen(self, hear: Callable[[Incoming], None]) -> None:
        """Pass on each message, reconnecting as needed, until cancelled. `hear` never waits."""

    async def send(self, address: str, text: str) -> None:
        """Make untrusted text safe and deliver it, waiting out any disconnection."""


def pauses() -> Iterator[float]:
    """Ever longer waits between attempts, without end."""
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(pause * 2, LONGEST_PAUSE)
