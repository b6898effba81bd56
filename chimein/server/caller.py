"""What a client can do in a room, over HTTP or on a socket: within the limits, and as its token allows."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from chimein.core.events import Message, Scheduled, person
from chimein.errors import InputError, NotFoundError
from chimein.runtime.room import Room
from chimein.server.bodies import NewAnnouncement, NewMessage, NewNotice, NewSchedule, RoomSettings, Verdict
from chimein.server.lobby import Lobby, OpenRoom
from chimein.server.tokens import Guest


def require_key(guest: Guest | None, action: str) -> None:
    if guest:
        raise HTTPException(403, f"A token cannot {action}. That takes the server's key.")


@dataclass(frozen=True, slots=True)
class Caller:
    lobby: Lobby
    visited: OpenRoom
    guest: Guest | None

    @property
    def room(self) -> Room:
        return self.visited.room

    async def say(self, message: NewMessage) -> None:
        fields = {"text": ""} | message.given()
        if guest := self.guest:
            signed = {"speaker": guest.speaker, "user": guest.user, "metadata": guest.metadata}
            for name, value in signed.items():
                if fields.get(name) not in (None, value):
                    raise HTTPException(403, f"The token settles a message's {name}, so leave that out.")
            fields |= signed
        elif message.speaker is None:
            raise InputError("A message needs a speaker.")
        await self.lobby.say(self.visited, **fields)

    async def edit(self, id: str, text: str) -> Message:
        await self._check_author(id, "edit")
        with self.lobby.admitting(self.visited):
            await self.room.edit(id, text)
        return await self.room.message(id)

    async def delete(self, id: str) -> None:
        await self._check_author(id, "delete")
        with self.lobby.admitting(self.visited):
            await self.room.delete(id)

    async def tell(self, bulletin: NewNotice | NewAnnouncement) -> int:
        """Returns its `seq`."""
        require_key(self.guest, "speak for the room or its agents")
        tell = self.room.notify if isinstance(bulletin, NewNotice) else self.room.announce
        with self.lobby.admitting(self.visited):
            return (await tell(**bulletin.given())).cursor + 1

    async def schedule(self, wanted: NewSchedule) -> Scheduled:
        require_key(self.guest, "schedule a notice")
        with self.lobby.admitting(self.visited):
            return await self.room.schedule(**wanted.given())

    async def unschedule(self, id: str) -> None:
        for schedule in self.room.schedules():
            if schedule.id == id:
                self._check_owner(person(schedule.asker, schedule.user), "cancel their own reminders")
        await self.room.unschedule(id)

    async def configure(self, settings: RoomSettings) -> None:
        require_key(self.guest, "change a room's settings")
        with self.lobby.admitting(self.visited):
            await self.room.configure(**settings.given())

    def cancel(self, job: str) -> None:
        for started, request in self.room.jobs:
            if started.job == job:
                if not (self.guest and request and self.guest.may_answer(request)):
                    self._check_owner(person(started.asker, started.user), "cancel their own jobs")
                self.room.cancel(job)

    async def answer(self, job: str, verdict: Verdict) -> None:
        by = verdict.by
        if guest := self.guest:
            by = guest.user or guest.speaker
            waiting = [request for started, request in self.room.jobs if started.job == job and request]
            if verdict.by not in (None, by) or not all(map(guest.may_answer, waiting)):
                raise HTTPException(
                    403, "A token's holder can only answer what was put to them, as themselves."
                )
        if by is None:
            raise InputError("Say who approves or refuses the job, in `by`.")
        await (self.room.approve if verdict.approve else self.room.refuse)(job, by=by)

    async def _check_author(self, id: str, action: str) -> None:
        if self.guest:
            self._check_owner((await self.room.message(id)).person, f"{action} their own messages")

    def _check_owner(self, owner: str, action: str) -> None:
        if self.guest and self.guest.person != owner:
            raise HTTPException(403, f"A token's holder can only {action}.")


@asynccontextmanager
async def calling(
    lobby: Lobby, room: str, guest: Guest | None, *, create: bool = True
) -> AsyncIterator[Caller]:
    if not (create or room in lobby.open or await lobby.runtime.journal.last_seq(room)):
        raise NotFoundError(f"There is no room {room!r}.")
    async with lobby.visit(room) as visited:
        yield Caller(lobby, visited, guest)
