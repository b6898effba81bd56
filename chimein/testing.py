"""Tools for testing a format: stream an output in pieces, and check that the pieces never matter."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Any

from chimein import parsers
from chimein.errors import InputError
from chimein.parsers import Event, Format, Parsed

if TYPE_CHECKING:
    from tokenizers import Tokenizer


def chunks_of[Chunkable: (str, list[int])](whole: Chunkable, size: int) -> list[Chunkable]:
    if size < 1:
        raise InputError(f"A chunk's size must be at least 1, not {size}.")
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def stream(format: str | Format, chunks: Iterable[str], **options: Any) -> list[Event]:
    """Every event for an output that arrives as `chunks`. `options` are those of `parsers.create`."""
    parser = parsers.create(format, **options)
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish()


def stream_text(format: str | Format, text: str, size: int = 1, **options: Any) -> list[Event]:
    """Every event for `text`, fed `size` characters at a time."""
    return stream(format, chunks_of(text, size), **options)


def stream_tokens(
    format: str | Format, text: str, size: int = 1, tokenizer: Tokenizer | None = None, **options: Any
) -> list[Event]:
    """Every event for `text`, fed `size` token ids at a time. The default tokenizer is a stand-in."""
    tokenizer = tokenizer or byte_tokenizer(*marker_tokens(format))
    parser = parsers.TokenParser(format, tokenizer, **options)
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    return [event for chunk in chunks_of(ids, size) for event in parser.feed(chunk)] + parser.finish()


def marker_tokens(format: str | Format) -> list[str]:
    """The markers of a format that its models have as single tokens."""
    format = parsers.get_format(format)
    outer = {*format.reasoning, *format.reasoning.values(), *format.calls, *format.call_closers}
    outer.update(format.dropped, format.stops)
    # A marker that contains a token, as DeepSeek's tags do, is not one itself.
    whole = (marker for marker in outer if not any(token in marker for token in format.inner_tokens))
    return sorted({*whole, *format.inner_tokens})


@cache
def byte_tokenizer(*markers: str) -> Tokenizer:
    """A stand-in with one id for each byte and each marker, so wide characters are split across tokens."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: id for id, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(markers))
    return tokenizer


def chunkings(text: str, *, random_splits: int = 20, seed: int = 0) -> Iterator[Sequence[str]]:
    """Ways to cut a text: in equal chunks of a few sizes, and at seeded random places."""
    yield from (chunks_of(text, size) for size in (1, 2, 3, 7))
    chance = random.Random(seed)
    for _ in range(random_splits):
        cuts = sorted(chance.choices(range(len(text) + 1), k=chance.randint(1, 8)))
        yield [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def check_chunkings(format: str | Format, text: str, *, random_splits: int = 20, **options: Any) -> Parsed:
    """Parse `text` whole, and raise `AssertionError` if any chunking or the stand-in's tokens disagree."""
    whole = stream(format, [text], **options)
    attempts = [(repr(c), stream(format, c, **options)) for c in chunkings(text, random_splits=random_splits)]
    attempts.append(("token ids", stream_tokens(format, text, **options)))
    expected = merged(whole)
    for description, events in attempts:
        if (found := merged(events)) != expected:
            raise AssertionError(f"Fed as {description}:\n{found}\nFed whole:\n{expected}")
    return parsers.collect(whole)


def merged(events: Iterable[Event]) -> list[Event]:
    """Events with neighbouring fragments of the same kind joined, which no chunking may change."""
    result: list[Event] = []
    for _, run in groupby(events, type):
        same: list[Any] = list(run)
        if isinstance(same[0], parsers.Reasoning | parsers.Content | parsers.CallArguments):
            same = [replace(same[0], text="".join(event.text for event in same))]
        result += same
    return result
