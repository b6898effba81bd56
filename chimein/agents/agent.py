"""An agent: who it is, and whom it can ask."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from chimein.agents.delegate import Delegate
from chimein.agents.replies import keeps_figures
from chimein.errors import InputError
from chimein.prompts.template import Thinking

MAX_NAME = 200


@dataclass(frozen=True)
class Agent:
    """A participant that a model plays. One `Agent` may sit in any number of rooms."""

    name: str
    instructions: str = ""
    _: KW_ONLY
    delegates: Sequence[Delegate | Callable[..., Any]] = field(default=(), hash=False)
    aliases: Sequence[str] = ()
    """Other names that people call it by."""
    talkativeness: float | None = None
    """From 0 (only when asked) to 1. By default, the room's."""
    thinking: Thinking = False
    """Whether a model that can reason does so, or with how much effort."""
    temperature: float = 0.0
    max_tokens: int = 400
    check_in_after: float | None = None
    """Seconds of quiet after which it may speak unasked."""
    prompt: str | None = None
    """Replaces the built-in rules, for a model that was trained on the protocol."""
    note: str = "One moment."
    """What it says as the runtime hands a question to a delegate."""
    check_telling: Callable[[str, str, str], bool] = keeps_figures
    """Given the model's telling of a result, the result and the question: may people hear the telling?"""
    review: Callable[[str], Any] | None = None
    """Given all that it is about to say: True to pass it, other text to say instead, or False to block it."""
    delegates_by_name: dict[str, Delegate] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_name("An agent's name", self.name)
        if callable(self.delegates) or isinstance(self.delegates, Delegate):
            raise InputError(f"Agent {self.name!r}: delegates must be a list, even of one.")
        delegates = [each if isinstance(each, Delegate) else Delegate(each) for each in self.delegates]
        by_name = {delegate.name: delegate for delegate in delegates}
        problems = {
            "two delegates have one name": len(by_name) < len(delegates),
            "aliases must be a list of names": isinstance(self.aliases, str),
            "talkativeness must be from 0 to 1": not 0 <= (self.talkativeness or 0) <= 1,
            "thinking must be true, false, low, medium or high": self.thinking
            not in (True, False, "low", "medium", "high"),
            "temperature cannot be negative": not self.temperature >= 0,
            "note must be text": not isinstance(self.note, str) or self.note != well_formed(self.note),
            "review must be a function": self.review is not None and not callable(self.review),
            "max_tokens must be at least 1": self.max_tokens < 1,
            "check_in_after must be above 0": self.check_in_after is not None and not self.check_in_after > 0,
        }
        if found := [problem for problem, present in problems.items() if present]:
            raise InputError(f"Agent {self.name!r}: {'; '.join(found)}.")
        object.__setattr__(self, "aliases", tuple(self.aliases))
        object.__setattr__(self, "delegates", tuple(delegates))
        object.__setattr__(self, "delegates_by_name", by_name)

    @property
    def needs_router(self) -> bool:
        """Whether a question that the model delegates could go more than one way."""
        delegates = self.delegates_by_name.values()
        return len(delegates) > 1 or any(delegate.side_effects for delegate in delegates)


def check_name(what: str, name: object) -> None:
    """Refuse a name or id that is blank, overlong or not text."""
    if not isinstance(name, str) or not name.strip() or len(name) > MAX_NAME:
        raise InputError(f"{what} must be text of 1 to {MAX_NAME} characters, not {name!r:.60}.")
    if name != well_formed(name):
        raise InputError(f"{what} is not valid Unicode: {name!r:.60}.")


def checked_text(what: str, text: object, limit: int) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{what} needs some text, not {text!r:.60}.")
    if len(text) > limit:
        raise InputError(f"{what} holds up to {limit:,} characters, not {len(text):,}.")
    return well_formed(text)


def well_formed(text: str) -> str:
    """`text` with any lone surrogate replaced. Neither a tokenizer nor the journal can take one."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
