"""What a parser reports. Events that come with every chunk are not frozen, which would double their cost."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any


@dataclass(slots=True)
class Reasoning:
    text: str


@dataclass(slots=True)
class Content:
    text: str


@dataclass(frozen=True, slots=True)
class CallStarted:
    """A call's name is known. A `CallComplete` or a `CallFailed` with the same index will follow."""

    index: int
    id: str
    name: str


@dataclass(slots=True)
class CallArguments:
    """A fragment of JSON. The fragments of a call that completes add up to its arguments."""

    index: int
    text: str


@dataclass(frozen=True, slots=True)
class CallComplete:
    """The only event that makes a call safe to run."""

    index: int
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class CallFailed:
    """A call was cut off or malformed. `name` is None if it did not get that far."""

    index: int
    name: str | None
    reason: str


@dataclass(frozen=True, slots=True)
class Citation:
    """A span of content or reasoning. Each source is a call's index and the indices of its results."""

    start: int
    end: int
    text: str
    sources: tuple[tuple[int, tuple[int, ...]], ...]
    in_reasoning: bool = False


Event = Reasoning | Content | CallStarted | CallArguments | CallComplete | CallFailed | Citation


@dataclass(frozen=True, slots=True)
class Parsed:
    """A whole output."""

    reasoning: str
    content: str
    tool_calls: list[CallComplete]
    failed_calls: list[CallFailed]
    citations: list[Citation]


def collect(events: Iterable[Event]) -> Parsed:
    """Add events up. Reasoning and content lose their outer whitespace, and citations move to match."""
    events = list(events)
    texts = ["".join(e.text for e in events if isinstance(e, kind)) for kind in (Content, Reasoning)]
    trimmed = [(text.strip(), len(text) - len(text.lstrip())) for text in texts]
    return Parsed(
        content=trimmed[0][0],
        reasoning=trimmed[1][0],
        tool_calls=[e for e in events if isinstance(e, CallComplete)],
        failed_calls=[e for e in events if isinstance(e, CallFailed)],
        citations=[_moved(e, *trimmed[e.in_reasoning]) for e in events if isinstance(e, Citation)],
    )


def _moved(citation: Citation, text: str, shift: int) -> Citation:
    start, end = (min(max(offset - shift, 0), len(text)) for offset in (citation.start, citation.end))
    return replace(citation, start=start, end=end, text=text[start:end])
