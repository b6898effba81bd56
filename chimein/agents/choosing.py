"""Choosing a delegate where embeddings alone cannot, by weighing them together with the model's answers."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from chimein.agents import asking
from chimein.agents.delegate import Delegate
from chimein.agents.keywords import PLAIN_QUESTION, stems
from chimein.agents.routing import Match
from chimein.engines.base import Engine

# What each piece of evidence adds to a delegate's score, and to the score of using none. They began as a
# logistic fit, and were then adjusted on the exam's tuning rooms.
EMBEDDING, MODEL, SHARED_WORD, SAME_AS_BEFORE, KIND_SUITS = 10.0, 0.75, 1.0, 1.0, 1.0
OWN_WORK, GENERAL, RECAP, SAID_IN_CHAT = 2.0, 1.5, 2.0, 12.0
# A line of the chat that is less like the question than this is no sign that it holds the answer.
UNRELATED = 0.3
# The lead over "none" that counts as strong evidence, and the lead needed when nobody has asked the agent.
STRONG_LEAD, UNASKED_LEAD = 2.0, 1.5
LEAST_LIKELY = 1e-3
# Below this probability, the model has all but ruled a delegate out.
OVERLOOKED = 0.05

_ALSO_READS = re.compile(r"\b(?:looks? up|search|find|read|check|show|list|track|manage)", re.IGNORECASE)
_ABOUT_THE_PAST = re.compile(r"(?:(?:wh|how)\w* )?(?:did|has|was|were) ", re.IGNORECASE)
_ONLY_READS = re.compile(r"(?:looks? up|search|find|read|check|show|tell|report)\w* (?!and )", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Evidence:
    text: str
    match: Match
    said: float
    """How close the question is to the likeliest line in which the chat already answers it."""
    chosen: Mapping[str | None, float]
    """The model's probability for each delegate, and for none."""
    kinds: Mapping[str, float]
    """Its probability for each kind of request. It is empty if the model gave no opinion."""
    previous: str | None
    """The delegate that took the question which this one follows up."""
    is_in_chat: bool = False
    """Whether the model has found the answer in the chat."""

    def kind(self, name: str) -> float:
        return self.kinds.get(name, 0.0)

    def lead(self, delegate: Delegate) -> float:
        """How much better this delegate scores than using none."""
        name, match = delegate.name, self.match
        shares_word = bool(stems(self.text) & stems(f"{name} {delegate.description}"))
        odds = max(self.chosen[name], LEAST_LIKELY) / max(self.chosen[None], LEAST_LIKELY)
        answers_questions = not delegate.side_effects or _also_reads(delegate)
        suits = self.kind("action") * delegate.side_effects + self.kind("lookup") * answers_questions
        return (
            EMBEDDING * match.scores[name]
            + MODEL * math.log(odds)
            + SHARED_WORD * shares_word
            + SAME_AS_BEFORE * (name == self.previous)
            + KIND_SUITS * suits
            - OWN_WORK * match.own_work
            - GENERAL * self.kinds.get("general", 0.5)
            - RECAP * self.kind("recap")
            - SAID_IN_CHAT * max(self.said - UNRELATED, 0) * (1 - self.kind("action"))
        )


async def choose(
    engine: Engine, delegates: list[Delegate], evidence: Evidence, *, unasked: bool
) -> str | None:
    """If the agent was not asked, a delegate with side effects is never chosen."""
    ranked = sorted(delegates, key=evidence.lead, reverse=True)
    # A second choice is not right just because the first was wrong, so it has to be strong in itself.
    candidates = ranked[:1] if evidence.said > UNRELATED else ranked[:2]
    for each, extra in zip(candidates, (0.0, STRONG_LEAD), strict=False):
        is_likely = evidence.lead(each) > extra + UNASKED_LEAD * unasked and not (
            unasked and each.side_effects
        )
        if is_likely and await _can_do(engine, each, evidence):
            return each.name
    if evidence.is_in_chat:
        return None
    # Only a delegate could answer a look-up. Small models overlook one in a list, but not when it is alone.
    readers = [each for each in ranked if not each.side_effects or (_also_reads(each) and not unasked)]
    is_close = bool(readers) and evidence.match.scores[readers[0].name] > 0.35
    if evidence.kind("lookup") > 0.4 or (unasked and is_close):
        for reader in readers[: 1 if unasked else 2]:
            if (await _p_can_do(engine, reader, evidence.text) or 0) > 0.3:
                return reader.name
    return None


async def _can_do(engine: Engine, delegate: Delegate, evidence: Evidence) -> bool:
    """Sharing a subject is not enough: a ticket look-up cannot close one, and a deploy is no answer to
    "did it go out?". So the model is asked, unless the request and the delegate are of one kind."""
    scores, chosen = evidence.match.scores, evidence.chosen[delegate.name]
    is_strong = evidence.lead(delegate) > STRONG_LEAD
    if evidence.kind("action") <= 0.5:
        if delegate.side_effects and not _also_reads(delegate) and _ABOUT_THE_PAST.match(evidence.text):
            return False
        # "Can dogs eat grapes?" is close to a kennel's feeding plan, which has nothing to say about it.
        if chosen < 2 * OVERLOOKED and evidence.kind("general") > 0.89:
            return False
        is_common_knowledge = chosen < OVERLOOKED and evidence.kind("general") > 0.5
        if (not delegate.side_effects or _also_reads(delegate)) and not is_common_knowledge:
            return True
        needed = 0.4
    elif _ONLY_READS.match(delegate.description) and not delegate.side_effects:
        needed = 0.4
    elif delegate.side_effects:
        if is_strong and (chosen > 0.9 or scores[delegate.name] == max(scores.values())):
            return True
        needed = 0.2
    else:  # People often leave `side_effects` off a delegate that adds to a list or sets a timer.
        if is_strong and chosen > 0.5:
            return True
        needed = 0.4 if chosen < OVERLOOKED else 0.08
    if (p := await _p_can_do(engine, delegate, evidence.text)) is None:
        return not (delegate.side_effects and PLAIN_QUESTION.match(evidence.text))
    return p > needed


def _also_reads(delegate: Delegate) -> bool:
    """Whether one with side effects answers questions too: "Checks and orders supplies"."""
    has_look_ups = getattr(delegate.function, "has_look_ups", False)
    return has_look_ups or _ALSO_READS.match(delegate.description) is not None


async def _p_can_do(engine: Engine, delegate: Delegate, text: str) -> float | None:
    asked = f"Tool: {asking.shown(delegate.description)}\nRequest: {asking.shown(text)}"
    odds = await asking.CAN_DO.choose(engine, asked)
    return odds["yes"] if odds else None
