"""Describes a message and the talk before it as named features, which the weights then score.

Renaming a feature or moving a bucket's edge needs a refit, and a new `Weights.format`.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chimein.runtime.cues.address import AGENT, Reading, Use
from chimein.runtime.cues.words import LEAD_IN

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


class Line(NamedTuple):
    """What is remembered of a message. Its text is not."""

    speaker: str
    to: str | None
    at: float
    asks: bool
    size: int


def describe(reading: Reading, now: Line, past: Sequence[Line]) -> list[str]:
    """The features of the line `now`. Here and below, `past` runs from the newest line back."""
    return [*_message(reading), *_room(now, past), *_speaker(now.speaker, past), *_agent(now, past)]


def awaits_answer(features: Sequence[str]) -> bool:
    """Whether these are the speaker's first words since the agent asked them something."""
    return _FOLLOWS_QUESTION in features


def _message(reading: Reading) -> list[str]:
    features = [
        f"agent name: {_USES[reading.agent]}",
        f"other name: {'guessed' if reading.guessed else _USES[reading.other]}",
        _bucket("words", reading.size, _WORDS),
        *[f"opens: {tag}" for tag in sorted(reading.opens & _CLASSES)],
        *[f"has: {tag}" for tag in sorted(reading.has & _CLASSES)],
    ]
    return (
        features
        + ["agent named"] * bool(reading.agent)
        + ["asks"] * reading.asks
        + ["closes"] * reading.closes
    )


def _room(now: Line, past: Sequence[Line]) -> list[str]:
    speaker, speakers = now.speaker, [line.speaker for line in past]
    previous = f"{_who(past[0].speaker, speaker)} to {_who(past[0].to, speaker)}" if past else "none"
    people = len(set(speakers) - {AGENT, speaker})
    return [
        _bucket("seconds since previous line", now.at - past[0].at if past else None, _GAP),
        _bucket("other people", people, _MANY),
        "room: crowded" if people > _SMALL_ROOM else "room: small",
        _bucket("other people lately", len(set(speakers[:6]) - {AGENT, speaker}), _FEW),
        _bucket("calls to agent", [line.to for line in past].count(AGENT), _FEW),
        f"previous line: {previous}{', asking' if past and past[0].asks else ''}",
        f"last speakers: {' '.join([_who(name, speaker) for name in speakers[:3]])}",
    ]


def _speaker(speaker: str, past: Sequence[Line]) -> list[str]:
    own = [age for age, line in enumerate(past) if line.speaker == speaker]
    named = [past[age].to for age in own if past[age].to]
    callers = [line.speaker for line in past if line.to == speaker]
    return [
        _bucket("speaker lines", len(own), _FEW),
        _bucket("lines since speaker", _first(own), _FEW),
        _bucket("lines since speaker called agent", _first(a for a in own if past[a].to == AGENT), _MANY),
        _bucket("speaker's callers", len(set(callers) - {AGENT}), _FEW),
        f"speaker last called: {_who(named[0] if named else None, speaker)}",
        f"speaker last called by: {_who(callers[0] if callers else None, speaker)}",
    ]


def _agent(now: Line, past: Sequence[Line]) -> list[str]:
    own = [age for age, line in enumerate(past) if line.speaker == AGENT]
    if not own:
        return ["lines since agent: none"]
    speaker, last = now.speaker, past[own[0]]
    named = [past[age].to for age in own if past[age].to]
    answered = _answered(past[own[0] + 1 :])
    lines_since = [line.speaker for line in past[: own[0]]].count(speaker)
    features = [
        _bucket("lines since agent", own[0], _MANY),
        _bucket("seconds since agent", now.at - last.at, _SECONDS),
        _bucket("speaker lines since agent", lines_since, _FEW),
        _bucket("lines since agent named speaker", _first(a for a in own if past[a].to == speaker), _MANY),
        _bucket("agent named speaker", named.count(speaker), _FEW),
        f"agent last named: {_who(named[0] if named else None, speaker)}",
        f"agent's line: to {_who(last.to, speaker)}, after {_who(answered, speaker)}",
        _bucket("agent's words", last.size, _WORDS),
        *["agent asked"] * last.asks,
        *_agent_habits(own, past),
    ]
    if not lines_since and speaker in (answered, last.to):
        features.append(_FOLLOWS_QUESTION if last.asks else _FOLLOWS_ANSWER)
    return features


def _agent_habits(own: Sequence[int], past: Sequence[Line]) -> list[str]:
    """These tell an assistant, which speaks when spoken to, from a regular who joins in unasked."""
    lines = [past[age] for age in own]
    prompted = sum([past[age + 1].to == AGENT for age in own if age + 1 < len(past)])
    return [
        _bucket("agent lines", len(own), _MANY),
        _bucket("agent long lines", sum([line.size >= _LONG_LINE for line in lines]), _MANY),
        _bucket("lines since agent's long line", _first(a for a in own if past[a].size >= _LONG_LINE), _MANY),
        _bucket("agent's share naming", sum([line.to is not None for line in lines]) / len(own), _SHARE),
        _bucket("agent's share asking", sum([line.asks for line in lines]) / len(own), _SHARE),
        _bucket("agent's share prompted", prompted / len(own), _SHARE),
    ]


def _answered(before: Sequence[Line]) -> str | None:
    """Whom the agent was answering. Replies take time, so chatter may lie between question and answer."""
    waiting: list[str] = []
    for line in before:
        if line.speaker != AGENT:
            waiting.append(line.speaker)
        elif waiting:
            break
    callers = (line.speaker for line in before if line.to == AGENT and line.speaker in waiting)
    return next(callers, waiting[0] if waiting else None)


def _first(ages: Iterable[int]) -> int | None:
    return next(iter(ages), None)


def _who(name: str | None, speaker: str) -> str:
    if name is None:
        return "nobody"
    return "agent" if name == AGENT else "speaker" if name == speaker else "other"


def _bucket(name: str, value: float | None, edges: Sequence[float]) -> str:
    if value is None:
        return f"{name}: none"
    index = bisect_left(edges, value)
    return f"{name} <= {edges[index]}" if index < len(edges) else f"{name} > {edges[-1]}"
