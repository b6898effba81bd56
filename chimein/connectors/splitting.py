"""Splits styled text into messages that each fit a network, and each make sense alone."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from chimein.connectors.markdown import Span, read_markdown
from chimein.connectors.text import INVISIBLE, looks_like_command, up_to_last_gap, utf16_length


def styled_messages(text: str, limit: int, written: Callable[[Sequence[Span]], str]) -> Iterator[list[Span]]:
    """The messages for some Markdown. As `written` for the network, each takes up to `limit` UTF-16 units.

    A code block that fits in one message is never split. A longer one becomes several whole blocks.
    """

    def overflows(spans: Sequence[Span]) -> bool:
        return utf16_length(written(_guarded(spans))) > limit

    spans = read_markdown(text)
    while spans := _trimmed(spans):
        end = _end_of_message(_slice(spans, 0, limit + 1), overflows)
        if message := _trimmed(_slice(spans, 0, end)):
            yield _guarded(message)
        spans = _slice(spans, end)


def _end_of_message(spans: Sequence[Span], overflows: Callable[[Sequence[Span]], bool]) -> int:
    text = "".join(span.text for span in spans)
    if not overflows(spans):
        return len(text)
    fitting = bisect_left(range(1, len(text)), True, key=lambda end: overflows(_slice(spans, 0, end)))
    end = len(up_to_last_gap(text[:fitting]))
    before, after = _slice(spans, 0, end), _slice(spans, end)
    if len(before) > 1 and before[-1].is_block and after[0].is_block:
        return end - len(before[-1].text)
    return end


def _slice(spans: Sequence[Span], start: int, end: int | None = None) -> list[Span]:
    """The spans of the characters from `start` to `end`."""
    kept, at = [], 0
    for span in spans:
        if end is not None and at >= end:
            break
        if text := span.text[max(start - at, 0) : None if end is None else end - at]:
            kept.append(span if text == span.text else replace(span, text=text))
        at += len(span.text)
    return kept


def _trimmed(spans: Sequence[Span]) -> list[Span]:
    """Without the space at either end, except for the indentation of code."""
    text = "".join(span.text for span in spans)
    if not text.strip():
        return []
    start = len(text) - len(text.lstrip())
    if _slice(spans, start, start + 1)[0].is_block:
        start = text.rfind("\n", 0, start) + 1
    return _slice(spans, start, len(text.rstrip()))


def _guarded(spans: Sequence[Span]) -> list[Span]:
    needed = spans and not spans[0].is_block and looks_like_command(spans[0].text)
    return [Span(INVISIBLE), *spans] if needed else list(spans)
