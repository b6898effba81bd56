"""Follows a room from one agent's seat. Rules settle what must never go wrong; the weights score the rest."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from chimein.core.cues import features, words
from chimein.core.cues.address import AGENT, STRANGER, Reading, Use, outline, read
from chimein.core.cues.features import REASONS_FOR_SILENCE, REASONS_TO_SPEAK, WINDOW, Past, PastLine
from chimein.core.cues.naming import with_name
from chimein.core.cues.weights import Weights, shipped_weights

# Where a rule applies, the probability stays at least this far on the rule's side.
RULED_IN = 0.8
RULED_OUT = 0.2
# What the probability is multiplied by where an assistant would have to join in unasked.
UNASKED = 0.45
MAX_REASONS = 3
# A follow-up comes within this many lines and seconds of the agent's answer.
FOLLOW_UP_LINES = 5
FOLLOW_UP_SECONDS = 300
# A word this long is more often a topic than a name.
LONG_WORD = 8
# Stands for a name that the word splitter would break up or miss, such as "Dr. Nova" or "🤖".
_PLAIN_NAME = "agent0name"
_FOR_OTHERS = "addressed to someone else"


@dataclass(frozen=True, slots=True)
class Cue:
    """What the conversation suggests about one message."""

    p: float
    """The probability that it is the agent's turn, taking speech and silence as equally likely beforehand."""
    direct: bool
    """Whether someone clearly asks the agent."""
    reasons: tuple[str, ...]
    """Strongest first. They never hold the message's text."""
    call_in_doubt: bool = False
    """Whether only the line's meaning can tell if it calls the agent."""
    may_follow_up: bool = False
    """Whether it comes soon enough after an answer of the agent's to be carrying that exchange on."""
    open_question: bool = False
    """Whether it asks the room at large."""
    leans: bool = False
    """Whether it may need the lines before it to be understood: "and tomorrow?", "how long is it"."""
    asks: bool = False
    """Whether it has the form of a question or a request."""
    is_named_in_group: bool = False
    """Whether it calls the agent, or may, where a call is needed."""
    is_remark: bool = False
    """Whether it has no word that asks, requests or adds."""

    @property
    def for_others(self) -> bool:
        return self.reasons[0] == _FOR_OTHERS


@dataclass(frozen=True, slots=True)
class Observation:
    """All that is known of a message before the weights are applied."""

    features: list[str]
    ruling: tuple[bool, str] | None
    """Whether to speak and why, if a rule says."""
    unasked: bool = False
    """Whether an agent that has only ever spoken when asked would be joining in unasked."""
    traits: dict[str, bool] = field(default_factory=dict)
    """The fields of the cue that need no weights."""


class Cues:
    """Give it every line of the room in order. `others` names the room's other agents, and
    `group` says that people are there who have not spoken."""

    __slots__ = ("_answered", "_irregular", "_joined_in", "_names", "_others", "_past", "_weights", "group")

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
        self._irregular = tuple(each for each in (name, *aliases) if not each.isalnum())
        self._others = tuple(map(_key, others))
        self._weights = weights
        self.group = group
        self._joined_in = 0
        """For how many more lines the agent counts as a regular, because it has spoken unasked."""
        self._past = Past()
        self._answered: str | None = None
        """Whom the agent's last line was for."""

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

    def said(self, text: str, at: float | None, *, to: str = "", was_prompted: bool = False) -> None:
        """Note the agent's own line. A transcript does not say whom it is `to`, or that it `was_prompted`."""
        to_whom, asks, size = outline(text, self._people())
        if not was_prompted and not self._is_awaited():
            self._joined_in = WINDOW
        self._remember(PastLine(AGENT, to_whom, self._time(at), asks, size))
        self._answered = _key(to) or features.answered_speaker(self._past, 0)

    def skim(
        self, speaker: str, text: str, at: float, *, reply_to: str | None, mentions: Sequence[str]
    ) -> None:
        """Note a message that needs no cue."""
        self._remember(self._read(_key(speaker), text, at, reply_to, mentions)[1])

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
        reading, line, only_speaker = self._read(_key(speaker), text, at, reply_to, mentions)
        described = features.describe(reading, line, self._past)
        # If a person has spoken to the speaker since the agent's question, they may be answering that.
        awaits_answer = features.awaits_answer(described) and not self._was_just_called(line.speaker, WINDOW)
        alone = only_speaker and not self.group and self._still_alone(reading)
        ruling = _rule(reading, only_speaker=only_speaker, alone=alone, awaits_answer=awaits_answer)
        for_others = ruling == (False, _FOR_OTHERS)
        in_doubt = reading.in_doubt and not (alone or for_others or reading.closes)
        # "Vegetarian, what can I cook?" and "Lee, what can I cook?" differ only in meaning.
        in_doubt |= alone and reading.heads_question and not reading.agent and "you" not in reading.has
        unruled = ruling is None and not reading.closes
        follows = unruled and self._may_follow_up(reading, line)
        is_open = unruled and reading.other < Use.UNCLEAR and self._is_open_question(reading, line.speaker)
        is_brief = reading.size <= 4 + bool(reading.agent) and "request" not in reading.opens
        refers = ("it" in reading.has and reading.size <= 12) or words.has_pronoun(text)
        leans = (
            is_brief
            or refers
            or ("more" in reading.has and reading.size <= 7)
            or (follows and reading.size <= 12)
        )
        carries_on = follows and line.speaker == self._answered and self._past.speakers[0] == AGENT
        carries_on |= awaits_answer or (follows and (reading.asks or "more" in reading.has))
        is_called = (reading.agent >= Use.UNCLEAR or "assistant" in reading.has) and not reading.closes
        # The shipped weights come largely from IRC regulars, who join in. A user's own weights know better.
        unasked = ruling is None and not (self._weights or self._joined_in or carries_on or is_called)
        self._remember(line)
        traits = {
            "call_in_doubt": in_doubt,
            "may_follow_up": follows,
            "open_question": is_open,
            "leans": leans,
            "asks": reading.asks,
            "is_named_in_group": reading.agent >= Use.UNCLEAR and not alone,
            "is_remark": not (reading.asks or reading.asks_later)
            and reading.has.isdisjoint({"wh", "request", "more"}),
        }
        return Observation(described, ruling, unasked, traits)

    def people(self) -> set[str]:
        return set(self._people())

    def latest(self) -> list[tuple[str | None, bool]]:
        """Whom each remembered line calls, by case-folded name, and whether it asks. The newest is first."""
        return list(zip(self._past.to, self._past.asks, strict=True))

    def _was_just_called(self, speaker: str, lines: int) -> bool:
        """Whether a person has called the speaker within `lines`, and has yet to be answered."""
        for who, to in zip(self._past.speakers[:lines], self._past.to, strict=False):
            if who == speaker or (who != AGENT and to == speaker):
                return who != speaker
        return False

    def _read(
        self, speaker: str, text: str, at: float | None, reply_to: str | None, mentions: Sequence[str]
    ) -> tuple[Reading, PastLine, bool]:
        """What a message says, what to remember of it, and whether only its speaker has spoken."""
        people = self._people()
        people.pop(speaker, None)
        # The agent comes first, so that "Ada" still means it once an Ada Lovelace has spoken.
        own = dict.fromkeys(self._names, AGENT)
        if self._irregular:
            text, own[_PLAIN_NAME] = with_name(words.clip(text), self._irregular, f" {_PLAIN_NAME}"), AGENT
        reading = read(text, {**own, **people, **own})
        marked = [name for name in map(_key, filter(None, (*mentions, reply_to))) if name != speaker]
        if any(name in self._names for name in marked):
            reading = reading._replace(agent=Use.CALLED, in_doubt=False)
        elif marked:
            reading = reading._replace(other=Use.CALLED, to=marked[0], guessed=False, heads_question=False)
        elif not people and self._is_topic_not_name(reading, text):
            reading = reading._replace(other=Use.ABSENT, to=None, guessed=False)
        to = AGENT if reading.agent >= max(Use.UNCLEAR, reading.other) else reading.to
        return reading, PastLine(speaker, to, self._time(at), reading.asks, reading.size), not people

    def _may_follow_up(self, reading: Reading, line: PastLine) -> bool:
        """The asker may carry on across other people's lines. Anyone else has to ask, and at once."""
        past = self._past
        is_for_people = reading.other >= Use.UNCLEAR or not reading.has.isdisjoint({"anyone", "group"})
        if is_for_people or AGENT not in past.speakers[:FOLLOW_UP_LINES]:
            return False
        age = past.speakers.index(AGENT)
        if line.at - past.at[age] > FOLLOW_UP_SECONDS or self._was_just_called(line.speaker, age):
            return False
        if line.speaker != self._answered:
            return (age <= 1 and line.asks) or (age == 0 and "more" in reading.has)
        return past.speakers[:age].count(line.speaker) <= line.asks

    def _is_open_question(self, reading: Reading, speaker: str) -> bool:
        if "anyone" in reading.has:
            return reading.size > 2
        is_personal = not reading.has.isdisjoint({"you", "group"}) or self._was_just_called(speaker, 2)
        return (reading.asks_later or (reading.asks and "request" not in reading.opens)) and not is_personal

    def _is_awaited(self) -> bool:
        """Whether the agent would now be answering a call, or the person whom it last answered."""
        past = self._past
        since = past.speakers.index(AGENT) if AGENT in past.speakers else len(past.speakers)
        waiting = zip(past.speakers[: min(since, FOLLOW_UP_LINES)], past.to, strict=False)
        return any(to == AGENT or (who == self._answered and to is None) for who, to in waiting)

    def _is_topic_not_name(self, reading: Reading, text: str) -> bool:
        """Once a one-to-one chat is under way, "Oslo, is it big?" does not call somebody named Oslo. In a
        first line, such a word is more often a name, unless it is long and the speaker asks for advice."""
        past = self._past
        if not reading.guessed or "you" in reading.has:
            return False
        if not past.speakers:
            heading = text.partition(",")[0]
            return (
                reading.heads_question and len(heading) >= LONG_WORD and {"modal", "me", "wh"} <= reading.has
            )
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
        self._past, self._joined_in = self._past.after(line), max(self._joined_in - 1, 0)


def weigh(seen: Observation, weights: Weights) -> Cue:
    p, slopes = weights.score(seen.features)
    direct, reasons = False, []
    if seen.ruling:
        direct, reason = seen.ruling
        p = max(p, RULED_IN) if direct else min(p, RULED_OUT)
        reasons.append(reason)
    elif seen.unasked:
        reasons += ["nobody has asked the agent"] * (p >= 0.5)
        p *= UNASKED
    phrases, sign = (REASONS_TO_SPEAK, 1) if p >= 0.5 else (REASONS_FOR_SILENCE, -1)
    effects = [(sign * weights.effect(f, slopes), phrases[f]) for f in seen.features if f in phrases]
    reasons += [phrase for effect, phrase in sorted(effects, reverse=True) if effect > 0]
    fallback = "it seems to be the agent's turn" if sign > 0 else "nothing points to the agent"
    return Cue(p, direct, tuple(dict.fromkeys(reasons))[:MAX_REASONS] or (fallback,), **seen.traits)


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
        return False, _FOR_OTHERS
    if alone:
        return True, "alone with one person"
    if reading.agent is Use.TOPIC and not awaits_answer and "request" not in reading.opens:
        return False, "about the agent, not to it"
    return None


def _key(name: str) -> str:
    """Interned, so that a room's lines share one copy of each name."""
    return sys.intern(name.strip().removeprefix("@").casefold())
