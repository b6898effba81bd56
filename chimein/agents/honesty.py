"""When no delegate suits a question, keeping the agent from making an answer or an action up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from chimein.agents import asking
from chimein.agents.figures import figures
from chimein.agents.in_chat import InChat
from chimein.engines.base import Engine, Request
from chimein.prompts.escaping import clip, quote

CANNOT_ACT = "[You are not able to do what the next line asks, and must say so.]"
MAY_NOT_KNOW = "[You cannot look things up. If the chat does not answer the next line, you do not know.]"
ONLY_THE_CHAT = "[Answer the next line from the chat alone. Do not guess.]"
CAN_DO = "[You can handle the next line yourself, so do it now.]"
MAY_BE_BEYOND = "[If the next line needs private facts or an action, you cannot help with it.]"

_NUMBER_WORDS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_LIST_NUMBER = re.compile(r"^ *\d+[.)] ", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Caution:
    """A `hint` for the model, and what to check in its reply before anyone hears it."""

    hint: str = ""
    check: Literal["action", "figures"] | None = None
    nearest: str = ""
    """The line of the chat that is most like the question."""


def caution_for(kinds: Mapping[str, float], found: InChat, *, asks: bool) -> Caution:
    """Left alone, a small model invents. Told that it may not know, it overlooks what the chat says.

    `kinds` has the probability of each kind of request. `asks` is whether the line is a plain question.
    """
    acts, looks_up, general = (kinds.get(kind, 0.0) for kind in ("action", "lookup", "general"))
    if acts > 0.4:
        return Caution(CANNOT_ACT if acts > 0.7 else MAY_BE_BEYOND, "action")
    if found.lines:
        quoted = "\n".join(f"[Said earlier] {quote(clip(line, 300))}" for line in found.lines[:2])
        if looks_up <= 0.7:
            return Caution(quoted)
        hint = quoted if found.is_certain else f"{ONLY_THE_CHAT}\n{quoted}"
        return Caution(hint, "figures", quote(clip(found.lines[0], 200)))
    if looks_up > 0.5:
        return Caution(MAY_NOT_KNOW, "figures" if looks_up > 0.85 else None)
    if acts + looks_up > 0.25 and general < 0.5:
        return Caution(MAY_BE_BEYOND)
    # After one refusal, a small model refuses the next request too unless it is told otherwise.
    return Caution(CAN_DO if kinds and not asks else "")


async def checked(engine: Engine, caution: Caution, request: Request, reply: str) -> str:
    """The reply, or an honest one in its place."""
    if caution.check == "action":
        odds = await asking.CLAIMS.choose(engine, asking.shown(reply))
        return "Sorry, I can't do that." if odds and odds["yes"] > 0.5 else reply
    prompt = " ".join(str(message["content"]) for message in request.messages)
    known = figures(prompt) | {
        str(_NUMBER_WORDS.index(word)) for word in set(prompt.lower().split()) & {*_NUMBER_WORDS}
    }
    hours = [int(each) for each in known if each.isdecimal() and len(each) <= 2]
    known |= {"00", *(str((hour + 12) % 24) for hour in hours)}  # 17:30 is 5:30.
    if figures(_LIST_NUMBER.sub("", reply)) <= known:
        return reply
    return "I'm not sure." + (
        f' The nearest thing said here was "{caution.nearest}".' if caution.nearest else ""
    )
