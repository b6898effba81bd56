"""The words that the model reads: instructions, worked examples, and the conversation."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, zip_longest
from operator import attrgetter
from typing import NamedTuple

from chimein.actions import DELEGATION, RESPONSE, SILENCE
from chimein.agents.agent import Agent
from chimein.core.events import Delegation, Message, Quiet, Response, Result, Silence
from chimein.prompts.escaping import clip, quote, quote_name
from chimein.prompts.template import ChatMessage

Heard = Message | Quiet | Response | Delegation | Result
"""The facts that can give an agent a turn."""

# A turn's markers and speaker labels take about this many tokens.
LINE_OVERHEAD = 6
MAX_RESULT_CHARACTERS = 4000
MAX_DELEGATED_EXAMPLES = 6
ENOUGH_EXAMPLES = 4


class Line(NamedTuple):
    seq: int
    role: str
    text: str
    frames: tuple[str, ...] = ()


_ROLE, _FRAMES = attrgetter("role"), attrgetter("frames")

INSIST = Line(0, "user", f"[This is for you, and needs an answer. Begin with {RESPONSE}]")

_ANSWERED = (
    ("Noor: {}, which planet is the largest?", "Jupiter is the largest planet."),
    ("Ivo: Noor, I found the tickets.\nNoor: Good. {}, when did the Titanic sink?", "It sank in 1912."),
    ("Ivo: how many strings does a violin have, {}?", "A violin has 4 strings."),
    ("Noor: {}, what can I do about a squeaky door?", "Put a drop of oil on each hinge."),
    ("Ivo: {}, what is the currency of Japan?", "The currency of Japan is the yen."),
)
_UNKNOWABLE = (
    "Is my train running late today?",
    "Do I need to book anything for tomorrow?",
    "How busy is it out there right now?",
)
_RESULT_TOLD = (
    "[Result for Ivo, who asked: Is the pool open late?] Closes at 18:45",
    f"{RESPONSE} Ivo, the pool closes at 18:45.",
)


def estimate_tokens(text: str) -> int:
    """A cautious guess that needs no tokenizer, and holds across scripts."""
    return len(text.encode()) // 3 + LINE_OVERHEAD


def heard_line(fact: Heard, agent: str) -> Line:
    """How a fact reads to the agent that hears it. Only the runtime's own lines begin with a bracket."""
    match fact:
        case Message():
            namesake = " (a person)" if fact.speaker.casefold() == agent.casefold() else ""
            text = f"{quote_name(fact.speaker)}{namesake}: {quote(fact.text)}" if fact.text else ""
            if fact.frame_time is not None:
                text = f"{text}\n<{fact.frame_time:.1f} seconds>".lstrip()
            return Line(fact.seq, "user", text, fact.frames)
        case Response() | Delegation():
            text = f"{quote_name(fact.agent)}: {quote(fact.text)}"
        case Quiet():
            text = f"[Nobody has spoken for {fact.seconds:g} seconds. You may check in.]"
        case Result():
            text = _result_text(fact)
    return Line(fact.seq, "user", text)


def own_line(fact: Silence | Response | Delegation) -> Line:
    """The agent's action as the model wrote it, so that its cache still matches."""
    text = SILENCE if isinstance(fact, Silence) else f"{RESPONSE} {fact.text}".rstrip()
    if isinstance(fact, Delegation):
        text += f" {DELEGATION} {fact.question}"
    return Line(fact.seq, "assistant", text)


def told_plainly(result: Result) -> str:
    """What people may hear of a result. An unexpected exception's text can hold anything, so it stays out."""
    return f"{result.to} stopped with an error." if result.outcome == "crashed" else result.text


def _result_text(result: Result) -> str:
    asker, question = quote_name(result.asker), quote(result.question)
    if result.outcome == "declined":
        return f"[No helper can take this, and nothing was done. Answer it yourself.]\n{asker}: {question}"
    verb = "Result" if result.ok else "Failure"
    text = quote(clip(told_plainly(result), MAX_RESULT_CHARACTERS))
    return f"[{verb} for {asker}, who asked: {question}] {text}"


class Prompter:
    """Builds one agent's chat messages in one room. While lines are only added, only they cost anything."""

    def __init__(self, agent: Agent, max_frames: int) -> None:
        self._agent = agent
        self._max_frames = max_frames
        self._memory: Sequence[str] | None = None
        self._done: list[Line] = []
        self._messages: list[ChatMessage] = []
        """The preamble and the messages for `_done`, which ends with a line of the agent's."""
        self._opening: list[Line] = []

    def messages(self, memory: Sequence[str], lines: list[Line]) -> list[ChatMessage]:
        """Their roles alternate, as many templates demand."""
        if memory != self._memory or lines[: len(self._done)] != self._done:
            settled, opening = _preamble(self._agent)
            notes = [Line(0, "user", f"[Notes on the earlier conversation] {quote(note)}") for note in memory]
            self._memory, self._done, self._messages = memory, [], list(settled)
            self._opening = [*opening, *notes]
        rest = lines[len(self._done) :]
        has_frames = any(map(_FRAMES, rest))
        shown = self._opening + (_within_frames(rest, self._max_frames) if has_frames else rest)
        runs = [list(run) for _, run in groupby(shown, key=_ROLE)]
        messages = self._messages + [message(run) for run in runs]
        # Images may yet be dropped, and the last run may yet grow.
        if not has_frames and len(runs) > 1 and runs[-1][0].role == "user":
            self._done, self._messages, self._opening = lines[: -len(runs[-1])], messages[:-1], []
        return messages


def message(lines: Sequence[Line]) -> ChatMessage:
    """One chat message from lines of one role. It has parts only if it has images."""
    if not any(map(_FRAMES, lines)):
        return {"role": lines[0].role, "content": "\n".join([line.text for line in lines])}
    parts: list[dict[str, object]] = []
    for line in lines:
        parts += [{"type": "text", "text": line.text}] if line.text else []
        parts += [{"type": "image_url", "image_url": {"url": frame}} for frame in line.frames]
    return {"role": lines[0].role, "content": parts}


def _within_frames(lines: list[Line], max_frames: int) -> list[Line]:
    excess = sum([len(line.frames) for line in lines]) - max_frames
    if excess <= 0:
        return lines
    kept = []
    for line in lines:
        dropped = min(excess, len(line.frames))
        kept.append(
            line._replace(text=line.text or "[An image]", frames=line.frames[dropped:]) if dropped else line
        )
        excess -= dropped
    return kept


@lru_cache(maxsize=256)
def _preamble(agent: Agent) -> tuple[list[ChatMessage], list[Line]]:
    """The messages before the conversation, and the lines that open it. They are the same in every room,
    so engines share their cache."""
    if agent.prompt is not None:
        return [{"role": "system", "content": f"{agent.prompt}\n{agent.instructions}".strip()}], []
    messages = [{"role": "system", "content": _instructions(agent)}]
    for heard, said in _examples(agent):
        messages += [{"role": "user", "content": heard}, {"role": "assistant", "content": said}]
    return messages, [Line(0, "user", "[The examples end here. The real conversation begins.]")]


def _instructions(agent: Agent) -> str:
    helpers = [
        f"- {quote(each.name)}: {quote(each.description)}" for each in agent.delegates_by_name.values()
    ]
    rules = [
        f"You are {quote_name(agent.name)}, an assistant in a group chat. "
        "Each message starts with its speaker's name.",
        "Reply in one of these forms:",
        f"{SILENCE} when people are talking to each other, and not to you.",
    ]
    if helpers:
        rules += [
            f"{RESPONSE} and a brief answer, when they ask you for general knowledge or advice.",
            f"{RESPONSE} a short note {DELEGATION} and the question, when it is one for a helper.",
            "Never guess what a helper could tell you. Pass its result on with the figures unchanged.",
            "Your helpers:",
            *helpers,
        ]
    else:
        rules.append(f"{RESPONSE} and a brief answer, when they are talking to you.")
    return "\n".join([*rules, agent.instructions]).strip()


def _examples(agent: Agent) -> list[tuple[str, str]]:
    """A small model copies whatever it has just seen twice, so each kind of example is spread evenly."""
    name = quote_name(agent.name)
    answered = [(heard.format(name), f"{RESPONSE} {said}") for heard, said in _ANSWERED]
    delegated = [
        (
            f"Ivo: {name}, {quote(_uncapitalised(asked))}",
            f"{RESPONSE} Let me check. {DELEGATION} {quote(sent)}",
        )
        for asked, sent in _questions_for_helpers(agent)
    ]
    others = [
        ("Noor: Ivo, are you still at the station?\nIvo: Just leaving.", SILENCE),
        *([_RESULT_TOLD] if agent.delegates else []),
        (f"Ivo: {name} was right about that, Noor.", SILENCE),
    ]
    placed = [
        ((index + offset) / len(kind), example)
        for kind, offset in ((others, 0.3), (delegated, 0.4), (answered, 0.9))
        for index, example in enumerate(kind)
    ]
    return [example for _, example in sorted(placed)]


def _questions_for_helpers(agent: Agent) -> list[tuple[str, str]]:
    """What is asked, and what is passed on. Where a delegate has few examples, its description and some
    things that no model can know stand in."""
    delegates = agent.delegates_by_name.values()
    share = max(1, MAX_DELEGATED_EXAMPLES // (len(delegates) or 1))
    pairs: list[tuple[str, str]] = []
    for delegate in delegates:
        plain = delegate.examples or [f"Can you help me with this: {_topic(delegate.description)}?"]
        mixed = zip_longest(zip(plain, plain, strict=True), delegate.rephrasings)
        pairs += [pair for both in mixed for pair in both if pair][:share]
    few = any(len(each.examples) + len(each.rephrasings) < ENOUGH_EXAMPLES for each in delegates)
    unknowable = _UNKNOWABLE if few else ()
    return [*pairs[:MAX_DELEGATED_EXAMPLES], *zip(unknowable, unknowable, strict=True)]


def _topic(description: str) -> str:
    return _uncapitalised(description.split(". ")[0].rstrip("."))


def _uncapitalised(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:] if sentence[1:2].islower() else sentence
