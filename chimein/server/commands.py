"""What a client may send on a socket, and what each thing does."""

from typing import Annotated, Any, Literal

import anyio
from pydantic import BaseModel, Discriminator, Tag, TypeAdapter

from chimein.server import bodies
from chimein.server.caller import Caller, require_key
from chimein.voice import wire


class Edit(bodies.NewText):
    type: Literal["edit"]
    id: str


class Remove(bodies.Body):
    type: Literal["delete", "unschedule"]
    id: str


class Answer(bodies.Verdict):
    type: Literal["approval"]
    job: str


class Configure(bodies.RoomSettings):
    type: Literal["configure"]


class Cancel(BaseModel):
    type: Literal["cancel"]
    job: str


class Ping(BaseModel):
    """A browser cannot send the protocol's own ping."""

    type: Literal["ping"]


def _tag(value: Any) -> str:
    kind = str(value.get("type", "message")) if isinstance(value, dict) else "message"
    return "voice" if kind in wire.TYPES else kind


Command = (
    Annotated[bodies.NewMessage, Tag("message")]
    | Annotated[Edit, Tag("edit")]
    | Annotated[Remove, Tag("delete")]
    | Annotated[bodies.NewNotice, Tag("notice")]
    | Annotated[bodies.NewAnnouncement, Tag("announcement")]
    | Annotated[bodies.NewSchedule, Tag("schedule")]
    | Annotated[Remove, Tag("unschedule")]
    | Annotated[Configure, Tag("configure")]
    | Annotated[Answer, Tag("approval")]
    | Annotated[Cancel, Tag("cancel")]
    | Annotated[Ping, Tag("ping")]
    | Annotated[wire.VoiceMessage, Tag("voice")]
)
COMMAND: TypeAdapter[Command] = TypeAdapter(Annotated[Command, Discriminator(_tag)])


async def carry_out(command: Command, caller: Caller, line: wire.RemoteLine) -> dict[str, str] | None:
    """Returns any reply for this client alone. Most commands are acknowledged by their events."""
    await anyio.lowlevel.checkpoint()  # A flood still lets the rooms run.
    match command:
        case bodies.NewMessage():
            await caller.say(command)
        case Edit():
            await caller.edit(command.id, command.text)
        case Remove():
            await (caller.delete if command.type == "delete" else caller.unschedule)(command.id)
        case bodies.NewNotice() | bodies.NewAnnouncement():
            await caller.tell(command)
        case bodies.NewSchedule():
            await caller.schedule(command)
        case Configure():
            await caller.configure(command)
        case Answer():
            await caller.answer(command.job, command)
        case Cancel():
            caller.cancel(command.job)
        case Ping():
            return {"type": "pong"}
        case _:
            require_key(caller.guest, "open a voice line, which changes how the whole room takes turns")
            if isinstance(command, wire.Words):  # They will be stored, so they count as a message does.
                caller.lobby.admit(caller.visited)
            line.take(command)
    return None
