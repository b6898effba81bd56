"""The HTTP calls on what is in a room: messages, notices, announcements, schedules and jobs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal
from uuid import uuid4

from fastapi import APIRouter
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from chimein.server import history
from chimein.server.bodies import NewAnnouncement, NewMessage, NewNotice, NewSchedule, NewText, Verdict
from chimein.server.caller import Caller, calling
from chimein.server.lobby import Lobby
from chimein.server.paths import ROOMS, Id, RoomName
from chimein.server.tokens import Guest, MaybeGuest


class Stored(BaseModel):
    seq: int


class Receipt(BaseModel):
    id: str
    seq: int


def message_routes(lobby: Lobby) -> APIRouter:
    router = APIRouter(prefix=ROOMS + "/{room}", tags=["Messages"])

    @router.post("/messages", status_code=201)
    async def post_message(room: RoomName, guest: MaybeGuest, message: NewMessage) -> Receipt:
        """Store a message, creating the room if need be. The agents' turns follow as events."""
        message.id = id = uuid4().hex if message.id is None else message.id
        async with calling(lobby, room, guest) as caller:
            await caller.say(message)
        if (stored := await lobby.runtime.journal.find_message(room, id)) is None:
            raise HTTPException(409, "The room was deleted just after the message was stored.")
        return Receipt(id=id, seq=stored.seq)

    @router.patch("/messages/{id}")
    async def edit_message(room: RoomName, id: Id, guest: MaybeGuest, new: NewText) -> dict[str, Any]:
        """Change a message's text, and return the message as it now reads."""
        async with calling(lobby, room, guest, create=False) as caller:
            return (await caller.edit(id, new.text)).to_dict()

    @router.delete("/messages/{id}", status_code=204)
    async def delete_message(room: RoomName, id: Id, guest: MaybeGuest) -> None:
        """Take a message out of the store and the agents' memory."""
        async with calling(lobby, room, guest, create=False) as caller:
            await caller.delete(id)

    @router.post("/notices", status_code=201)
    async def post_notice(room: RoomName, guest: MaybeGuest, notice: NewNotice) -> Stored:
        """Tell an agent that something happened, which gives it a turn."""
        async with calling(lobby, room, guest) as caller:
            return Stored(seq=await caller.tell(notice))

    @router.post("/announcements", status_code=201)
    async def post_announcement(room: RoomName, guest: MaybeGuest, announcement: NewAnnouncement) -> Stored:
        """Have an agent say exactly this."""
        async with calling(lobby, room, guest) as caller:
            return Stored(seq=await caller.tell(announcement))

    return router


def schedule_routes(lobby: Lobby) -> APIRouter:
    router = APIRouter(prefix=ROOMS + "/{room}/schedules", tags=["Schedules"])

    @router.post("", status_code=201)
    async def post_schedule(room: RoomName, guest: MaybeGuest, wanted: NewSchedule) -> dict[str, Any]:
        """Set a notice for later, and return it with its `id` and when it is `due`."""
        async with calling(lobby, room, guest) as caller:
            return (await caller.schedule(wanted)).to_dict()

    @router.get("")
    async def list_schedules(room: RoomName) -> dict[Literal["schedules"], list[dict[str, Any]]]:
        """Those that are waiting, soonest first."""
        if not await lobby.runtime.journal.last_seq(room):
            return {"schedules": []}
        async with lobby.visit(room) as visited:
            return {"schedules": [each.to_dict() for each in visited.room.schedules()]}

    @router.delete("/{id}", status_code=204)
    async def delete_schedule(room: RoomName, id: Id, guest: MaybeGuest) -> None:
        """Cancel one."""
        async with calling(lobby, room, guest, create=False) as caller:
            await caller.unschedule(id)

    return router


def job_routes(lobby: Lobby) -> APIRouter:
    router = APIRouter(prefix=ROOMS + "/{room}/jobs/{job}", tags=["Jobs"])

    @asynccontextmanager
    async def calling_about(job: str, room: str, guest: Guest | None) -> AsyncIterator[Caller]:
        if not await history.has_job(lobby.runtime.journal, room, job):
            raise HTTPException(404, f"The room {room!r} has no job {job!r:.60}.")
        async with calling(lobby, room, guest) as caller:
            yield caller

    @router.delete("", status_code=202)
    async def cancel_job(room: RoomName, job: str, guest: MaybeGuest) -> dict[str, str]:
        """Cancel a job, unless it has ended. Its one result follows as an event."""
        async with calling_about(job, room, guest) as caller:
            caller.cancel(job)
        return {"job": job}

    @router.post("/approval", status_code=202)
    async def approve_job(
        room: RoomName, job: str, guest: MaybeGuest, verdict: Verdict | None = None
    ) -> dict[str, str]:
        """Approve or refuse a job that is waiting, in the name of someone who may. Its result follows."""
        async with calling_about(job, room, guest) as caller:
            await caller.answer(job, verdict or Verdict(by=None))
        return {"job": job}

    return router
