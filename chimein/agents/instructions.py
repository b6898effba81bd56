"""What an agent's model is told before the conversation, and the form that its messages take."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from chimein.agents import marker_prompt
from chimein.agents.agent import Agent
from chimein.prompts.escaping import quote, quote_name
from chimein.prompts.template import ChatMessage

_FRAMES = attrgetter("frames")


class PromptLine(NamedTuple):
    role: str
    text: str
    frames: tuple[str, ...] = ()


def chat_message(lines: Sequence[PromptLine]) -> ChatMessage:
    """One chat message from lines of one role. It has parts only if it has images."""
    if not any(map(_FRAMES, lines)):
        return {"role": lines[0].role, "content": "\n".join([line.text for line in lines])}
    parts: list[dict[str, object]] = []
    for line in lines:
        parts += [{"type": "text", "text": line.text}] if line.text else []
        parts += [{"type": "image_url", "image_url": {"url": frame}} for frame in line.frames]
    return {"role": lines[0].role, "content": parts}


def with_examples(system: str, examples: Iterable[tuple[str, str]] = ()) -> list[ChatMessage]:
    messages = [{"role": "system", "content": system}]
    for heard, said in examples:
        messages += [{"role": "user", "content": heard}, {"role": "assistant", "content": said}]
    return messages


@lru_cache(maxsize=256)
def preamble(
    agent: Agent, by_markers: bool, today: date, room_rules: str = ""
) -> tuple[list[ChatMessage], list[str]]:
    """The messages before the conversation, and the lines that open it. Up to `room_rules` they are the same
    in every room, so engines share their cache."""
    ending = f"\n{room_rules}" * bool(room_rules)
    if agent.prompt is not None:
        return with_examples(f"{agent.prompt}\n{agent.instructions}".strip() + ending), []
    dated = f"Today is {today:%A}, {today.day} {today:%B %Y}."
    if by_markers:
        rules = f"{marker_prompt.rules(agent)}\n{dated}{ending}"
        messages = with_examples(rules, marker_prompt.examples(agent))
        return messages, ["[The examples end here. The real conversation begins.]"]
    return with_examples(_plain_rules(agent, dated) + ending), []


def _plain_rules(agent: Agent, dated: str) -> str:
    """There are no examples, because a small model copies their confident tone and makes things up."""
    rules = [
        f"You are {quote_name(agent.name)}, a knowledgeable assistant in a chat. {dated}",
        "Each line starts with its speaker's name.",
        "Reply to the last line yourself, in one or two short sentences unless it asks for more.",
        "Use what was said in the chat, and your own knowledge of any subject. You can write text and code.",
        "If you do not know, say so. Never say that something was done unless a result shows it.",
    ]
    if agent.delegates:
        helpers = "; ".join(quote(each.description.rstrip(".")) for each in agent.delegates_by_name.values())
        rules.append(f"You also have tools, which run by themselves: {helpers}.")
    return "\n".join([*rules, agent.instructions]).strip()
