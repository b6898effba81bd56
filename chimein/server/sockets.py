"""A room's WebSocket: commands in, events out."""

import math
import time
from contextlib import suppress
from typing import Any

import anyio
from fastapi import APIRouter, WebSocket, WebSocketDisconnect

from chimein.core.events import Error
from chimein.errors import ChimeinError, RoomBusyError
from chimein.runtime.subscription import Subscription
from chimein.server import history
from chimein.server.caller import Caller, calling, require_key
from chimein.server.commands import COMMAND, carry_out
from chimein.server.lobby import Lobby
from chimein.server.paths import ROOMS, Cursor, RoomName
from chimein.server.refusals import EXPECTED, explain
from chimein.server.tokens import MaybeGuest
from chimein.server.views import View, status_of
from chimein.voice import wire

SUBPROTOCOL = "chimein"
RECONNECT = 1012
TOKEN_EXPIRED = 4401
ROOM_DELETED = 4410

# Starlette raises RuntimeError for a send that loses the race with the socket's closing.
_CLIENT_LEFT = (WebSocketDisconnect, RuntimeError)


def routes(lobby: Lobby) -> APIRouter:
    router = APIRouter()

    @router.websocket(ROOMS + "/{room}/ws")
    async def join(
        socket: WebSocket,
        room: RoomName,
        guest: MaybeGuest,
        after: Cursor = 0,
        created: float | None = None,
        reasoning: bool = False,
        html: bool = False,
        status: bool = False,
    ) -> None:
        if reasoning:
            require_key(guest, "read an agent's reasoning")
        if lobby.sockets >= lobby.limits.max_sockets:
            raise RoomBusyError(f"{lobby.sockets:,} WebSockets are open, which is the limit. Try later.")
        lobby.sockets += 1
        try:
            async with calling(lobby, room, guest) as caller:
                # A cursor from before the room was deleted would hide the new room's first events.
                events = caller.room.events(min(after, caller.room.events().cursor), reasoning=reasoning)
                is_same = created is None or created == await history.created_at(lobby.runtime.journal, room)
                await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope["subprotocols"] else None)
                if is_same:
                    await _Conversation(socket, caller, View(guest, html=html), status).run(events)
                else:
                    await socket.close(ROOM_DELETED)
        finally:
            lobby.sockets -= 1

    return router


class _Conversation:
    def __init__(self, socket: WebSocket, caller: Caller, view: View, wants_status: bool) -> None:
        self._socket = socket
        self._caller = caller
        self._view = view
        self._wants_status = wants_status
        self._status: dict[str, Any] | None = None

    async def run(self, events: Subscription) -> None:
        guest = self._caller.guest
        with wire.RemoteLine(self._caller.room) as line:
            async with anyio.create_task_group() as tasks:
                sending = tasks.start_soon(self._send_events, events)
                with anyio.move_on_after(guest.exp - time.time() if guest else math.inf) as token_life:
                    await self._take_commands(line)
                sending.cancel()  # Cancelling the group would leave a reference cycle that holds the room.
        if token_life.cancelled_caught:
            with suppress(*_CLIENT_LEFT):
                await self._socket.close(TOKEN_EXPIRED)

    async def _take_commands(self, line: wire.RemoteLine) -> None:
        while (frame := await self._socket.receive())["type"] == "websocket.receive":
            command = None
            try:
                command = COMMAND.validate_json(frame.get("text") or frame.get("bytes") or "")
                if reply := await carry_out(command, self._caller, line):
                    await self._reply(reply)
            except EXPECTED as error:
                await self._refuse(error, id=getattr(command, "id", None))

    async def _send_events(self, events: Subscription) -> None:
        with suppress(*_CLIENT_LEFT):
            try:
                await self._send_status()
                async for event in events:
                    if self._view.hides(event):
                        continue
                    shown = self._view.show(event)
                    del event  # Or an idle socket would keep the last message's images.
                    await self._socket.send_json(shown)
                    await anyio.lowlevel.checkpoint()  # A long replay still lets the rooms run.
                    if "seq" in shown:
                        await self._send_status()
            except ChimeinError as error:
                await self._refuse(error)
            await self._socket.close(ROOM_DELETED if self._caller.visited.erased else RECONNECT)

    async def _send_status(self) -> None:
        if self._wants_status and (status := status_of(self._caller.room)) != self._status:
            self._status = status
            await self._socket.send_json(status)

    async def _refuse(self, error: Exception, id: str | None = None) -> None:
        """Only this client is told, and nothing is stored. `id` is that of the command that was refused."""
        problem = explain(error)
        event = Error(self._caller.room.name, time.time(), text=problem.message).to_dict()
        await self._reply(event | {"code": problem.code, "id": id})

    async def _reply(self, reply: dict[str, Any]) -> None:
        with suppress(*_CLIENT_LEFT):
            await self._socket.send_json(reply)
