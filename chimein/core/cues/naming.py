"""Replaces the agent's name in a text, or takes it out, however people have spelled it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from chimein.core.cues import words

_ENDING = 300  # Characters in which a closing call is looked for.


def with_name(text: str, names: Sequence[str], name: str) -> str:
    """`text` with `name` in place of each of `names`."""
    return _patterns(tuple(names))[0].sub(name, text)


def without_names(text: str, names: Sequence[str], *, is_call: bool = False) -> str:
    """A message without its one call to the agent. The name may well be a word of the request too, so with
    no comma before it, it is only taken off the end if it `is_call`."""
    anywhere, opening, closing, bare_closing = _patterns(tuple(names))
    if (rest := opening.sub("", text, count=1)) == text:
        ending = text[-_ENDING:]
        is_only_call = is_call and len(anywhere.findall(ending)) == 1
        rest = text[:-_ENDING] + (bare_closing if is_only_call else closing).sub(r"\1", ending)
    return rest.strip() or text


@lru_cache(maxsize=256)
def _patterns(names: tuple[str, ...]) -> tuple[re.Pattern[str], ...]:
    """Any of the names, however its parts are joined; the same opening a line; and the same closing one,
    with a comma or an @ before it, and with or without."""
    spellings = []
    for name in names:
        parts = re.findall(r"[^\W_]+", name)
        spellings += [re.escape(name)] + [r"[\s._-]{0,2}".join(parts)] * (len(parts) > 1)
        if len(parts) > 1 and "title" in words.tag([parts[0].lower()]).tags[1]:
            spellings.append(" ".join(parts[1:]))  # Dr. Nova answers to Nova.
    either = rf"(?<![a-z0-9])(?:{'|'.join(sorted(spellings, key=len, reverse=True))})(?![a-z0-9])"
    opening = rf"^\s*+(?:(?:hey|hi|ok|okay|yo|so|and)[,\s]++)?@?{either}(?!['’])[\s,:;!.、，>–—-]*+"
    closing = rf"(?:,\s?@?|\s@){either}([?!.]*+)\s*+$"
    bare_closing = rf"(?:,\s?|\s)@?{either}([?!.]*+)\s*+$"
    return tuple(re.compile(pattern, re.IGNORECASE) for pattern in (either, opening, closing, bare_closing))
