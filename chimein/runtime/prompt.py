"""The words that the model reads: instructions, worked examples, and the conversation."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from chimein.actions import DELEGATION, RESPONSE, SILENCE
from chimein.agents import Agent
from chimein.prompts.escaping import quote, quote_name
from chimein.prompts.template import ChatMessage
from chimein.runtime.events import Delegation, Message, Quiet, Response, Result, Silence

Heard = Message | Quiet | Response | Delegation | Result
"""The facts that can give an agent a turn."""

# A turn's markers and speaker labels take about this many tokens.
LINE_OVERHEAD = 6
MAX_RESULT_CHARACTERS = 4000


class Line(NamedTuple):
    seq: int
    role: str
    text: str


INSIST = Line(0, "user", f"[This is for you, and needs an answer. Begin with {RESPONSE}]")


def estimate_tokens(text: str) -> int:
    """A cautious guess that needs no tokenizer, and holds across scripts."""
    return len(text.encode()) // 3 + LINE_OVERHEAD


def clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[:characters]}… (the rest is cut)"


def heard_line(fact: Heard, agent: str) -> Line:
    """How a fact reads to the agent that hears it. Only the runtime's own lines begin with a bracket."""
    match fact:
        case Message():
            namesake = " (a person)" if fact.speaker.casefold() == agent.casefold() else ""
            text = f"{quote_name(fact.speaker)}{namesake}: {quote(fact.text)}"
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
        return f"[No helper can take this. Answer it yourself.]\n{asker}: {question}"
    verb = "Result" if result.ok else "Failure"
    text = quote(clip(told_plainly(result), MAX_RESULT_CHARACTERS))
    return f"[{verb} for {asker}, who asked: {question}] {text}"


def conversation(preamble: Sequence[Line], memory: Sequence[str], lines: Iterable[Line]) -> list[ChatMessage]:
    """Chat messages whose roles alternate, as many templates demand."""
    notes = [Line(0, "user", f"[Notes on the earlier conversation] {quote(note)}") for note in memory]
    return [
        {"role": role, "content": "\n".join(line.text for line in run)}
        for role, run in groupby((*preamble, *notes, *lines), key=attrgetter("role"))
    ]


def preamble(agent: Agent) -> list[Line]:
    """The instructions and examples. They are the same in every room, so engines share their cache."""
    lines = [Line(0, "system", _instructions(agent))]
    for heard, said in _examples(agent):
        lines += [Line(0, "user", heard), Line(0, "assistant", said)]
    return [*lines, Line(0, "user", "[The examples end here. The real conversation begins.]")]


def _instructions(agent: Agent) -> str:
    name = quote_name(agent.name)
    rules = [
        f"You are {name}, an assistant in a group chat. Each message starts with its speaker's name.",
        "Reply in one of these forms:",
        f"{SILENCE} when people are talking to each other, and not to you.",
        f"{RESPONSE} followed by a brief answer, in the asker's language, when they are talking to you.",
    ]
    if delegates := agent.delegates_by_name.values():
        rules += [
            f"{RESPONSE} One moment. {DELEGATION} followed by the question, when a helper suits it.",
            "Never guess what a helper could tell you. Pass its result on with the figures unchanged.",
            "Your helpers:",
            *(f"- {quote(delegate.name)}: {quote(delegate.description)}" for delegate in delegates),
        ]
    return "\n".join([*rules, "", agent.instructions]).strip()


def _examples(agent: Agent) -> list[tuple[str, str]]:
    name = quote_name(agent.name)
    examples = [
        ("Noor: Ivo, are you still at the station?\nIvo: Just leaving.", SILENCE),
        (f"Noor: {name}, which planet is the largest?", f"{RESPONSE} Jupiter is the largest planet."),
    ]
    for delegate in agent.delegates_by_name.values():
        for question in map(quote, delegate.examples[:3]):
            examples.append((f"Ivo: {name}, {question}", f"{RESPONSE} One moment. {DELEGATION} {question}"))
    examples += [
        (f"Ivo: {name} was right about that, Noor.", SILENCE),
        (f"Ivo: how many strings does a violin have, {name}?", f"{RESPONSE} A violin has four strings."),
    ]
    return examples
