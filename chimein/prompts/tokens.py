"""Prompt text to token ids, such that only the template can write a control token."""

import re
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from chimein.actions import MARKER_PATTERN

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# A Unicode noncharacter, reserved for internal use. Text is tokenized in separate runs on each side of it,
# and it never reaches the model.
BREAK = "\ufdd0"
REMEMBERED_PIECES = 16_384


class PromptTokenizer:
    """Encodes prompts piece by piece, so that a prompt that has grown costs only its new pieces."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        # `special` is not enough: `<tool_call>` and `<think>` are often ordinary added tokens.
        # Action markers are left alone because the agent's own lines hold real ones.
        controls = [
            token
            for token in tokenizer.get_added_tokens_decoder().values()
            if (token.special or re.search(r"[^\w\s▁]", token.content))
            and not MARKER_PATTERN.fullmatch(token.content)
        ]
        self._control = _any_of([token.content for token in controls])
        # A token that swallows the space before it must be encoded together with that space.
        self._piece_start = _any_of([token.content for token in controls if not token.lstrip])
        self._encode_piece = lru_cache(REMEMBERED_PIECES)(self._encode_runs)

    def guard(self, text: str) -> str:
        """Mark every spelling of a control token in `text`, so that `encode` treats it as ordinary text."""
        parts, start = [], 0
        while found := self._control.search(text, start):
            parts.append(text[start : found.start() + 1])
            start = found.start() + 1
        return BREAK.join([*parts, text[start:]])

    def encode(self, prompt: str) -> list[int]:
        """The ids of a rendered prompt. No token is added."""
        cuts = [0, *(found.start() for found in self._piece_start.finditer(prompt)), len(prompt)]
        return list(chain.from_iterable(self._encode_piece(prompt[a:b]) for a, b in pairwise(cuts)))

    def _encode_runs(self, piece: str) -> list[int]:
        # JSON, and so a model's arguments, can spell half a surrogate pair, which the tokenizer refuses.
        piece = piece.encode(errors="replace").decode()
        runs = (self._tokenizer.encode(run, add_special_tokens=False).ids for run in piece.split(BREAK))
        return list(chain.from_iterable(runs))


def _any_of(spellings: list[str]) -> re.Pattern[str]:
    longest_first = sorted(spellings, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
