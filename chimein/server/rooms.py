"""The HTTP calls on whole rooms: finding, reading, setting up and erasing them, and letting guests in."""

import time
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from chimein.runtime.messages import new_message
from chimein.server import history, tokens
from chimein.server.bodies import NewToken, RoomSettings
from chimein.server.caller import calling, require_key
from chimein.server.limits import MAX_TOKEN_CHARACTERS
from chimein.server.lobby import Lobby
from chimein.server.paths import ROOMS, Cursor, RoomName, WantsHtml
from chimein.server.tokens import Guest, MaybeGuest
from chimein.server.views import View
from chimein.stores import PAGE

Before = Annotated[
    int | None, Query(ge=0, lt=2**62, description="The `seq` of the first event that you have.")
]


class Listed(BaseModel):
    name: str
    open: bool


class RoomDetails(Listed):
    seq: int = Field(description="The `seq` of its last event, or 0.")
    created: float | None = Field(description="When its first event was. Erasing the room resets it.")
    agents: list[str]
    model: str
    instructions: str | None = Field(description="A token is not shown them.")
    talkativeness: float | None
    timezone: str | None


class Issued(BaseModel):
    token: str
    expires: int = Field(description="In Unix time.")


def routes(lobby: Lobby, key: str | None) -> APIRouter:
    router = APIRouter(prefix=ROOMS, tags=["Rooms"])
    journal = lobby.runtime.journal

    @router.get("")
    async def list_rooms(guest: MaybeGuest) -> dict[Literal["rooms"], list[Listed]]:
        """The stored rooms, and whether each is in memory. A token is shown only its own."""
        names = [guest.room] if guest else await lobby.runtime.rooms()
        return {"rooms": [Listed(name=name, open=name in lobby.open) for name in names]}

    @router.get("/{room}")
    async def describe_room(room: RoomName, guest: MaybeGuest) -> RoomDetails:
        """Who is in a room, how far it has got, and its own settings. It need not exist yet."""
        opened = lobby.open.get(room)
        settings = opened.room.configuration if opened else await history.last_settings(journal, room)
        return RoomDetails(
            name=room,
            open=opened is not None,
            created=await history.created_at(journal, room),
            seq=await journal.last_seq(room),
            agents=[agent.name for agent in lobby.agents],
            model=lobby.runtime.engine.name,
            instructions=None if guest else settings.instructions,
            talkativeness=settings.talkativeness,
            timezone=settings.timezone,
        )

    @router.put("/{room}")
    async def configure_room(
        room: RoomName, guest: MaybeGuest, settings: RoomSettings | None = None
    ) -> RoomDetails:
        """Store a room's own settings, creating the room if need be."""
        async with calling(lobby, room, guest) as caller:
            await caller.configure(settings or RoomSettings())
            return await describe_room(room, guest)

    @router.delete("/{room}", status_code=204)
    async def delete_room(room: RoomName, guest: MaybeGuest) -> None:
        """Erase a room, leaving no trace of it in the store's files."""
        require_key(guest, "erase a room")
        if not await lobby.erase(room):
            raise HTTPException(404, f"There is no room {room!r}.")

    @router.get("/{room}/events")
    async def read_events(
        room: RoomName,
        guest: MaybeGuest,
        after: Cursor = 0,
        before: Before = None,
        limit: Annotated[int, Query(ge=1, le=PAGE)] = PAGE,
        html: WantsHtml = False,
    ) -> dict[Literal["events"], list[dict[str, Any]]]:
        """A page of stored events, oldest first: the first after `after`, or the last before `before`."""
        await lobby.resume(room)
        if before is None:
            facts = await journal.read(room, after, limit)
        else:
            facts = await history.read_before(journal, room, before, after=after, limit=limit)
        view, events = View(guest, html=html), []
        for fact in facts:
            events.append(shown := view.show(fact))
            if shown.get("html"):
                await anyio.lowlevel.checkpoint()  # A page of long replies still lets the rooms run.
        return {"events": events}

    @router.post("/{room}/tokens", status_code=201)
    async def issue_token(room: RoomName, guest: MaybeGuest, wanted: NewToken) -> Issued:
        """A token for one speaker in this room. Send it in place of the key."""
        require_key(guest, "issue tokens")
        if not key:
            raise HTTPException(409, "This server lets anyone in. Set CHIMEIN_API_KEY before issuing tokens.")
        # Its holder's messages will carry these, so a fault in them is found now.
        sample = new_message(room, wanted.speaker, "?", user=wanted.user, metadata=wanted.metadata)
        expires = int(time.time()) + wanted.expires_in
        invited = Guest(
            room=room, speaker=sample.speaker, user=sample.user, metadata=sample.metadata, exp=expires
        )
        if len(token := tokens.sign(invited, key)) > MAX_TOKEN_CHARACTERS:
            limit = f"A token holds up to {MAX_TOKEN_CHARACTERS:,} characters, so that it fits in a header."
            raise HTTPException(413, f"{limit} Give it less metadata, or shorter names.")
        return Issued(token=token, expires=expires)

    return router
