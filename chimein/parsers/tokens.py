"""Parsing from token ids, which tell a real marker from the same letters spelled out."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from chimein.parsers.events import Event
from chimein.parsers.reader import Format
from chimein.parsers.registry import create
from chimein.parsers.values import Tool

_REPLACEMENT = "\ufffd"
# The decoder rereads the tokens it holds at each step, so a run of invalid bytes has to be cut somewhere.
_MAX_UNDECODED = 64
_MAX_UNFINISHED_BYTES = 3


class _AddedTokens:
    """A tokenizer's added tokens, special or not: Qwen's `<think>` is one that is not."""

    def __init__(self, tokenizer: Any) -> None:
        added = {id: token.content for id, token in tokenizer.get_added_tokens_decoder().items()}
        # Some vocabularies add runs of whitespace or single characters, which are never markers.
        self.ids = frozenset(id for id, spelling in added.items() if len(spelling.strip()) > 1)
        self._spellings = frozenset(added[id] for id in self.ids)
        self._lengths = sorted({len(spelling) for spelling in self._spellings})
        self.longest = max(self._lengths, default=1)
        last_characters = {re.escape(spelling[-1]) for spelling in self._spellings}
        self._last_character = re.compile("|".join(last_characters) or "(?!)")

    def spelled_in(self, text: str, start: int) -> list[int]:
        """Where, from `start` on, a character completes the spelling of an added token."""
        return [
            match.start()
            for match in self._last_character.finditer(text, start)
            if any(text[max(match.end() - n, 0) : match.end()] in self._spellings for n in self._lengths)
        ]


_added_tokens = lru_cache(maxsize=8)(_AddedTokens)


def _new_stream() -> Any:
    from tokenizers.decoders import DecodeStream  # Parsing text should not pay for this import.

    return DecodeStream(skip_special_tokens=False)


class TokenParser:
    """A parser that is fed ids. `tokenizer` is a `tokenizers.Tokenizer`, such as a `backend_tokenizer`."""

    def __init__(
        self,
        format: str | Format,
        tokenizer: Any,
        *,
        thinking: bool = False,
        tools: Iterable[Tool] | None = None,
    ) -> None:
        self._parser = create(format, thinking=thinking, tools=tools)
        self._tokenizer = tokenizer
        self._added = _added_tokens(tokenizer)
        self._stream = _new_stream()
        self._undecoded: list[int] = []
        self._recent = ""  # The end of the current run of ordinary tokens.

    def feed(self, ids: Iterable[int]) -> list[Event]:
        events: list[Event] = []
        for id in ids:
            text = self._decode(id)
            if text and id in self._added.ids:
                self._recent = ""
                events += self._parser.feed(text)
            elif text:
                events += self._feed_ordinary(text)
            elif len(self._undecoded) >= _MAX_UNDECODED:
                perhaps_a_character = [self._undecoded.pop() for _ in range(_MAX_UNFINISHED_BYTES)][::-1]
                events += self._feed_ordinary(self._restart()) + self.feed(perhaps_a_character)
        return events

    def finish(self) -> list[Event]:
        """End the output. A character that it cut in two is dropped."""
        return self._feed_ordinary(self._restart().rstrip(_REPLACEMENT)) + self._parser.finish()

    def _decode(self, id: int) -> str | None:
        self._undecoded.append(id)
        try:
            text: str | None = self._stream.step(self._tokenizer, id)
        except Exception:
            # With byte fallback, an invalid byte changes how the bytes before it decode. The library then
            # raises a bare `Exception`.
            return self._restart()
        if text is not None:
            self._undecoded.clear()
        return text

    def _restart(self) -> str:
        """Start decoding afresh. Returns the text of the tokens that were being held."""
        text: str = self._tokenizer.decode(self._undecoded, skip_special_tokens=False)
        self._undecoded.clear()
        self._stream = _new_stream()
        return text

    def _feed_ordinary(self, text: str) -> list[Event]:
        position, text = len(self._recent), self._recent + text
        self._recent = text[-self._added.longest :]
        events: list[Event] = []
        for last_character in self._added.spelled_in(text, position):
            events += self._parser.feed(text[position:last_character])
            self._parser.break_marker()
            position = last_character
        return events + self._parser.feed(text[position:])
