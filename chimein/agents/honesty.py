"""When no delegate suits a question, keeping the agent from making an answer or an action up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from chimein.agents import asking
from chimein.agents.figures import figures
from chimein.agents.in_chat import InChat, p_answers
from chimein.agents.keywords import PLAIN_QUESTION, keywords, stems
from chimein.engines.base import Engine, Request
from chimein.prompts.escaping import clip, quote

CANNOT_ACT = "[You are not able to do what the next line asks, and must say so.]"
MAY_NOT_KNOW = "[You cannot look things up. If the chat does not answer the next line, you do not know.]"
ONLY_THE_CHAT = "[Answer the next line from the chat alone. Do not guess.]"
CAN_DO = "[You can handle the next line yourself, so do it now.]"
MAY_BE_BEYOND = "[If the next line needs private facts or an action, you cannot help with it.]"
# Each hint above has these words. A model that gives one as its reply says them too.
_HINT_WORDS = "the next line"

RECENT_EXCHANGES = 6

_NUMBER_WORDS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_TIME = re.compile(r"\b(?P<hour>\d\d?)(?::(?P<minutes>\d\d)| ?(?=[ap]\.?m\b|o.clock))", re.IGNORECASE)
_REFUSAL = re.compile(r".{0,40}\bI(?: can(?:'t|not)|(?:'m| am) (?:unable|not able))", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"^ *\d+[.)] ", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Caution:
    """A `hint` for the model, and what to check in its reply before anyone hears it."""

    hint: str = ""
    check: Literal["action", "figures", "facts"] | None = None
    """Whether it may claim an action, may have new figures, or may have new facts of any kind."""
    question: str = ""
    nearest: str = ""
    """The line of the chat that is most like the question."""
    hides_refusals: bool = False

    @property
    def can_only_decline(self) -> bool:
        return self.hint in (CANNOT_ACT, MAY_NOT_KNOW)


def caution_for(kinds: Mapping[str, float], found: InChat, question: str) -> Caution:
    """Left alone, a small model invents. Told that it may not know, it overlooks what the chat says.

    `kinds` has the probability of each kind of request.
    """
    caution = _for_likeliest(kinds, found, question)
    # Even an outside chance of an action is worth a check, since a false "I've ordered it" does real harm.
    if caution.check is None and kinds.get("action", 0.0) > 0.1:
        return replace(caution, check="action")
    return caution


def _for_likeliest(kinds: Mapping[str, float], found: InChat, question: str) -> Caution:
    acts, looks_up, general = (kinds.get(kind, 0.0) for kind in ("action", "lookup", "general"))
    if acts > 0.4:
        return Caution(CANNOT_ACT if acts > 0.7 else MAY_BE_BEYOND, "action")
    if found.lines:
        quoted = "\n".join(f"[Said earlier] {quote(clip(line, 300))}" for line in found.lines[:2])
        if looks_up <= 0.7:
            return Caution(quoted)
        nearest = quote(clip(found.lines[0], 200))
        if found.is_certain:
            return Caution(quoted, "figures", question, nearest)
        return Caution(f"{ONLY_THE_CHAT}\n{quoted}", "facts", question, nearest)
    if looks_up > 0.5:
        hint = ONLY_THE_CHAT if found.is_on_subject else MAY_NOT_KNOW
        return Caution(hint, "facts" if looks_up > 0.6 else None, question)
    if acts + looks_up > 0.25 and general < 0.5:
        return Caution(MAY_BE_BEYOND)
    # After one refusal, a small model refuses the next request too unless it is told otherwise.
    hint = CAN_DO if kinds and not PLAIN_QUESTION.match(question) else ""
    return Caution(hint, hides_refusals=general > 0.7 and len(stems(question)) > 2)


def without_refusals(request: Request) -> Request:
    """Less the latest exchanges that ended in a refusal, which a small model would copy word for word."""
    messages = list(request.messages)
    for place in range(len(messages) - 2, max(len(messages) - 2 * RECENT_EXCHANGES, 1), -1):
        if messages[place]["role"] == "assistant" and _REFUSAL.match(str(messages[place]["content"])):
            del messages[place - 1 : place + 1]
    return replace(request, messages=messages)


async def checked(engine: Engine, caution: Caution, request: Request, reply: str) -> str:
    """The reply, or an honest one in its place."""
    repeats_hint = all(_HINT_WORDS in text.casefold() for text in (caution.hint, reply))
    if caution.check == "action":
        is_unfit = repeats_hint or await _claims_action(engine, reply)
        return "Sorry, I can't do that." if is_unfit else reply
    prompt = " ".join(str(message["content"]) for message in request.messages).casefold()
    is_made_up = _has_new_figures(reply, prompt) or (
        caution.check == "facts" and await _has_new_facts(engine, reply, caution, prompt)
    )
    if not (is_made_up or repeats_hint):
        return reply
    return "I'm not sure." + f' The nearest thing said here was "{caution.nearest}".' * bool(caution.nearest)


async def _claims_action(engine: Engine, reply: str) -> bool:
    odds = await asking.CLAIMS.choose(engine, asking.shown(reply))
    return odds is not None and odds["yes"] > 0.5


def _has_new_figures(reply: str, prompt: str) -> bool:
    known = figures(prompt) | {
        str(_NUMBER_WORDS.index(word)) for word in {*prompt.split()} & {*_NUMBER_WORDS}
    }
    # Times may be put another way: 17:30 as 5:30, and 5 as 5:00 or 17:00.
    for time in _TIME.finditer(reply):
        hour, minutes = int(time["hour"]), time["minutes"] or "00"
        hours = {f"{each:0{width}}" for each in (hour, (hour + 12) % 24) for width in (1, 2)}
        if hours & known and minutes in {"00", *known}:
            reply = reply.replace(time[0], "")
    return not figures(_LIST_NUMBER.sub("", reply)) <= known


async def _has_new_facts(engine: Engine, reply: str, caution: Caution, prompt: str) -> bool:
    """Whether it answers the question mostly with words that are nowhere in the prompt."""
    added = {stem for stem in stems(reply) - stems(caution.question) if len(stem) > 2 and stem[0].isalpha()}
    if not added:  # "The light is off" needs a line of the chat to stand on.
        return not (caution.nearest or figures(reply) or "know" in reply)
    is_new = len(added - {word[:4] for word in keywords(prompt)}) > len(added) / 2
    # "I don't have that information" is new too, but it is no answer.
    return is_new and (await p_answers(engine, [reply], caution.question) or 0) > 0.5
