"""Whether the chat already answers a question, so that no delegate is needed and nothing need be guessed.

Embeddings only show that a line is on the same subject. The model can tell whether it holds the answer.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from chimein.agents import asking
from chimein.agents.agent import Agent
from chimein.agents.figures import figures
from chimein.agents.follow_ups import repeats_question
from chimein.agents.keywords import PLAIN_QUESTION, is_question, stems
from chimein.agents.question import Question
from chimein.engines.base import Engine

# The model's probability that a line holds the answer: enough for a person's line, enough for the answer
# that a question follows up, and so little that the line is ruled out.
SURE, LIKELY, RULED_OUT = 0.8, 0.45, 0.05
LINES_TO_CHECK = 2

_POLITE_REQUEST = re.compile(r"(?:\w+\W+)?(?:can|could|would|will) (?:you|u)\b", re.IGNORECASE)
_ASKS_SOMEONE = re.compile(r"(?:\w+\W+)?(?:can|could|w(?:ill|ould)|did|do|are|r|have) (?:you|u)\b", re.I)
_WANTS_NEWS = re.compile(r"\b(?:still|yet|now|again)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class InChat:
    lines: Sequence[str] = ()
    """Those that may hold the answer, the likeliest first."""
    is_certain: bool = False
    is_on_subject: bool = False
    """Whether any line is, even one that the model has ruled out."""


def lines_for(question: Question) -> list[str]:
    """Everything that may hold the answer."""
    return [*standing_facts(question.agent), *question.requests, *question.statements]


def standing_facts(agent: Agent) -> list[str]:
    """Instructions often have facts too: "We open at 17:30."."""
    sentences = re.split(r"(?<=[.!?]) +|\n", agent.instructions)
    return [each for each in sentences if not each.casefold().startswith(("you", "help"))]


async def in_last_answer(engine: Engine, question: Question) -> bool:
    """A delegate often says more than was asked, and the follow-up asks for the rest."""
    before, text = question.exchange, question.text
    if not (before and before.delegate and before.answer and question.carries_on):
        return False
    if not is_question(text) or _POLITE_REQUEST.match(text):
        return False
    if _WANTS_NEWS.search(text) or figures(text) - figures(before.answer):
        return False
    if repeats_question(question) and not stems(text) & stems(before.answer):
        return False  # "And Sunday?" asks for what the answer does not mention.
    return (await p_answers(engine, [before.answer], text) or 0) > LIKELY


async def among(engine: Engine, question: Question, text: str, related: Sequence[str]) -> InChat:
    """`related` has the lines that are most like `text`. Those that the model rules out are left out."""
    following = dict(pairwise(question.statements))
    possible: list[str] = []
    for line in related[:LINES_TO_CHECK]:
        # The line that is most like a question is often the same question, and the next one answered it.
        said = line.partition(": ")[2]
        asks = "?" in line or PLAIN_QUESTION.match(said) or _ASKS_SOMEONE.match(said)
        passage = [line, following[line]] if asks and line in following else [line]
        p = await p_answers(engine, passage, text)
        # A question to the agent is routed again, since its answer may have changed. A note to it is not.
        tells_more = not asks and len(stems(line) - stems(text)) > 3
        if p and p > SURE and (line not in question.requests or tells_more):
            return InChat(passage, is_certain=True)
        # The model overlooks some plain answers, so it cannot rule out one that has all the question's words.
        if p is None or p > RULED_OUT or (not asks and stems(text) <= stems(line)):
            possible += passage
    return InChat(possible, is_on_subject=bool(related))


async def p_answers(engine: Engine, passage: Sequence[str], text: str) -> float | None:
    asked = f"Note: {asking.shown(' / '.join(passage))}\nQuestion: {asking.shown(text)}"
    odds = await asking.ANSWERS.choose(engine, asked)
    return odds["yes"] if odds else None
