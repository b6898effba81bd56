"""A room's WebSocket: messages and commands in, events out."""

import time
from contextlib import suppress
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Discriminator, Tag, TypeAdapter

from chimein.core.events import Error
from chimein.errors import ChimeinError, RoomBusyError
from chimein.runtime.subscription import Subscription
from chimein.server.lobby import Lobby, OpenRoom
from chimein.server.refusals import EXPECTED, explain
from chimein.server.rooms import Cursor, NewMessage, RoomName
from chimein.voice import wire

SUBPROTOCOL = "chimein"
RECONNECT = 1012
ROOM_DELETED = 4410


class Cancel(BaseModel):
    type: Literal["cancel"]
    job: str

    async def deliver(self, lobby: Lobby, visited: OpenRoom) -> None:
        visited.room.cancel(self.job)


def _tag(value: Any) -> str:
    kind = str(value.get("type", "message")) if isinstance(value, dict) else "message"
    return "voice" if kind in wire.TYPES else kind


Incoming = (
    Annotated[NewMessage, Tag("message")]
    | Annotated[Cancel, Tag("cancel")]
    | Annotated[wire.VoiceMessage, Tag("voice")]
)
"""What a client may send."""

_INCOMING: TypeAdapter[Incoming] = TypeAdapter(Annotated[Incoming, Discriminator(_tag)])


def routes(lobby: Lobby) -> APIRouter:
    router = APIRouter()

    @router.websocket("/v1/rooms/{room}/ws")
    async def join(socket: WebSocket, room: RoomName, after: Cursor = 0, reasoning: bool = False) -> None:
        if lobby.sockets >= lobby.limits.max_sockets:
            raise RoomBusyError(f"{lobby.sockets:,} WebSockets are open, which is the limit. Try later.")
        lobby.sockets += 1
        try:
            async with lobby.visit(room) as visited:
                # A cursor from before the room was deleted would hide the new room's first events.
                events = visited.room.events(min(after, visited.room.events().cursor), reasoning=reasoning)
                await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
                with wire.RemoteLine(visited.room) as line:
                    await _converse(socket, lobby, visited, events, line)
        finally:
            lobby.sockets -= 1

    return router


async def _converse(
    socket: WebSocket, lobby: Lobby, visited: OpenRoom, events: Subscription, line: wire.RemoteLine
) -> None:
    async with anyio.create_task_group() as tasks:
        sending = tasks.start_soon(_send_events, socket, visited, events)
        while (frame := await socket.receive())["type"] == "websocket.receive":
            incoming = None
            try:
                incoming = _INCOMING.validate_json(frame.get("text") or frame.get("bytes") or "")
                await _deliver(incoming, lobby, visited, line)
            except EXPECTED as error:
                await _send_error(socket, visited, error, id=getattr(incoming, "id", None))
        sending.cancel()  # Cancelling the group would leave a reference cycle that holds the room.


async def _deliver(incoming: Incoming, lobby: Lobby, visited: OpenRoom, line: wire.RemoteLine) -> None:
    if isinstance(incoming, NewMessage | Cancel):
        await incoming.deliver(lobby, visited)
        return
    if isinstance(incoming, wire.Words):  # They will be stored, so they count as a message does.
        lobby.admit(visited)
    line.take(incoming)
    await anyio.lowlevel.checkpoint()  # A flood still lets the rooms run.


async def _send_events(socket: WebSocket, visited: OpenRoom, events: Subscription) -> None:
    # Starlette raises RuntimeError for a send that loses the race with the socket's closing.
    with suppress(WebSocketDisconnect, RuntimeError):
        try:
            async for event in events:
                shown = event.to_dict()
                del event  # Or an idle socket would keep the last message's images.
                await socket.send_json(shown)
                await anyio.lowlevel.checkpoint()  # A long replay still lets the rooms run.
        except ChimeinError as error:
            await _send_error(socket, visited, error)
        await socket.close(ROOM_DELETED if visited.erased else RECONNECT)


async def _send_error(socket: WebSocket, visited: OpenRoom, error: Exception, id: str | None = None) -> None:
    """Only this client is told, and nothing is stored. `id` is that of the message that was refused."""
    problem = explain(error)
    event = Error(visited.room.name, time.time(), text=problem.message).to_dict()
    with suppress(WebSocketDisconnect, RuntimeError):
        await socket.send_json(event | {"code": problem.code, "id": id})
