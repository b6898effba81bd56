"""Follows a room from one agent's seat. Rules settle what must never go wrong; the weights score the rest."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from chimein.core.cues import features
from chimein.core.cues.address import AGENT, STRANGER, Reading, Use, read
from chimein.core.cues.features import REASONS_FOR_SILENCE, REASONS_TO_SPEAK, Past, PastLine
from chimein.core.cues.weights import Weights, shipped_weights

# Where a rule applies, the probability stays at least this far on the rule's side.
RULED_IN = 0.8
RULED_OUT = 0.2
MAX_REASONS = 3


@dataclass(frozen=True, slots=True)
class Cue:
    """What the conversation suggests about one message."""

    p: float
    """The probability that it is the agent's turn, taking speech and silence as equally likely beforehand."""
    direct: bool
    """Whether someone clearly asks the agent."""
    reasons: tuple[str, ...]
    """Strongest first. They never hold the message's text."""


@dataclass(frozen=True, slots=True)
class Observation:
    """All that is known of a message before the weights are applied."""

    features: list[str]
    ruling: tuple[bool, str] | None
    """Whether to speak and why, if a rule says."""


class Cues:
    """Give it every line of the room in order. `others` names the room's other agents, and
    `group` says that people are there who have not spoken."""

    __slots__ = ("_group", "_names", "_others", "_past", "_weights")

    def __init__(
        self,
        name: str,
        *,
        aliases: Sequence[str] = (),
        weights: Weights | None = None,
        others: Sequence[str] = (),
        group: bool = False,
    ) -> None:
        self._names = tuple(map(_key, (name, *aliases)))
        self._others = tuple(map(_key, others))
        self._weights = weights
        self._group = group
        self._past = Past()

    def hear(
        self,
        speaker: str,
        text: str,
        at: float | None,
        *,
        reply_to: str | None = None,
        mentions: Sequence[str] = (),
    ) -> Cue:
        """Weigh someone else's message. `reply_to` is the speaker of the message that it replies to."""
        seen = self.observe(speaker, text, at, reply_to=reply_to, mentions=mentions)
        return weigh(seen, self._weights or shipped_weights())

    def said(self, text: str, at: float | None) -> None:
        """Note the agent's own line."""
        reading = read(text, self._people())
        to = None if reading.to == STRANGER else reading.to  # "Canberra, I think" calls nobody.
        self._remember(PastLine(AGENT, to, self._time(at), "question" in reading.has, reading.size))

    def observe(
        self,
        speaker: str,
        text: str,
        at: float | None,
        *,
        reply_to: str | None = None,
        mentions: Sequence[str] = (),
    ) -> Observation:
        """`hear` without the weights, for fitting them."""
        speaker = _key(speaker)
        people = self._people()
        people.pop(speaker, None)
        # The agent comes first, so that "Ada" still means it once an Ada Lovelace has spoken.
        own = dict.fromkeys(self._names, AGENT)
        reading = read(text, {**own, **people, **own})
        marked = [name for name in map(_key, filter(None, (*mentions, reply_to))) if name != speaker]
        if any(name in self._names for name in marked):
            reading = reading._replace(agent=Use.CALLED)
        elif marked:
            reading = reading._replace(other=Use.CALLED, to=marked[0], guessed=False)
        elif not people and self._is_topic_not_name(reading):
            reading = reading._replace(other=Use.ABSENT, to=None, guessed=False)
        to = AGENT if reading.agent >= max(Use.UNCLEAR, reading.other) else reading.to
        line = PastLine(speaker, to, self._time(at), reading.asks, reading.size)
        described = features.describe(reading, line, self._past)
        ruling = _rule(
            reading,
            only_speaker=not people,
            alone=not people and not self._group and self._still_alone(reading),
            awaits_answer=features.awaits_answer(described),
        )
        self._remember(line)
        return Observation(described, ruling)

    def _is_topic_not_name(self, reading: Reading) -> bool:
        """Once a one-to-one chat is under way, "Oslo, is it big?" does not call somebody named Oslo. In a
        first line, such a word is far more often a name."""
        past = self._past
        if not reading.guessed or "you" in reading.has or not past.speakers:
            return False
        was_asked = past.speakers[0] == AGENT and past.asks[0]
        return past.to[0] != STRANGER and (reading.asks or reading.heads_question or was_asked)

    def _still_alone(self, reading: Reading) -> bool:
        """Someone who was just called may be listening, so only a new question is surely the agent's."""
        past = self._past
        if not past.speakers or past.speakers[0] == AGENT or past.to[0] in (None, AGENT):
            return True
        return reading.asks and "you" not in reading.has

    def _people(self) -> dict[str, str]:
        """Everyone but the agent, in the form that `read` takes."""
        names = self._past.speakers + self._others
        people = dict(zip(names, names, strict=True))
        people.pop(AGENT, None)
        return people

    def _time(self, at: float | None) -> float:
        """A line with no time follows the last one at once."""
        return at if at is not None else self._past.at[0] if self._past.at else 0.0

    def _remember(self, line: PastLine) -> None:
        self._past = self._past.after(line)


def weigh(seen: Observation, weights: Weights) -> Cue:
    p, slopes = weights.score(seen.features)
    direct, reasons = False, []
    if seen.ruling:
        direct, reason = seen.ruling
        p = max(p, RULED_IN) if direct else min(p, RULED_OUT)
        reasons.append(reason)
    phrases, sign = (REASONS_TO_SPEAK, 1) if p >= 0.5 else (REASONS_FOR_SILENCE, -1)
    effects = [(sign * weights.effect(f, slopes), phrases[f]) for f in seen.features if f in phrases]
    reasons += [phrase for effect, phrase in sorted(effects, reverse=True) if effect > 0]
    fallback = "it seems to be the agent's turn" if sign > 0 else "nothing points to the agent"
    return Cue(p, direct, tuple(dict.fromkeys(reasons))[:MAX_REASONS] or (fallback,))


def _rule(
    reading: Reading, *, only_speaker: bool, alone: bool, awaits_answer: bool
) -> tuple[bool, str] | None:
    if reading.closes and "dismissal" in reading.has:
        return False, "the agent was dismissed"
    if reading.agent is Use.CALLED and (alone or awaits_answer or not reading.closes):
        return True, "addressed to the agent"
    # "Lee, and me" may answer "Whom shall I invite?", and "opss, typo" calls nobody.
    doubtful = (awaits_answer and not reading.asks) or (reading.guessed and not only_speaker)
    if reading.other is Use.CALLED and reading.agent < Use.UNCLEAR and (not doubtful or "you" in reading.has):
        return False, "addressed to someone else"
    if alone:
        return True, "alone with one person"
    if reading.agent is Use.TOPIC and not awaits_answer and "request" not in reading.opens:
        return False, "about the agent, not to it"
    return None


def _key(name: str) -> str:
    """Interned, so that a room's lines share one copy of each name."""
    return sys.intern(name.strip().removeprefix("@").casefold())
