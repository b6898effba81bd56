"""Before a word is written: is a line for the agent, and should a delegate get it?

Embeddings settle the clear cases. For the rest, the model answers the short questions in `asking.py`.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import anyio

from chimein.agents import asking, in_chat
from chimein.agents.agent import Agent
from chimein.agents.choosing import UNRELATED, Evidence, choose
from chimein.agents.follow_ups import SpelledOut, earlier_lines, repeats_question, standing_alone, was_invited
from chimein.agents.honesty import Caution, caution_for
from chimein.agents.in_chat import InChat
from chimein.agents.keywords import PLAIN_QUESTION, is_question, keywords, sharing_most
from chimein.agents.question import Question
from chimein.agents.routing import Match, match_delegates
from chimein.engines.base import Engine, Priority

# Small models lean towards "it is for the assistant". These log odds are taken off a follow-up by the person
# who was just answered, off one by anyone else, and off a line that holds the agent's name.
SAME_ASKER_BIAS, OTHER_ASKER_BIAS, NAMED_BIAS = 1.1, 2.0, 1.0
# And these off a line that does not even have the form of a question.
SAME_REMARK_BIAS, OTHER_REMARK_BIAS = 2.5, 3.0
# What the cues' log odds count for beside the model's.
CUE_WEIGHT = 0.15

# By embeddings alone: a match that needs no model, the lead that it needs, and one not worth asking about.
CLEAR_MATCH, CLEAR_LEAD, NO_MATCH = 0.5, 0.1, 0.15

# A line that the model finds to hold the answer counts as at least this close to the question.
ANSWERING_LINE = 0.65
# A question this surely general stays so with a name in it: "who was Sam Houston?"
CLEARLY_GENERAL = 0.9

# Small models take "does anyone know..." for small talk, whatever follows it.
_TO_THE_ROOM = re.compile(
    r"^(?:\w+ )?{0} |,? (?:does |can )?{0}(?: offhand| here| pls| please)?\W*$".format(
        "(?:any|some)(?:one|body|1) (?:here )?(?:know|remember|tell me)"
    ),
    re.IGNORECASE,
)

_HOW_TO = re.compile(r"(?:how|where) (?:do|can|should) (?:i|we) ", re.IGNORECASE)
_ADVICE = re.compile(r"(?:^|[.!?,] )what should (?:i|we) [^.!?]*\??$", re.IGNORECASE)
_CLOCK_WORDS = {"date", "day", "time", "year", "month"}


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
    if (
        not unasked
        and not (before and before.delegate and question.is_follow_up)
        and _asks_the_date(question.text)
    ):
        return Plan()  # It is in the prompt, which a model told that it cannot look things up forgets.
    if not agent.delegates:
        return await _plan_alone(engine, question)
    if before and before.delegate and not unasked and was_invited(question.text, before.answer):
        return Plan(before.delegate, question.text)
    if not unasked and await in_chat.in_last_answer(engine, question):
        return Plan(caution=Caution(check="figures"))
    whole, same = SpelledOut(question.text) if unasked else await standing_alone(engine, question)
    text = _TO_THE_ROOM.sub("", whole, count=1) or whole
    match = await match_delegates(agent, text, in_chat.lines_for(question))
    said = max((score for line, score in match.chat.items() if line in question.statements), default=0.0)
    # A fragment goes where its question went, unless it names another delegate's subject: "and the weather?"
    if same and same in match.scores and max(match.scores.values()) < match.scores[same] + 2 * CLEAR_LEAD:
        return Plan(same, whole)
    if unasked and max(match.scores.values()) < NO_MATCH:
        return Plan()
    if not unasked and (best := _clear_choice(agent, text, match, said)):
        return Plan(best, whole)

    delegates = list(agent.delegates_by_name.values())
    names, kinds = await anyio.gather(
        asking.which_delegate(delegates).choose(engine, asking.shown(text)),
        _kinds_of(engine, question, text),
    )
    choices = [*agent.delegates_by_name, None]
    chosen = dict(zip(choices, names.values(), strict=True)) if names else dict.fromkeys(choices, 0.5)
    previous = before.delegate if before and (whole != question.text or question.is_follow_up) else None
    related = sorted(
        (line for line in match.chat if match.chat[line] > UNRELATED), key=lambda line: -match.chat[line]
    )
    # Embeddings can miss a fact that is asked for in the middle of other words.
    related += [line for line in sharing_most(text, in_chat.standing_facts(agent))[:1] if line not in related]
    found = await _look_in_chat(engine, question, text, kinds or {}, related, is_close=said > 0.5)
    if found.is_certain:
        said = max(said, ANSWERING_LINE)
    elif not found.lines:
        said = min(said, UNRELATED)
    evidence = Evidence(text, match, said, chosen, kinds or {}, previous, found.is_certain)
    if delegate := await choose(engine, delegates, evidence, unasked=unasked):
        return Plan(delegate, whole)
    return Plan(caution=caution_for(evidence.kinds, found, text))


async def _plan_alone(engine: Engine, question: Question) -> Plan:
    """With no delegate to choose, the model is asked only where that costs a single pass."""
    if not (kinds := await _kinds_of(engine, question, question.text, only_scored=True)):
        return Plan()
    related = sharing_most(question.text, in_chat.lines_for(question))
    found = await _look_in_chat(engine, question, question.text, kinds, related)
    return Plan(caution=caution_for(kinds, found, question.text))


async def _kinds_of(
    engine: Engine, question: Question, text: str, *, only_scored: bool = False
) -> Mapping[str, float] | None:
    kinds = await asking.KIND.choose(engine, asking.shown(text), only_scored=only_scored)
    if kinds and _HOW_TO.match(text):  # It names an action, but only asks to be told.
        return {**kinds, "lookup": kinds["lookup"] + kinds["action"], "action": 0.0}
    # Taken for a possible action, the whole of a long answer would be held back for a check.
    if kinds and kinds["action"] < 0.5 and _ADVICE.search(text[-200:]):
        kinds = {**kinds, "general": kinds["general"] + kinds["action"], "action": 0.0}
    if kinds and question.names_person and PLAIN_QUESTION.match(text) and kinds["general"] < CLEARLY_GENERAL:
        # The model cannot tell that "nadia" is in the room, and would make her best time up.
        return {**kinds, "lookup": kinds["lookup"] + kinds["general"], "general": 0.0}
    return kinds


async def _look_in_chat(
    engine: Engine,
    question: Question,
    text: str,
    kinds: Mapping[str, float],
    related: Sequence[str],
    *,
    is_close: bool = False,
) -> InChat:
    """Only a look-up is worth a pass: it is what a delegate could be sent in vain, or the model make up."""
    if kinds.get("lookup", 0.0) > 0.3:
        return await in_chat.among(engine, question, text, related)
    return InChat(related if is_close or kinds.get("general", 0.0) <= 0.5 else ())


async def warm(engine: Engine, agent: Agent) -> None:
    """Have the engine read the prompts that most questions will need."""
    tasks = [asking.KIND]
    if agent.delegates:
        tasks += [asking.which_delegate(list(agent.delegates_by_name.values())), asking.ASK_AGAIN]
    for task in (*tasks, asking.FOLLOWS_UP, asking.ANSWERS):
        await engine.warm(task.request("", priority=Priority.BACKGROUND))


def _judging(question: Question) -> tuple[asking.Task, str, float]:
    """What to ask the model about a doubtful line, and the bias to take off its answer."""
    if question.beside_name:
        return asking.IS_WHOLE, asking.shown(question.beside_name), NAMED_BIAS
    if question.heading:
        return asking.IS_NAME, asking.shown(question.heading), 0.0
    lines = [*earlier_lines(question, with_chat=True), (question.asker, question.text)]
    if not question.is_by_last_asker:
        bias = OTHER_ASKER_BIAS if is_question(question.text) else OTHER_REMARK_BIAS
    elif repeats_question(question):  # Its form says most of it already.
        bias = -SAME_ASKER_BIAS
    else:
        bias = SAME_REMARK_BIAS if question.is_remark else SAME_ASKER_BIAS
    return asking.FOLLOWS_UP, asking.transcript(lines), bias


def _asks_the_date(text: str) -> bool:
    words = set(keywords(text[:200])) - {"today", "todays", "current", "right", "week"}
    return (
        bool(words)
        and words <= _CLOCK_WORDS
        and re.search(r"today|now|\bis it\b|the (date|time)\W*$", text[:200].lower()) is not None
    )


def _clear_choice(agent: Agent, text: str, match: Match, said: float) -> str | None:
    """A delegate that a plain question matches so well that the model need not be asked."""
    (best, score), *others = sorted(match.scores.items(), key=lambda each: -each[1])
    rival = max([match.own_work, said, *(other for _, other in others)])
    is_clear = score >= CLEAR_MATCH and score - rival >= CLEAR_LEAD and PLAIN_QUESTION.match(text)
    return best if is_clear and not agent.delegates_by_name[best].side_effects else None


def _logit(p: float) -> float:
    p = min(max(p, 1e-4), 1 - 1e-4)
    return math.log(p / (1 - p))
