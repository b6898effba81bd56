"""Rooms over HTTP and WebSocket, a page to join them, and the JoyVL interface."""

from chimein.server.app import create_app
from chimein.server.guard import Access
from chimein.server.limits import Limits
from chimein.server.lobby import Lobby

__all__ = ["Access", "Limits", "Lobby", "create_app"]
