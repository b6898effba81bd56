"""The rules and worked examples that teach a model to choose its own action, by writing a marker."""

from itertools import zip_longest

from chimein.actions import DELEGATION, RESPONSE, SILENCE
from chimein.agents.agent import Agent
from chimein.prompts.escaping import quote, quote_name

MAX_DELEGATED_EXAMPLES = 6
ENOUGH_EXAMPLES = 4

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


def rules(agent: Agent) -> str:
    helpers = [
        f"- {quote(each.name)}: {quote(each.description)}" for each in agent.delegates_by_name.values()
    ]
    lines = [
        f"You are {quote_name(agent.name)}, an assistant in a group chat. "
        "Each message starts with its speaker's name.",
        "Reply in one of these forms:",
        f"{SILENCE} when people are talking to each other, and not to you.",
    ]
    if helpers:
        lines += [
            f"{RESPONSE} and a brief answer, when they ask you for general knowledge or advice.",
            f"{RESPONSE} a short note {DELEGATION} and the question, when it is one for a helper.",
            "Never guess what a helper could tell you. Pass its result on with the figures unchanged.",
            "Your helpers:",
            *helpers,
        ]
    else:
        lines.append(f"{RESPONSE} and a brief answer, when they are talking to you.")
    return "\n".join([*lines, agent.instructions]).strip()


def examples(agent: Agent) -> list[tuple[str, str]]:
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
