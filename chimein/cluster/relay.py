"""Passing a request or a WebSocket to the node that runs its room."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import unquote

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chimein.agents.agent import check_name
from chimein.cluster.leases import LEASE_SECONDS, RENEW_SECONDS
from chimein.cluster.links import Link, Switchboard
from chimein.errors import ChimeinError, RoomClosedError
from chimein.log import log
from chimein.server.joyvl import InSession
from chimein.server.refusals import refuse
from chimein.server.sockets import RECONNECT

ATTEMPTS = int(4 * LEASE_SECONDS / RENEW_SECONDS)

_ROOM_PATH = re.compile(r"/v1/rooms/([^/]+)")
_NEEDS_OPEN_ROOM = re.compile(r"/v1/rooms/[^/]+/(?:schedules|jobs)/?")
_SESSION_PATHS = ("/v1/chat/completions", "/reset", "/v1/streaming/reset", "/v1/streaming/persona")
_RELAYED = "chimein.relayed"
_CLIENT_LEFT = (OSError, RuntimeError)
_CARRIED = (
    *("type", "asgi", "http_version", "method", "scheme", "path", "raw_path", "query_string"),
    *("headers", "subprotocols", "extensions"),
)


class Relay:
    """Middleware. `locate` gives the node that runs a room, or None for this one."""

    def __init__(
        self, app: ASGIApp, board: Switchboard, locate: Callable[[str], Awaitable[str | None]]
    ) -> None:
        self._app = app
        self._board = board
        self._locate = locate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _RELAYED in scope or _only_reads_store(scope):
            await self._app(scope, receive, send)
            return
        with suppress(ClientDisconnect):
            if scope["type"] == "http":
                first: Message = {"type": "http.request", "body": await Request(scope, receive).body()}
            else:
                first = await receive()
            try:
                if (room := _room_of(scope, first)) and await self._pass_on(
                    room, scope, first, receive, send
                ):
                    return
            except ChimeinError as error:
                await refuse(error)(scope, receive, send)
                return
            await self._app(scope, _starting_with(first, receive), send)

    async def _pass_on(self, room: str, scope: Scope, first: Message, receive: Receive, send: Send) -> bool:
        """Returns False if the room is this node's."""
        for _ in range(ATTEMPTS):
            if (owner := await self._locate(room)) is None:
                return False
            last: Message | None = None
            async with self._board.call(owner) as link, anyio.create_task_group() as tasks:
                await link.send([{key: scope[key] for key in _CARRIED if key in scope}, first])
                if scope["type"] == "websocket":
                    tasks.start_soon(_pass_input, receive, link)
                while reply := await link.receive():
                    with suppress(*_CLIENT_LEFT):
                        await send(last := reply)
                tasks.cancel_scope.cancel()
            if link.may_have_arrived:
                with suppress(*_CLIENT_LEFT):
                    await _conclude(last, scope, receive, send)
                return True
            await anyio.sleep(RENEW_SECONDS)  # Nobody is listening, so the owner's lease is running out.
        raise RoomClosedError(f"The node that runs {room!r} cannot be reached. Try again.")


async def answer(app: ASGIApp, link: Link) -> None:
    """Serve what another node has passed on."""
    scope, first = await link.receive()
    scope |= {_RELAYED: True, "headers": [tuple(header) for header in scope["headers"]]}
    try:
        await app(scope, _starting_with(first, link.receive), link.send)
    except Exception as error:  # One request's fault must not stop the node.
        log.error("relayed_request_failed", error=type(error).__name__)
    await link.send(None)


def _only_reads_store(scope: Scope) -> bool:
    """Any node can do that."""
    return scope.get("method") in ("GET", "HEAD") and not _NEEDS_OPEN_ROOM.fullmatch(scope["path"])


def _room_of(scope: Scope, first: Message) -> str | None:
    """None if it names no room, or is so malformed that any node can refuse it."""
    with suppress(ValueError):
        if scope["type"] == "http" and scope["path"] in _SESSION_PATHS:
            body = first["body"].strip().removeprefix(b"null") or b"{}"
            room = InSession.model_validate_json(body).room(Request(scope))
        elif found := _ROOM_PATH.match(scope["path"]):
            room = unquote(found[1], errors="surrogateescape")
        else:
            return None
        check_name("A room's name", room)
        return room
    return None


def _starting_with(first: Message, receive: Receive) -> Receive:
    unread = [first]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


async def _pass_input(receive: Receive, link: Link) -> None:
    while (frame := await receive())["type"] != "websocket.disconnect":
        await link.send(frame)
    await link.send(frame)
    link.scope.cancel()


async def _conclude(last: Message | None, scope: Scope, receive: Receive, send: Send) -> None:
    """Tell the client, if the owner was lost before it had finished."""
    if last is None:
        lost = "The room's node was lost, perhaps after storing the message. Send it again with the same id."
        await refuse(HTTPException(504, lost))(scope, receive, send)
    elif last["type"] in ("websocket.accept", "websocket.send"):
        await send({"type": "websocket.close", "code": RECONNECT})
