"""Listening on an address, and stopping well."""

import socket
from types import FrameType

import uvicorn

from chimein.errors import InputError
from chimein.server.app import create_app
from chimein.server.guard import Access, is_loopback
from chimein.server.handles import Doorkeeper
from chimein.server.limits import MAX_BODY_BYTES
from chimein.server.lobby import Lobby

# Longer than clients keep an idle connection, so that it is they who close it.
KEEP_ALIVE_SECONDS = 75
HANG_UP_SECONDS = 2


def bind(host: str, port: int, access: Access) -> socket.socket:
    """Claim an address. Connections are refused until a `HttpServer` serves it."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host!r}: {error}.") from error
    family, kind, protocol, _, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not access.key and not is_loopback(str(address[0])):
        raise InputError(f"Other machines could reach {host!r}, so set a key in CHIMEIN_API_KEY first.")
    bound = socket.socket(family, kind, protocol)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(address)
    except OSError as error:
        bound.close()
        raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another.") from error
    return bound


def url_of(bound: socket.socket) -> str:
    host, port = bound.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class HttpServer(uvicorn.Server):
    """`await listener.serve([bound])` runs until a signal arrives or `should_exit` is set."""

    def __init__(self, lobby: Lobby, access: Access) -> None:
        config = uvicorn.Config(
            create_app(lobby, access),
            http=Doorkeeper,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws_max_size=MAX_BODY_BYTES,
            ws_per_message_deflate=False,  # Events are small, and each socket would keep a compressor.
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=HANG_UP_SECONDS,
        )
        super().__init__(config)
        self._lobby = lobby

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn's own would raise the signal again, and so end the process before the store is closed.
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Connections stay open while the rooms drain, so that people hear the replies under way."""
        await self._lobby.drain(hurry=lambda: self.force_exit)
        await super().shutdown(sockets)
