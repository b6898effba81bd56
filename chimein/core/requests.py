"""What a program may ask of a room, besides saying something. Each request becomes one fact, or is refused.

Nothing here changes the state. The driver stores the fact first, so one that is refused leaves no trace.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chimein.agents.agent import Agent, checked_text
from chimein.agents.times import Duration, Moment
from chimein.core import events, schedules
from chimein.core.context import Context
from chimein.core.cues.lasting import is_lasting
from chimein.core.cues.tracker import Cues
from chimein.core.events import Fact, Message
from chimein.errors import InputError, NotFoundError

MAX_NOTICE_CHARACTERS = 20_000
MAX_INSTRUCTION_CHARACTERS = 8000


@dataclass(frozen=True, slots=True)
class Notify:
    text: str
    agent: str | None = None
    exact: bool = False


@dataclass(frozen=True, slots=True)
class Schedule:
    text: str
    after: Duration | None = None
    at: Moment | None = None
    every: Duration | str | None = None
    exact: bool = False
    agent: str | None = None


@dataclass(frozen=True, slots=True)
class Unschedule:
    id: str


@dataclass(frozen=True, slots=True)
class Edit:
    message: Message
    """As it reads now."""
    text: str
    mentions: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class Delete:
    message: Message


@dataclass(frozen=True, slots=True)
class Configure:
    changes: Mapping[str, Any]


Request = Notify | Schedule | Unschedule | Edit | Delete | Configure


def fact_for(request: Request, context: Context, agents: Sequence[Agent]) -> Fact:
    stamp, state = context.stamp(), context.state
    match request:
        case Notify():
            kind = events.Announcement if request.exact else events.Notice
            text = checked_text(f"The {kind.__name__.lower()}", request.text, MAX_NOTICE_CHARACTERS)
            return kind(*stamp, agent=_chosen(request.agent, agents), text=text)
        case Schedule():
            schedules.check_room_for_one(len(state.schedules), context.settings.max_schedules)
            id, agent = f"schedule-{stamp[2]}", _chosen(request.agent, agents)
            when = request.after, request.at, request.every
            wanted = schedules.new(id, agent, request.text, context.clock, *when, exact=request.exact)
            return schedules.setting(context, wanted)
        case Unschedule():
            if request.id not in state.schedules:
                raise NotFoundError(f"No schedule {request.id!r:.60} is waiting in {context.room!r}.")
            return schedules.ending(context, request.id)
        case Edit():
            return _edited(request, context, agents)
        case Delete():
            return events.Deleted(*stamp, id=request.message.id, of=request.message.seq)
        case Configure():
            return _configured(request.changes, context)


def _chosen(name: str | None, agents: Sequence[Agent]) -> str:
    names = [agent.name for agent in agents]
    if name is not None and name not in names:
        raise InputError(f"The room has no agent {name!r:.60}. It has {', '.join(names)}.")
    return name or names[0]


def _configured(changes: Mapping[str, Any], context: Context) -> events.Configured:
    room, at, seq = context.stamp()
    wanted = replace(context.state.configured, room=room, at=at, seq=seq, **changes)
    # Settings has the checks for the two that it shares.
    shared = {name: changes[name] for name in ("talkativeness", "timezone") if changes.get(name) is not None}
    replace(context.settings, **shared)
    text, talkativeness = wanted.instructions, wanted.talkativeness
    is_blank = text is None or (isinstance(text, str) and not text.strip())
    return replace(
        wanted,
        instructions=None
        if is_blank
        else checked_text("A room's instruction", text, MAX_INSTRUCTION_CHARACTERS),
        talkativeness=None if talkativeness is None else float(talkativeness),
    )


def _edited(edit: Edit, context: Context, agents: Sequence[Agent]) -> events.Edited:
    message = edit.message
    new = replace(
        message, text=edit.text, mentions=message.mentions if edit.mentions is None else edit.mentions
    )
    calls = [agent.name for agent in agents if _newly_calls(agent, message, new, context)]
    return events.Edited(
        *context.stamp(),
        id=message.id,
        of=message.seq,
        speaker=message.speaker,
        text=new.text,
        mentions=new.mentions,
        user=message.user,
        bot=message.bot,
        metadata=message.metadata,
        calls=tuple(calls),
        request=message.text if is_lasting(message.text) else "",
    )


def _newly_calls(agent: Agent, message: Message, new: Message, context: Context) -> bool:
    """An agent that has yet to reach the message will read the new text anyway."""
    state = context.state
    is_waiting = any(each.seq in state.seats[agent.name].inbox for each in state.copies_of(message.id))
    turns = (each for each in state.speech() if not isinstance(each, Message) and each.agent == agent.name)
    if message.backlog or is_waiting or any(message.id in each.answers for each in turns):
        return False

    def calls(line: Message) -> bool:
        others = [name for name in state.seats if name != agent.name]
        cues = Cues(agent.name, aliases=agent.aliases, others=others, group=True)
        cue = cues.hear(line.speaker, line.text, None, reply_to=line.reply_to, mentions=line.mentions)
        return bool(line.text) and cue.direct

    return calls(new) and not calls(message)
