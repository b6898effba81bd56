"""What happens in a room. Facts are stored, and are the room's only truth; the other events are not.

The fields of facts are the journal's format: add one only with a default, and never rename one.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

Outcome = Literal["answered", "declined", "failed", "crashed", "timeout", "cancelled", "expired", "unknown"]

# Stored so that a room can resume, and of no use to its readers.
_INTERNAL_FIELDS = {
    "plan",
    "statuses",
    "activity",
    "schedules",
    "configured",
    "next_due",
    "fired",
    "first",
    "request",
    "again",
}

DELETED = "[deleted]"
"""What stands where another fact held a copy of a deleted message."""


def person(name: str, user: str | None) -> str:
    """Equal for the same person. Someone who takes another's id as their name does not become them."""
    return f"name {name}" if user is None else f"id {user}"


@dataclass(frozen=True, slots=True)
class _Event:
    room: str
    at: float
    seq: int = 0
    """Counts a room's stored events from 1. It is 0 on events that are not stored."""

    def to_dict(self) -> dict[str, Any]:
        """The JSON shape that the command line and other programs see."""
        fields: dict[str, Any] = _EVENT.dump_python(self, mode="json", exclude=_INTERNAL_FIELDS)  # type: ignore[arg-type]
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
    user: str | None = None
    """A stable id for the speaker, whose name may change or be someone else's too."""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    """For delegates. The model never sees it."""
    backlog: bool = False
    """Whether it was said before the agents were there. They read it, and do not answer it."""
    deleted: bool = False
    """If so, its text, images and metadata have gone."""
    again: bool = False
    """Whether it stands for an edit that has put an earlier message to an agent. Those are not stored."""

    @property
    def person(self) -> str:
        return person(self.speaker, self.user)

    @property
    def size(self) -> int:
        return len(self.text) + sum(map(len, self.frames))


@dataclass(frozen=True, slots=True, kw_only=True)
class Edited(_Event):
    """The message `id`, whose `seq` is `of`, now reads `text`."""

    type: Literal["edited"] = "edited"
    id: str
    of: int
    speaker: str
    text: str
    mentions: tuple[str, ...] = ()
    user: str | None = None
    bot: bool = False
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    calls: tuple[str, ...] = ()
    """The agents that had passed the message over, and are now asked."""
    request: str = ""
    """The old text, if it was a request that goes on applying. Summaries hold those word for word."""

    def as_message(self) -> Message:
        """The message as if it had just been sent, for the agents that it `calls`."""
        shared = ("id", "speaker", "text", "mentions", "user", "bot", "metadata")
        fields = {name: getattr(self, name) for name in shared}
        return Message(self.room, self.at, self.seq, deleted=not self.text, again=True, **fields)

    def applied_to(self, message: Message) -> Message:
        return replace(message, text=self.text, mentions=self.mentions)


@dataclass(frozen=True, slots=True, kw_only=True)
class Deleted(_Event):
    """The message `id`, whose `seq` is `of`, is withdrawn. The facts that held its words are rewritten."""

    type: Literal["deleted"] = "deleted"
    id: str
    of: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Bulletin(_Event):
    """Text from a program, which gives `agent` a turn. People hear only the response that follows."""

    agent: str
    text: str
    schedule: str | None = None
    """The id of the schedule that it comes from, if any."""
    asker: str = ""
    """Who had that schedule set, if a person did."""
    user: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice(Bulletin):
    """Something happened, and nobody said it. The model decides what to say about it."""

    type: Literal["notice"] = "notice"


@dataclass(frozen=True, slots=True, kw_only=True)
class Announcement(Bulletin):
    """The agent is to say exactly this."""

    type: Literal["announcement"] = "announcement"


@dataclass(frozen=True, slots=True, kw_only=True)
class Scheduled(_Event):
    """A notice, or an announcement if `exact`, is set for `due`. One that repeats is set again each time."""

    type: Literal["scheduled"] = "scheduled"
    id: str
    agent: str
    text: str
    due: float
    every: float | str | None = None
    """Seconds, or a rule such as "weekday at 09:00", which follows the clocks in `timezone`."""
    timezone: str | None = None
    exact: bool = False
    job: str | None = None
    """The job that set it for `asker`, if a delegate did."""
    asker: str = ""
    user: str | None = None
    first: float = 0.0
    """When it was first due. Counting from there keeps "month" on the 31st after a shorter month."""
    fired: bool = False
    """Whether its notice has been given. It stays due until that is said, so a crash cannot lose it."""
    next_due: float | None = None
    """When the room is next due, over all its schedules. Stores index this, to wake the room."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Unscheduled(_Event):
    """The end of a schedule."""

    type: Literal["unscheduled"] = "unscheduled"
    id: str
    cause: Literal["done", "cancelled"] = "cancelled"
    next_due: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Configured(_Event):
    """All of the room's own settings, from here on. None leaves one to the agent or the runtime."""

    type: Literal["configured"] = "configured"
    instructions: str | None = None
    talkativeness: float | None = None
    timezone: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Quiet(_Event):
    """Nobody has spoken for a while, so an agent gets a turn to check in."""

    type: Literal["quiet"] = "quiet"
    agent: str
    seconds: float


@dataclass(frozen=True, slots=True)
class Tokens:
    """What a turn cost, over all its calls to the model, as far as the engine reports it."""

    prompt: int = 0
    cached: int = 0
    """The part of `prompt` that did not have to be read again."""
    output: int = 0

    def __add__(self, other: Tokens) -> Tokens:
        return Tokens(self.prompt + other.prompt, self.cached + other.cached, self.output + other.output)

    def __sub__(self, other: Tokens) -> Tokens:
        return Tokens(self.prompt - other.prompt, self.cached - other.cached, self.output - other.output)


@dataclass(frozen=True, slots=True)
class Timings:
    """Each is in seconds since the line, result or notice that the turn is for."""

    started: float = 0.0
    first_word: float | None = None
    ended: float = 0.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision(_Event):
    """The end of an agent's turn."""

    agent: str
    upto: int
    """The turn dealt with every event up to this `seq`."""
    asker: str = ""
    """Whom it answers, if anyone."""
    answers: tuple[str, ...] = ()
    """The ids of the messages that it answers."""
    p_speak: float | None = None
    reasons: tuple[str, ...] = ()
    user: str | None = None
    """The asker's id, if they have one."""
    tokens: Tokens = Tokens()
    timings: Timings = Timings()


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
    by_model: bool = True
    """False if these are a delegate's words or the runtime's own."""
    asks_about: str | None = None
    """The job for which it asks approval."""
    joins: str | None = None
    """The running job whose result will serve this asker too."""
    notice: int = 0
    """The `seq` of the notice or announcement that it follows from, if any."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Delegation(Decision):
    """The agent said `text` and started a job. `to` is None if no delegate suits the question."""

    type: Literal["delegate"] = "delegate"
    text: str
    question: str
    to: str | None
    job: str
    depth: int = 1
    for_bot: bool = False
    """Whether the asker is a bot or another agent, and so cannot approve the job."""
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRequest(_Event):
    """A job will not do `action` until one of `approvers` agrees. The agent asks them in its next turn."""

    type: Literal["approval_request"] = "approval_request"
    job: str
    agent: str
    to: str
    asker: str
    action: str
    approvers: tuple[str, ...]
    """Each is a user id, or the name of someone who has none."""
    expires: float
    user: str | None = None
    plan: str | None = None
    """What a delegate that stopped halfway needs in order to go on."""

    def may_be_answered_by(self, message: Message) -> bool:
        """Where people have ids, a name proves nothing: anyone could take another's id as their name."""
        is_listed = (message.user or message.speaker) in self.approvers
        return is_listed and (message.user is not None or self.user is None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval(_Event):
    """Someone approved a job's action, so it runs now."""

    type: Literal["approval"] = "approval"
    job: str
    by: str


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
    answers: tuple[str, ...] = ()
    for_bot: bool = False
    also_for: tuple[str, ...] = ()
    """Other people who asked the same thing while it ran."""
    unapproved: bool = False
    """Whether it ended while it was still waiting for approval."""
    user: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def is_news(self) -> bool:
        """Whether people are to be told of it. After a declined job, the agent answers for itself."""
        return self.outcome != "declined"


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
    asker: str = ""
    """The person whose question went unanswered, if there is one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Delayed(_Event):
    """The model is unavailable, so the question at `upto` waits. `text` says so to its asker."""

    type: Literal["delayed"] = "delayed"
    agent: str
    asker: str
    upto: int
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Trimmed(_Event):
    """The lines up to `upto` have left the prompt ahead of their summary. Look-ups still find them."""

    type: Literal["trimmed"] = "trimmed"
    upto: int
    cause: str


@dataclass(frozen=True, slots=True)
class JobStatus:
    """What has happened to an open job since its delegation."""

    request: ApprovalRequest | None = None
    """What it is waiting to have approved."""
    asked_in: int = 0
    """The `seq` of the response that put that request to people, or 0 until they have heard it."""
    approved: bool = False
    also_for: tuple[str, ...] = ()
    also_answers: tuple[str, ...] = ()


@dataclass(slots=True)
class Activity:
    """Who has spoken and when, which has to outlast the lines that a summary replaces."""

    first_speaker: str | None = None
    """Their user id, or else their name."""
    group_since: int = 0
    """The `seq` at which a second person first spoke, or 0 if none has."""
    last_spoken_at: float | None = None
    agent_run: int = 0
    """Lines by agents since a person spoke."""
    checked_in: tuple[str, ...] = ()
    """The agents that have had their turn in the current quiet spell."""
    check_ins: tuple[tuple[str, float], ...] = ()
    """The last hour's, as (agent, time)."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary(_Event):
    """In prompts, `memory` stands for every event up to `upto`. A room reopens from its last summary."""

    type: Literal["summary"] = "summary"
    upto: int
    memory: tuple[str, ...]
    standing: tuple[str, ...] = ()
    """Requests that go on applying, word for word."""
    running: tuple[Delegation, ...] = ()
    statuses: dict[str, JobStatus] = field(default_factory=dict, hash=False)
    activity: Activity | None = field(default=None, hash=False)
    schedules: tuple[Scheduled, ...] = ()
    configured: Configured | None = None
    stale: bool = False
    """Whether a deletion has taken its memory away, so that the lines have to be summarised again."""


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
class Prompt(_Event):
    """One call to the model in an agent's turn, in a room that has `show_prompts`."""

    type: Literal["prompt"] = "prompt"
    agent: str
    messages: tuple[dict[str, Any], ...]
    text: str
    """As the chat template gives it or, if a server applies that, the messages under their roles."""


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


Speech = Message | Response | Delegation
Summons = Result | ApprovalRequest | Quiet | Notice | Announcement
"""The facts that give one agent a turn, though nobody has spoken."""
Heard = Speech | Summons
"""The facts that can give an agent a turn."""
Change = Edited | Deleted | Scheduled | Unscheduled | Configured
Fact = Heard | Change | Silence | Approval | Interrupted | Unheard | Error | Delayed | Trimmed | Summary
Event = Fact | Delta | Reasoning | Prompt | Progress | Phrase | Pause | Resume | Halt

FACT: TypeAdapter[Fact] = TypeAdapter(Annotated[Fact, Field(discriminator="type")])
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
