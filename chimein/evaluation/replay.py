"""Plays a conversation through a room's core, one message at a time, and notes each decision."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

import anyio

from chimein.agents import Agent
from chimein.agents.agent import well_formed
from chimein.core.commands import Summarise, Think
from chimein.core.core import Core
from chimein.core.cues import Cue
from chimein.core.events import Message
from chimein.core.inputs import Failed, Generated, Input, Passed, Recounted, Scored, Summarised, Unavailable
from chimein.core.policy import AskModel, Situation, model
from chimein.core.settings import Settings
from chimein.engines import Engine
from chimein.errors import EngineError
from chimein.evaluation.metrics import Decision
from chimein.evaluation.transcripts import Conversation, Utterance
from chimein.parsers import parse_action
from chimein.runtime.effects import think

ROOM = "evaluation"


async def replay(
    conversation: Conversation, settings: Settings, engine: Engine | None = None, aliases: Sequence[str] = ()
) -> AsyncIterator[Decision]:
    """Whatever the agent decides, the talk goes on as the transcript has it, with the agent's real lines."""
    cue = unread = Cue(0.0, False, ("it could not be read",))

    def noting_the_cue(situation: Situation) -> bool | AskModel:
        nonlocal cue
        cue = situation.cue
        return settings.policy(situation)

    by_model = settings.policy is model
    watched = replace(settings, decide=noting_the_cue, markers=settings.markers or by_model)
    core = Core(ROOM, [Agent(conversation.agent, aliases=aliases)], watched, engine or Engine)
    now = 0.0
    for index, line in enumerate(conversation.messages):
        now, cue = now if line.at is None else line.at, unread
        if conversation.is_own(line):
            core.handle(Recounted(conversation.agent, well_formed(line.text)), now)
            continue
        core.hear(_without_label(line, now, core.next_seq))
        turn = _next_turn(core, now)
        if turn is None or turn.needs is None:
            decision = Decision(conversation, index, cue, cue.p, speak=turn is not None)
        else:
            speak, p_model = await _consult(engine, turn)
            decision = Decision(
                conversation, index, cue, p_model if by_model else cue.p, speak, asked_model=True
            )
        if turn:  # A failed turn is the one kind that leaves no line in the history.
            core.handle(
                Failed(turn.turn, "") if decision.speak else Passed(turn.turn, "it is not for the agent"), now
            )
        yield decision


def _without_label(line: Utterance, now: float, seq: int) -> Message:
    speaker, text = well_formed(line.speaker), well_formed(line.text)
    return Message(
        ROOM,
        now,
        seq,
        id=str(seq),
        speaker=speaker,
        text=text,
        reply_to=line.reply_to,
        mentions=line.mentions,
    )


def _next_turn(core: Core, now: float) -> Think | None:
    """Old lines are dropped instead of summarised, which would cost more than all the decisions."""
    outputs = core.advance(now)
    for work in outputs:
        if isinstance(work, Summarise):
            core.handle(Summarised(work.upto, work.memory), now)
    return next((work for work in outputs if isinstance(work, Think)), None)


async def _consult(engine: Engine | None, turn: Think) -> tuple[bool, float]:
    """Whether the model speaks, and its probability of doing so. A scored turn stops before its reply."""
    if engine is None:
        raise EngineError("This policy asks the model, and none was given.")
    signals: list[Input] = []
    with anyio.CancelScope() as scope:

        def post(signal: Input) -> None:
            signals.append(signal)
            if isinstance(signal, Scored):
                scope.cancel()

        await think(engine, turn, post)
    for signal in signals:
        if isinstance(signal, Failed | Unavailable):
            raise EngineError(signal.error)
        if isinstance(signal, Scored):
            return signal.p_speak >= (turn.needs or 0), signal.p_speak
    spoke = parse_action(
        "".join(s.text for s in signals if isinstance(s, Generated) and not s.reasoning)
    ).spoke
    return spoke, float(spoke)
