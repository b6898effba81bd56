"""What a chat network and the bridge agree on."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Protocol, runtime_checkable

from chimein.errors import ChimeinError

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 60.0


class ConnectorError(ChimeinError):
    """A chat network could not be reached, or refused the bot."""


class Bot(Enum):
    """Stands for the bot's own account, whatever it is called there."""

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
class Attachment:
    name: str
    fetch_image: Callable[[], Awaitable[bytes]] | None = None
    """Set if the file is an image. It raises `ConnectorError` if the image cannot be had."""


@dataclass(frozen=True, slots=True)
class Incoming:
    """A message. The bot's own are passed on only as `context`."""

    channel: Channel
    id: str
    speaker: str | Bot
    text: str
    bot: bool = False
    reply_to: str | Bot | None = None
    mentions: tuple[str | Bot, ...] = ()
    _: KW_ONLY
    user: str | None = None
    """The speaker's account, which outlasts a change of name."""
    attachments: tuple[Attachment, ...] = ()
    context: bool = False
    """Whether it was said earlier, so that the agent is to know of it and not to answer it."""
    thread: str | None = None
    """The address for its answer, if that is not the channel's."""
    fetch_opener: Callable[[], Awaitable[Incoming | None]] | None = None
    """Gets the message that its thread began from, with which the thread's room begins too."""


@dataclass(frozen=True, slots=True)
class Edited:
    """A message as it now reads."""

    message: Incoming

    @property
    def channel(self) -> Channel:
        return self.message.channel


@dataclass(frozen=True, slots=True)
class Deleted:
    channel: Channel
    id: str


Change = Incoming | Edited | Deleted
Hear = Callable[[Change], None]


class Network(Protocol):
    async def listen(self, hear: Hear) -> None:
        """Pass on each change, reconnecting as needed, until cancelled. `hear` never waits."""

    async def send(self, address: str, text: str) -> None:
        """Make untrusted text safe and deliver it, waiting out any disconnection."""


@runtime_checkable
class FindsChannels(Protocol):
    """A network on which the agent can speak first, in a channel that has not been heard from."""

    def has_room(self, room: str) -> bool:
        """Whether a room of this name would be one of the bot's channels."""

    async def find_channel(self, room: str) -> Channel:
        """The channel of such a room. It waits until the bot is connected."""


@runtime_checkable
class ShowsTyping(Protocol):
    async def show_typing(self, address: str, message: str) -> None:
        """Show that an answer to the message with this id is coming, until cancelled. It never raises."""


def pauses() -> Iterator[float]:
    """Ever longer waits between attempts, without end."""
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(pause * 2, LONGEST_PAUSE)
