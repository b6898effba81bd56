"""The one interface through which the runtime drives a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Self

from chimein import parsers
from chimein.prompts.template import ChatMessage, Thinking, ToolSchema

Emit = Callable[[parsers.Event], None]


def without_images(message: ChatMessage) -> ChatMessage:
    """For a model that cannot be shown an image, and is only told that there was one."""
    if not isinstance(parts := message.get("content"), list):
        return message
    return {**message, "content": "\n".join(part.get("text", "[An image]") for part in parts)}


class Priority(IntEnum):
    """Lower goes first."""

    LIVE = 0
    DELEGATE = 1
    BACKGROUND = 2


@dataclass(frozen=True, slots=True)
class Request:
    """A conversation for the model to continue."""

    messages: Sequence[ChatMessage]
    key: str = ""
    """Names the conversation, so that its cache is found again. Without one, no cache is kept."""
    start: str = ""
    """Text that the answer should begin with. Engines that can force it do so, and emit it as content."""
    max_tokens: int = 400
    reasoning_tokens: int = 4096
    """Allowed on top of `max_tokens` when the model reasons."""
    temperature: float = 0.0
    thinking: Thinking = False
    tools: Sequence[ToolSchema] = ()
    priority: Priority = Priority.LIVE
    must_call: bool = False
    """Whether the answer has to be a call to one of `tools`. Engines that can force that do so."""
    fixed_opening: bool = False
    """Whether every message but the last is the same on any day, and holds nobody's words. An engine may
    keep what it has read of those on disk."""
    tally: Usage | None = field(default=None, compare=False, repr=False)
    """If given, the engine counts this request's tokens here too."""

    @property
    def has_images(self) -> bool:
        return any(isinstance(message.get("content"), list) for message in self.messages)


@dataclass(slots=True)
class Usage:
    """Running totals. Cached tokens are counted where the engine reports them."""

    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    last_error: str | None = None
    """Why the latest turn failed, if it did."""


class Engine(ABC):
    """A model, wherever it runs. Cancelling any call frees what it held. Failures are `EngineError`s."""

    name: str
    context: int = 8192
    """How many tokens a prompt and its output may hold together."""
    keeps_cache: bool = False
    """Whether a prompt that has been read once costs little the next time."""
    scripted: bool = False
    """Whether it plays prepared outputs. Their markers then decide each turn, and nothing else is asked."""
    read_ahead_tokens: int = 128
    """Skipped chatter is sent to `warm` in lots of about this size. Each lot costs a pass over the weights,
    and what is left over delays the next answer."""

    @cached_property
    def usage(self) -> Usage:
        return Usage()

    def count(self, request: Request, prompt: int = 0, cached: int = 0, output: int = 0) -> None:
        """Add tokens to the engine's totals, and to the request's."""
        for usage in filter(None, (self.usage, request.tally)):
            usage.prompt_tokens += prompt
            usage.cached_tokens += cached
            usage.output_tokens += output

    @abstractmethod
    async def generate(self, request: Request, emit: Emit) -> bool:
        """Pass each parsed piece of the output to `emit`. Return False if the token limit cut it short."""

    async def score(self, request: Request, choices: Sequence[str]) -> list[float] | None:
        """How likely the answer is to begin with each choice, summing to 1. None if it cannot be scored."""
        return None

    def render(self, request: Request) -> str | None:
        """The prompt as the chat template gives it. None if a server applies the template."""
        return None

    async def warm(self, request: Request) -> None:  # noqa: B027
        """Fill the cache for a prompt that is likely to be continued soon."""

    async def p_end(self, request: Request, marks: Sequence[str] = ()) -> float | None:
        """How likely it is that the last message ends here, or with one of `marks`. None if it cannot say."""
        return None

    async def check(self) -> None:  # noqa: B027
        """Raise `EngineError` if the engine is down."""

    async def aclose(self) -> None:  # noqa: B027
        """Release the model or the connections."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
