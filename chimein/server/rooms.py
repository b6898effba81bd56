"""The HTTP calls on rooms."""

from typing import Annotated, Any, Literal
from urllib.parse import unquote
from uuid import uuid4

from fastapi import APIRouter, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from chimein.agents.agent import check_name
from chimein.runtime.messages import MAX_FRAMES, MAX_MENTIONS
from chimein.server.limits import MAX_TEXT_CHARACTERS
from chimein.server.lobby import Lobby, OpenRoom
from chimein.stores import PAGE


def route_undecoded(app: ASGIApp) -> ASGIApp:
    """Middleware. A decoded path could not tell a slash in a room's name from one between its parts."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if raw := scope.get("raw_path"):
            scope["path"] = raw.decode("latin-1")
        await app(scope, receive, send)

    return route


def _decode_name(encoded: str) -> str:
    check_name("A room's name", name := unquote(encoded, errors="surrogateescape"))
    return name


RoomName = Annotated[str, AfterValidator(_decode_name)]
Cursor = Annotated[int, Query(ge=0, lt=2**62, description="The `seq` of the last event that you have.")]


class NewMessage(BaseModel):
    """Sending an `id` that is already stored changes nothing."""

    model_config = ConfigDict(extra="forbid")

    type: Literal["message"] = "message"
    speaker: str
    text: str = Field("", max_length=MAX_TEXT_CHARACTERS)
    id: str | None = None
    bot: bool = False
    reply_to: str | None = None
    mentions: list[str] = Field([], max_length=MAX_MENTIONS)
    frames: list[str] = Field([], max_length=MAX_FRAMES, description="Images, as base64 data URIs.")
    frame_time: float | None = Field(None, description="When in a video they were taken, in seconds.")

    async def deliver(self, lobby: Lobby, visited: OpenRoom) -> None:
        await lobby.say(visited, **self.model_dump(exclude={"type"}))


class Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: str = Field(description="The asker, or one of the room's approvers.")
    approve: StrictBool = True


class Receipt(BaseModel):
    id: str
    seq: int


class Listed(BaseModel):
    name: str
    open: bool


class RoomDetails(Listed):
    seq: int = Field(description="The `seq` of its last event, or 0.")
    agents: list[str]
    model: str


def routes(lobby: Lobby) -> APIRouter:
    router = APIRouter(prefix="/v1/rooms", tags=["Rooms"])
    journal = lobby.runtime.journal

    @router.post("/{room}/messages", status_code=201)
    async def post_message(room: RoomName, message: NewMessage) -> Receipt:
        """Store a message, creating the room if need be. The agents' turns follow as events."""
        message.id = id = uuid4().hex if message.id is None else message.id
        async with lobby.visit(room) as visited:
            await message.deliver(lobby, visited)
        if (stored := await journal.find_message(room, id)) is None:
            raise HTTPException(409, "The room was deleted just after the message was stored.")
        return Receipt(id=id, seq=stored.seq)

    @router.get("/{room}/events")
    async def read_events(
        room: RoomName, after: Cursor = 0, limit: Annotated[int, Query(ge=1, le=PAGE)] = PAGE
    ) -> dict[Literal["events"], list[dict[str, Any]]]:
        """A page of stored events. Ask again until it is empty."""
        await lobby.resume(room)
        return {"events": [fact.to_dict() for fact in await journal.read(room, after, limit)]}

    @router.get("")
    async def list_rooms() -> dict[Literal["rooms"], list[Listed]]:
        """The stored rooms, and whether each is in memory."""
        return {"rooms": [Listed(name=name, open=name in lobby.open) for name in await lobby.runtime.rooms()]}

    @router.get("/{room}")
    async def describe_room(room: RoomName) -> RoomDetails:
        """Who is in a room, and how far it has got. It need not exist yet."""
        return RoomDetails(
            name=room,
            open=room in lobby.open,
            seq=await journal.last_seq(room),
            agents=[agent.name for agent in lobby.agents],
            model=lobby.runtime.engine.name,
        )

    @router.delete("/{room}", status_code=204)
    async def delete_room(room: RoomName) -> None:
        """Erase a room, leaving no trace of it in the store's files."""
        if not await lobby.erase(room):
            raise HTTPException(404, f"There is no room {room!r}.")

    @router.delete("/{room}/jobs/{job}", status_code=202)
    async def cancel_job(room: RoomName, job: str) -> dict[str, str]:
        """Cancel a job, unless it has ended. Its one result follows as an event."""
        if not await _has_job(lobby, room, job):
            raise HTTPException(404, f"The room {room!r} has no job {job!r:.60}.")
        async with lobby.visit(room) as visited:
            visited.room.cancel(job)
        return {"job": job}

    @router.post("/{room}/jobs/{job}/approval", status_code=202)
    async def approve_job(room: RoomName, job: str, verdict: Verdict) -> dict[str, str]:
        """Approve or refuse a job that is waiting, in the name of someone who may. Its result follows."""
        if not await _has_job(lobby, room, job):
            raise HTTPException(404, f"The room {room!r} has no job {job!r:.60}.")
        async with lobby.visit(room) as visited:
            await (visited.room.approve if verdict.approve else visited.room.refuse)(job, by=verdict.by)
        return {"job": job}

    return router


async def _has_job(lobby: Lobby, room: str, job: str) -> bool:
    """A job is named for the `seq` of its delegation."""
    seq = job.removeprefix("job-")
    if not seq.isdecimal() or len(seq) > 18:
        return False
    facts = await lobby.runtime.journal.read(room, after=int(seq) - 1, limit=1)
    return any(fact.type == "delegate" and fact.job == job for fact in facts)
