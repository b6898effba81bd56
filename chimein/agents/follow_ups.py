"""A delegate gets one question and no conversation, so a follow-up such as "and 102?" is spelled out."""

import re
from typing import NamedTuple

from chimein.agents import asking
from chimein.agents.keywords import stems
from chimein.agents.question import Question
from chimein.agents.routing import match_delegates
from chimein.engines.base import Engine

# An exchange that more lines than this have followed is no longer what "it" means.
FRESH_LINES = 3
_GOES_ON = re.compile(
    r"(?:(?:and |ok )?(?:what|how) about|and|or|n|&)(?: (?!wh|how)\S+){1,3}$", re.IGNORECASE
)
_NUMBER = re.compile(r"\d+")


class SpelledOut(NamedTuple):
    text: str
    asked_before: str | None = None
    """For a fragment, the delegate that had the question which it varies."""


def earlier_lines(question: Question, *, with_chat: bool) -> list[tuple[str, str]]:
    """The lines that a question may lean on: the last exchange if it is fresh, and what came after it."""
    lines: list[tuple[str, str]] = []
    if (before := question.exchange) and (question.is_follow_up or question.lines_since <= FRESH_LINES):
        lines = [(before.asker, before.question), *[("assistant", before.answer)] * bool(before.answer)]
    count = min(question.lines_since, 2) if with_chat else 0
    return [*lines, *question.chat[len(question.chat) - count :]]


def was_invited(text: str, answer: str) -> bool:
    """Whether a delegate asked for this very word, as in: Reply "confirm" to go ahead."""
    invitation = rf"(?:reply|say|type)\W[^.]{{0,10}}?\b{re.escape(text.strip(' .!')[:30])}\b"
    return 0 < len(text.strip(" .!")) < 30 and bool(re.search(invitation, answer[:2000], re.IGNORECASE))


def repeats_question(question: Question) -> bool:
    """Whether it is a fragment such as "and friday?" or "south?", straight after a delegate's answer."""
    before, text = question.exchange, question.text
    if before is None or before.delegate is None or not (question.is_follow_up or not question.lines_since):
        return False
    return _GOES_ON.match(text) is not None or (len(text.split()) <= 2 and text.endswith("?"))


async def standing_alone(engine: Engine, question: Question) -> SpelledOut:
    """The question with what it refers to filled in. Otherwise it stays in the asker's own words."""
    text, before = question.text, question.exchange
    if before and repeats_question(question):
        return SpelledOut(await _asked_again(engine, before.question, text), before.delegate)
    earlier = earlier_lines(question, with_chat=not question.is_follow_up) if question.leans else []
    context = " ".join(line for _, line in earlier)
    if not earlier or not ((before and before.delegate) or await _may_suit_a_delegate(question, context)):
        return SpelledOut(text)
    lines = asking.transcript([*earlier, (question.asker, text)])
    written = await asking.STAND_ALONE.write(engine, lines, max_tokens=60)
    if (stems(written) - stems(text)) & stems(context) and _is_faithful(written, text, context):
        return SpelledOut(written)
    # The model could not make a sentence of it, so a short one is a fragment: "sunday any better?"
    is_fragment = len(text.split()) <= 4 and not stems(text) <= stems(written)
    if before and before.delegate and question.is_follow_up and is_fragment:
        return SpelledOut(await _asked_again(engine, before.question, text), before.delegate)
    return SpelledOut(text)


async def _asked_again(engine: Engine, earlier: str, fragment: str) -> str:
    asked = f"Earlier: {asking.shown(earlier)}\nFollow-up: {asking.shown(fragment)}"
    written = await asking.ASK_AGAIN.write(engine, asked, max_tokens=60)
    return written if written and _is_faithful(written, fragment, earlier) else fragment


def _is_faithful(written: str, text: str, context: str) -> bool:
    """A small model may answer the question in place of rewriting it, or change a number."""
    numbers, asked = set(_NUMBER.findall(written)), set(_NUMBER.findall(text))
    keeps_words = bool(asked or stems(written) & stems(text) or not stems(text))
    return keeps_words and "\n" not in written and asked <= numbers <= asked | set(_NUMBER.findall(context))


async def _may_suit_a_delegate(question: Question, context: str) -> bool:
    """If none could, there is no need to spell it out, since the agent reads the whole conversation."""
    match = await match_delegates(question.agent, f"{question.text} {context}")
    return max(match.scores.values()) > 0.2
