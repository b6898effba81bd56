"""What happens in a room. Facts are stored, and are the room's only truth; the other events are not.

The fields of facts are the journal's format: add one only with a default, and never rename one.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

Outcome = Literal["answered", "declined", "failed", "crashed", "timeout", "cancelled", "unknown"]


@dataclass(frozen=True, slots=True)
class _Event:
    room: str
    at: float
    seq: int = 0
    """Counts a room's stored events from 1. It is 0 on events that are not stored."""

    def to_dict(self) -> dict[str, Any]:
        """The JSON shape that the command line and other programs see."""
        fields: dict[str, Any] = _EVENT.dump_python(self, mode="json")  # type: ignore[arg-type]
        if not self.seq:
            del fields["seq"]
        if isinstance(self, Message):
            fields["frames"] = len(self.frames)
        return {"type": fields["type"], **fields}


@dataclass(frozen=True, slots=True, kw_only=True)
class Message(_Event):
    """Someone said something."""

    type: Literal["message"] = "message"
    id: str
    speaker: str
    text: str
    bot: bool = False
    reply_to: str | None = None
    """The speaker whose message this replies to."""
    mentions: tuple[str, ...] = ()
    frames: tuple[str, ...] = ()
    """Images, as data URIs. The JSON shape gives only their number."""
    frame_time: float | None = None
    """When in a video they were taken, in seconds."""
    aloud: bool = False
    """Whether it was spoken, on a voice line."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Quiet(_Event):
    """Nobody has spoken for a while, so an agent gets a turn to check in."""

    type: Literal["quiet"] = "quiet"
    agent: str
    seconds: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision(_Event):
    """The end of an agent's turn."""

    agent: str
    upto: int
    """The turn dealt with every event up to this `seq`."""
    p_speak: float | None = None
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Silence(Decision):
    """The agent kept quiet."""

    type: Literal["silence"] = "silence"
    cause: str
    by_model: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Response(Decision):
    """The agent spoke. Any deltas before it add up to `text`."""

    type: Literal["response"] = "response"
    text: str
    cut: bool = False
    """Whether the token limit, an error or a shutdown ended it early."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Delegation(Decision):
    """The agent said `text` and started a job. `to` is None if no delegate suits the question."""

    type: Literal["delegate"] = "delegate"
    text: str
    question: str
    to: str | None
    job: str
    asker: str
    depth: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(_Event):
    """The one end of a job. It repeats the job's details, since a summary may have replaced the rest."""

    type: Literal["result"] = "result"
    job: str
    ok: bool
    text: str
    outcome: Outcome
    agent: str
    to: str | None
    question: str
    asker: str
    depth: int = 1
    media: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Interrupted(_Event):
    """People heard only `heard` of the speech whose `seq` is `of`. From here on, history holds only that."""

    type: Literal["interrupted"] = "interrupted"
    agent: str
    heard: str
    of: int
    by: str | None = None
    """None if the line or the room closed."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Unheard(_Event):
    """The telling of a result was cut off, so the agent gets another turn for it."""

    type: Literal["unheard"] = "unheard"
    agent: str
    job: str
    result: Result


@dataclass(frozen=True, slots=True, kw_only=True)
class Error(_Event):
    """A turn failed or, with no `agent`, the room could not store what happened."""

    type: Literal["error"] = "error"
    text: str
    agent: str | None = None
    upto: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(_Event):
    """In prompts, `memory` stands for every event up to `upto`. A room reopens from its last summary."""

    type: Literal["summary"] = "summary"
    upto: int
    memory: tuple[str, ...]
    standing: tuple[str, ...] = ()
    """Requests that go on applying, word for word."""
    running: tuple[Delegation, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Delta(_Event):
    """The next piece of an agent's speech."""

    type: Literal["delta"] = "delta"
    agent: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Reasoning(_Event):
    """The next piece of an agent's reasoning, for subscribers who ask for it."""

    type: Literal["reasoning"] = "reasoning"
    agent: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress(_Event):
    """News from a running job."""

    type: Literal["progress"] = "progress"
    job: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Phrase(_Event):
    """Speech to play after any earlier phrases. Playback reports name it by its number, `phrase`."""

    type: Literal["phrase"] = "phrase"
    agent: str
    phrase: int
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Pause(_Event):
    """Hold playback where it is."""

    type: Literal["pause"] = "pause"
    agent: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Resume(_Event):
    """Play on."""

    type: Literal["resume"] = "resume"
    agent: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Halt(_Event):
    """Drop every phrase that has been sent. This also ends a pause."""

    type: Literal["stop"] = "stop"
    agent: str


Fact = Message | Quiet | Silence | Response | Delegation | Result | Interrupted | Unheard | Error | Summary
Event = Fact | Delta | Reasoning | Progress | Phrase | Pause | Resume | Halt

FACT: TypeAdapter[Fact] = TypeAdapter(Annotated[Fact, Field(discriminator="type")])
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
