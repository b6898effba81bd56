"""Before a word is written: is a line for the agent, and should a delegate get it?

Embeddings settle the clear cases. For the rest, the model answers short questions about the line, and its
answers are weighed together with the embeddings' scores.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import anyio

from chimein.agents import asking
from chimein.agents.agent import Agent
from chimein.agents.delegate import Delegate
from chimein.agents.follow_ups import earlier_lines, standing_alone, was_invited
from chimein.agents.honesty import Caution, caution_for
from chimein.agents.keywords import stems
from chimein.agents.question import Question
from chimein.agents.routing import Match, match_delegates
from chimein.engines.base import Engine, Priority

# Small models lean towards "it is for the assistant". These log odds are taken off a follow-up by the person
# who was just answered, off one by anyone else, and off a line that holds the agent's name.
SAME_ASKER_BIAS, OTHER_ASKER_BIAS, NAMED_BIAS = 1.1, 2.0, 1.0
# What the cues' log odds count for beside the model's.
CUE_WEIGHT = 0.15

# What each piece of evidence adds to a delegate's score,
EMBEDDING, MODEL, SHARED_WORD, SAME_AS_BEFORE, KIND_SUITS = 10.0, 0.75, 1.0, 1.0, 1.0
# and to the score of answering with none. They began as a logistic fit, and were adjusted on the exam.
OWN_WORK, GENERAL, RECAP, SAID_IN_CHAT = 2.0, 1.5, 2.0, 12.0
# A line of the chat that is less like the question than this is no sign that it holds the answer.
UNRELATED = 0.3
# The lead that a delegate needs when nobody has asked the agent.
OPEN_MARGIN = 1.5
LEAST_LIKELY = 1e-3

_ASKS = re.compile(r"(?:and )?(?:wh|how|(?:is|are|was|were|does|did|do i|do we|will it) )", re.IGNORECASE)
# Small models take "does anyone know..." for small talk, whatever follows it.
_TO_THE_ROOM = re.compile(
    r"^(?:\w+ )?(?:any|some)(?:one|body|1) (?:here )?(?:know|remember|tell me) ", re.IGNORECASE
)
_ONLY_READS = re.compile(r"(?:looks? up|search|find|read|check|show|tell|report)\w* (?!and )", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Plan:
    """With a `delegate`, it gets `question`. Otherwise the agent answers, with `caution`."""

    delegate: str | None = None
    question: str = ""
    caution: Caution = field(default_factory=Caution)


async def p_for_agent(engine: Engine, question: Question) -> float:
    """The probability that a line is meant for the agent."""
    task, text, bias = _judging(question)
    if (odds := await task.choose(engine, text)) is None:
        return question.p_called
    logit = _logit(odds[task.choices[0]]) + CUE_WEIGHT * _logit(question.p_called) - bias
    return 1 / (1 + math.exp(-logit))


async def plan(engine: Engine, question: Question, *, unasked: bool = False) -> Plan:
    """With `unasked`, only a delegate that has no side effects, and clearly suits, is chosen."""
    agent, before = question.agent, question.exchange
    if not agent.delegates:
        # Only where it costs a single pass. A chat server's model is left to the prompt's own rules.
        kinds = await asking.KIND.choose(engine, asking.shown(question.text), only_scored=True)
        is_in_chat = any(
            stems(question.text) & stems(line) for line in (*question.statements, *question.requests)
        )
        return Plan(
            caution=caution_for(kinds or {}, (), is_in_chat=is_in_chat and not _is_general(kinds or {}))
        )
    if before and before.delegate and not unasked and was_invited(question.text, before.answer):
        return Plan(before.delegate, question.text)
    whole = question.text if unasked else await standing_alone(engine, question)
    text = _TO_THE_ROOM.sub("", whole, count=1) or whole
    match = await match_delegates(agent, text, [*question.requests, *question.statements])
    said = max((score for line, score in match.chat.items() if line in question.statements), default=0.0)
    if unasked and max(match.scores.values()) < 0.15:
        return Plan()
    if not unasked and (best := _clear_choice(agent, text, match, said)):
        return Plan(best, whole)
    delegates = list(agent.delegates_by_name.values())
    names, kinds = await anyio.gather(
        asking.which_delegate(delegates).choose(engine, asking.shown(text)),
        asking.KIND.choose(engine, asking.shown(text)),
    )
    kinds = kinds or {}
    previous = before.delegate if before and whole != question.text else None
    odds = (names or {}).values() or [0.5] * (len(delegates) + 1)
    choices = [*agent.delegates_by_name, None]
    by_model = {name: math.log(max(p, LEAST_LIKELY)) for name, p in zip(choices, odds, strict=True)}
    scores = {
        each.name: _score(each, text, match, kinds)
        + MODEL * by_model[each.name]
        + SAME_AS_BEFORE * (each.name == previous)
        for each in delegates
    }
    bar = _score_of_none(match, said, kinds) + MODEL * by_model[None] + OPEN_MARGIN * unasked
    for place, each in enumerate(sorted(delegates, key=lambda each: -scores[each.name])[:2]):
        # A second choice is not right just because the first was wrong, so it has to be clearly good.
        is_weak = scores[each.name] <= bar + 2 * place or (place and said > UNRELATED)
        if is_weak or (unasked and each.side_effects):
            continue
        is_nearest = match.scores[each.name] == max(match.scores.values())
        is_agreed = scores[each.name] > bar + 2 and (is_nearest or by_model[each.name] > math.log(0.9))
        if await _can_do(engine, each, text, kinds, is_agreed=is_agreed):
            return Plan(each.name, whole)
    if kinds.get("lookup", 0.0) > 0.4 or (unasked and max(match.scores.values()) > 0.35):
        # Only a delegate could know this. Small models overlook one in a list, but not when it is alone.
        reader = max(delegates, key=lambda each: (not each.side_effects, scores[each.name]))
        needed = 0.7 if said > 0.35 else 0.25 if unasked else 0.15
        if not reader.side_effects and (await _p_can_do(engine, reader, text) or 0) > needed:
            return Plan(reader.name, whole)
    related = [line for line, score in match.chat.items() if score > UNRELATED]
    is_in_chat = said > 0.5 or (bool(related) and not _is_general(kinds))
    return Plan(caution=caution_for(kinds, related, is_in_chat=is_in_chat))


async def warm(engine: Engine, agent: Agent) -> None:
    """Have the engine read the prompts that most questions will need."""
    tasks = [asking.KIND]
    if agent.delegates:
        tasks += [asking.which_delegate(list(agent.delegates_by_name.values())), asking.STAND_ALONE]
    for task in (*tasks, asking.FOLLOWS_UP):
        await engine.warm(task.request("", priority=Priority.BACKGROUND))


def _judging(question: Question) -> tuple[asking.Task, str, float]:
    """What to ask the model about a doubtful line, and the bias to take off its answer."""
    if question.beside_name:
        return asking.IS_WHOLE, asking.shown(question.beside_name), NAMED_BIAS
    if question.heading:
        return asking.IS_NAME, asking.shown(question.heading), 0.0
    lines = [*earlier_lines(question, with_chat=True), (question.asker, question.text)]
    is_same_asker = question.exchange is not None and question.exchange.asker == question.asker
    return asking.FOLLOWS_UP, asking.transcript(lines), SAME_ASKER_BIAS if is_same_asker else OTHER_ASKER_BIAS


def _clear_choice(agent: Agent, text: str, match: Match, said: float) -> str | None:
    """A delegate that a plain question matches so well that the model need not be asked."""
    (best, score), *others = sorted(match.scores.items(), key=lambda each: -each[1])
    rival = max([match.own_work, said, *(other for _, other in others)])
    is_clear = score >= 0.45 and score - rival >= 0.1 and _ASKS.match(text)
    return best if is_clear and not agent.delegates_by_name[best].side_effects else None


def _score(delegate: Delegate, text: str, match: Match, kinds: Mapping[str, float]) -> float:
    shared = stems(text) & stems(f"{delegate.name} {delegate.description}")
    suits = kinds.get("action" if delegate.side_effects else "lookup", 0.0)
    return EMBEDDING * match.scores[delegate.name] + SHARED_WORD * bool(shared) + KIND_SUITS * suits


def _score_of_none(match: Match, said: float, kinds: Mapping[str, float]) -> float:
    in_chat = max(said - UNRELATED, 0) * (1 - kinds.get("action", 0.0))
    by_kind = GENERAL * kinds.get("general", 0.5) + RECAP * kinds.get("recap", 0.0)
    return OWN_WORK * match.own_work + SAID_IN_CHAT * in_chat + by_kind


async def _can_do(
    engine: Engine, delegate: Delegate, text: str, kinds: Mapping[str, float], *, is_agreed: bool
) -> bool:
    """Sharing a subject is not enough: a ticket look-up cannot close one, and a deploy is no answer to
    "did it go out?". So the model is asked about each action, unless the other evidence is strong."""
    is_action = kinds.get("action", 0.0) > 0.5
    if is_action == delegate.side_effects and (is_agreed or not is_action):
        return True
    if (p := await _p_can_do(engine, delegate, text)) is None:
        return not (delegate.side_effects and _ASKS.match(text))
    # People often leave `side_effects` off a delegate that adds to a list or sets a timer.
    may_act = is_action and not _ONLY_READS.match(delegate.description)
    return p > (0.4 if not may_act else 0.2 if delegate.side_effects else 0.08)


async def _p_can_do(engine: Engine, delegate: Delegate, text: str) -> float | None:
    asked = f"Tool: {asking.shown(delegate.description)}\nRequest: {asking.shown(text)}"
    odds = await asking.CAN_DO.choose(engine, asked)
    return odds["yes"] if odds else None


def _is_general(kinds: Mapping[str, float]) -> bool:
    return kinds.get("general", 0.0) > 0.5


def _logit(p: float) -> float:
    p = min(max(p, 1e-4), 1 - 1e-4)
    return math.log(p / (1 - p))
