"""Describes a message and the talk before it as named features, which the weights then score.

Renaming a feature or moving a bucket's edge needs a refit, and a new `Weights.format`.
"""

from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from chimein.core.cues.address import AGENT, Reading, Use
from chimein.core.cues.words import LEAD_IN, Tags

_CLASSES = (
    LEAD_IN
    | {"wh", "aux", "request", "question", "dismissal", "quote"}
    | {"you", "me", "we", "it", "group", "anyone", "assistant"}
)
_USES = {use: use.name.lower() for use in Use}
_FEW = (0, 1, 2, 4, 8)
_MANY = (0, 1, 2, 3, 5, 8, 13, 20)
_SHARE = (0, 0.3, 0.6)
_GAP = (1, 3, 10, 45)
_SECONDS = (3, 10, 20, 45, 90, 150, 300)
_WORDS = (1, 2, 4, 7, 12, 20, 40)
WINDOW = 32  # Lines remembered.
_LONG_LINE = 12  # Words.
_SMALL_ROOM = 4  # People.

_FOLLOWS_ANSWER = "follows: the agent's answer"
_FOLLOWS_QUESTION = "follows: the agent's question"

# The features that people would recognise as a reason: those for speaking, then those against.
REASONS_TO_SPEAK = {
    "agent name: called": "addressed to the agent",
    "agent name: unclear": "may be addressed to the agent",
    _FOLLOWS_ANSWER: "follows the agent's answer",
    _FOLLOWS_QUESTION: "answers the agent's question",
    "agent last named: speaker": "the agent was talking with the speaker",
    "speaker last called: agent": "the speaker was talking to the agent",
    "lines since agent <= 0": "comes right after the agent's line",
    "has: assistant": "asks for the assistant",
    "has: anyone": "an open question to the room",
    "opens: request": "a request",
    "has: question": "a question",
}
REASONS_FOR_SILENCE = {
    "other name: called": "addressed to someone else",
    "other name: guessed": "addressed to someone else",
    "other name: unclear": "may be addressed to someone else",
    "agent name: topic": "about the agent, not to it",
    "closes": "closes the exchange",
    "has: group": "addressed to the group",
    "speaker last called: other": "the speaker is talking with someone else",
    "speaker last called by: other": "the speaker is talking with someone else",
    "agent last named: other": "the agent was talking with someone else",
    "lines since agent: none": "the agent is not in this conversation",
}


class PastLine(NamedTuple):
    """What is remembered of a message. Its text is not."""

    speaker: str
    to: str | None
    at: float
    asks: bool
    size: int


class Past(NamedTuple):
    """The remembered lines, from the newest back, as a column for each field of `PastLine`."""

    speakers: tuple[str, ...] = ()
    to: tuple[str | None, ...] = ()
    at: tuple[float, ...] = ()
    asks: tuple[bool, ...] = ()
    sizes: tuple[int, ...] = ()

    def after(self, line: PastLine) -> Past:
        kept = WINDOW - 1
        return Past(
            (line.speaker, *self.speakers[:kept]),
            (line.to, *self.to[:kept]),
            (line.at, *self.at[:kept]),
            (line.asks, *self.asks[:kept]),
            (line.size, *self.sizes[:kept]),
        )


def describe(reading: Reading, now: PastLine, past: Past) -> list[str]:
    """The features of the line `now`."""
    return [*_message(reading), *_room(now, past), *_speaker(now.speaker, past), *_agent(now, past)]


def awaits_answer(features: Sequence[str]) -> bool:
    """Whether these are the speaker's first words since the agent asked them something."""
    return _FOLLOWS_QUESTION in features


def _message(reading: Reading) -> list[str]:
    features = [
        f"agent name: {_USES[reading.agent]}",
        f"other name: {'guessed' if reading.guessed else _USES[reading.other]}",
        _bucket("words", reading.size, _WORDS),
        *_classes("opens", reading.opens & _CLASSES),
        *_classes("has", reading.has & _CLASSES),
    ]
    return (
        features
        + ["agent named"] * bool(reading.agent)
        + ["asks"] * reading.asks
        + ["closes"] * reading.closes
    )


def _room(now: PastLine, past: Past) -> list[str]:
    speaker, speakers = now.speaker, past.speakers
    previous = f"{_who(speakers[0], speaker)} to {_who(past.to[0], speaker)}" if speakers else "none"
    people = len(set(speakers) - {AGENT, speaker})
    return [
        _bucket("seconds since previous line", now.at - past.at[0] if speakers else None, _GAP),
        _bucket("other people", people, _MANY),
        "room: crowded" if people > _SMALL_ROOM else "room: small",
        _bucket("other people lately", len(set(speakers[:6]) - {AGENT, speaker}), _FEW),
        _bucket("calls to agent", past.to.count(AGENT), _FEW),
        f"previous line: {previous}{', asking' if speakers and past.asks[0] else ''}",
        f"last speakers: {' '.join([_who(name, speaker) for name in speakers[:3]])}",
    ]


def _speaker(speaker: str, past: Past) -> list[str]:
    own = _ages(past.speakers, speaker)
    called = [past.to[age] for age in own]
    callers = [past.speakers[age] for age in _ages(past.to, speaker)]
    return [
        _bucket("speaker lines", len(own), _FEW),
        _bucket("lines since speaker", own[0] if own else None, _FEW),
        _bucket("lines since speaker called agent", _age_of(AGENT, called, own), _MANY),
        _bucket("speaker's callers", len(set(callers) - {AGENT}), _FEW),
        f"speaker last called: {_who(next(filter(None, called), None), speaker)}",
        f"speaker last called by: {_who(callers[0] if callers else None, speaker)}",
    ]


def _agent(now: PastLine, past: Past) -> list[str]:
    own = _ages(past.speakers, AGENT)
    if not own:
        return ["lines since agent: none"]
    speaker, last = now.speaker, own[0]
    named = [past.to[age] for age in own]
    answered = answered_speaker(past, last)
    lines_since = past.speakers[:last].count(speaker)
    features = [
        _bucket("lines since agent", last, _MANY),
        _bucket("seconds since agent", now.at - past.at[last], _SECONDS),
        _bucket("speaker lines since agent", lines_since, _FEW),
        _bucket("lines since agent named speaker", _age_of(speaker, named, own), _MANY),
        _bucket("agent named speaker", named.count(speaker), _FEW),
        f"agent last named: {_who(next(filter(None, named), None), speaker)}",
        f"agent's line: to {_who(named[0], speaker)}, after {_who(answered, speaker)}",
        _bucket("agent's words", past.sizes[last], _WORDS),
        *["agent asked"] * past.asks[last],
        *_agent_habits(own, named, past),
    ]
    if not lines_since and speaker in (answered, named[0]):
        features.append(_FOLLOWS_QUESTION if past.asks[last] else _FOLLOWS_ANSWER)
    return features


def _agent_habits(own: list[int], named: list[str | None], past: Past) -> list[str]:
    """These tell an assistant, which speaks when spoken to, from a regular who joins in unasked."""
    long = [age for age in own if past.sizes[age] >= _LONG_LINE]
    called_before = (*past.to[1:], None)
    return [
        _bucket("agent lines", len(own), _MANY),
        _bucket("agent long lines", len(long), _MANY),
        _bucket("lines since agent's long line", long[0] if long else None, _MANY),
        _bucket("agent's share naming", (len(own) - named.count(None)) / len(own), _SHARE),
        _bucket("agent's share asking", sum([past.asks[age] for age in own]) / len(own), _SHARE),
        _bucket(
            "agent's share prompted", [called_before[age] for age in own].count(AGENT) / len(own), _SHARE
        ),
    ]


def answered_speaker(past: Past, age: int) -> str | None:
    """Whom the agent was answering. Replies take time, so chatter may lie between question and answer."""
    speakers, to = past.speakers[age + 1 :], past.to[age + 1 :]
    waiting: list[str] = []
    for speaker in speakers:
        if speaker != AGENT:
            waiting.append(speaker)
        elif waiting:
            break
    for speaker, called in zip(speakers, to, strict=True):
        if called == AGENT and speaker in waiting:
            return speaker
    return waiting[0] if waiting else None


def _ages(column: Sequence[str | None], name: str) -> list[int]:
    return [age for age, each in enumerate(column) if each == name] if name in column else []


def _age_of(name: str, names: list[str | None], ages: list[int]) -> int | None:
    return ages[names.index(name)] if name in names else None


@lru_cache(maxsize=1024)
def _classes(name: str, tags: Tags) -> tuple[str, ...]:
    return tuple(f"{name}: {tag}" for tag in sorted(tags))


def _who(name: str | None, speaker: str) -> str:
    if name is None:
        return "nobody"
    return "agent" if name == AGENT else "speaker" if name == speaker else "other"


@lru_cache(maxsize=1024)
def _bucket(name: str, value: float | None, edges: tuple[float, ...]) -> str:
    if value is None:
        return f"{name}: none"
    index = bisect_left(edges, value)
    return f"{name} <= {edges[index]}" if index < len(edges) else f"{name} > {edges[-1]}"
