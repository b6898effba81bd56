"""Seats agents in chat networks. Each network needs its extra: see `connectors.irc` and `.discord`."""

from chimein.connectors.bridge import connect
from chimein.connectors.network import Bot, Channel, ConnectorError, Incoming, Network

__all__ = ["Bot", "Channel", "ConnectorError", "Incoming", "Network", "connect"]
