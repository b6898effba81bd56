"""Seats agents in chat networks. Each of `irc`, `discord`, `slack` and `telegram` needs its extra."""

from chimein.connectors.bridge import connect
from chimein.connectors.network import (
    Attachment,
    Bot,
    Channel,
    ConnectorError,
    Deleted,
    Edited,
    FindsChannels,
    Incoming,
    Network,
    ShowsTyping,
)

__all__ = [
    "Attachment",
    "Bot",
    "Channel",
    "ConnectorError",
    "Deleted",
    "Edited",
    "FindsChannels",
    "Incoming",
    "Network",
    "ShowsTyping",
    "connect",
]
