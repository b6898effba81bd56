"""IRC. irctokens reads and writes the lines."""

from chimein.errors import MissingExtraError

try:
    import irctokens  # noqa: F401
except ImportError as error:
    raise MissingExtraError("The IRC connector", "irc") from error

from chimein.connectors.irc.client import Irc
from chimein.connectors.irc.settings import IrcSettings

__all__ = ["Irc", "IrcSettings"]
