"""Refusing connections before the process runs out of file handles, when it could no longer answer any."""

import asyncio
import os
import sys
import time
from http import HTTPStatus
from typing import ClassVar, cast

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from chimein.log import log
from chimein.server.refusals import refuse

MAX_KEPT_FREE = 512
REFUSAL_SECONDS = 1.0
LOG_EVERY_SECONDS = 60.0

STATUS = "out_of_files"
CAUSE = "The server has no file handles left for more connections. Try again later."


def are_short() -> bool:
    """Whether a new connection would be refused."""
    try:
        os.close(handle := os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return True
    return _spare_share(handle) < 1


def _spare_share(handle: int) -> float:
    """How much is left of the handles that are kept free for the store, the model and refusals.

    A new handle gets the lowest number that is free, so its number tells how many are in use.
    """
    if sys.platform == "win32" or (limit := os.sysconf("SC_OPEN_MAX")) < 0:
        return 1
    return (limit - handle) / min(limit // 8, MAX_KEPT_FREE)


class Doorkeeper(HttpToolsProtocol):
    """uvicorn's protocol, for the connections that there are handles for."""

    _logged_at: ClassVar[float] = -LOG_EVERY_SECONDS

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if (spare := _spare_share(transport.get_extra_info("socket").fileno())) >= 1:
            super().connection_made(transport)
            return
        if (now := time.monotonic()) - Doorkeeper._logged_at >= LOG_EVERY_SECONDS:
            Doorkeeper._logged_at = now
            log.warning("out_of_file_handles", fix="Raise the limit, with `ulimit -n` or LimitNOFILE.")
        transport.set_protocol(refusal := _Refusal())
        refusal.connection_made(transport)
        if spare < 0.5:  # Refusals that wait for their requests would take the rest.
            refusal.data_received(b"")
            transport.close()


class _Refusal(asyncio.Protocol):
    """Answers one request. Closing before the client does could reset the connection, and lose the answer."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._answered = cast(asyncio.Transport, transport), False
        asyncio.get_running_loop().call_later(REFUSAL_SECONDS, transport.close)

    def data_received(self, data: bytes) -> None:
        if self._answered:
            return
        self._answered = True
        health = JSONResponse({"status": STATUS, "detail": CAUSE}, 503)
        reply = health if data.startswith(b"GET /health") else refuse(HTTPException(429, CAUSE))
        status = f"HTTP/1.1 {reply.status_code} {HTTPStatus(reply.status_code).phrase}".encode()
        headers = [b": ".join(header) for header in reply.raw_headers]
        self._transport.write(b"\r\n".join([status, *headers, b"connection: close", b"", reply.body]))
