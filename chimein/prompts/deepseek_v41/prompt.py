"""A prompt that remembers which of its control tokens the encoder wrote."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from chimein.errors import InputError

if TYPE_CHECKING:
    from chimein.prompts.tokens import PromptTokenizer

IMAGE_TOKENS = ("<｜deepseek_image｜>", "<｜image｜>")


class Marker(str):
    """A control token that the encoder wrote. The same letters in a plain `str` are text."""

    __slots__ = ()


def image_token_of(vocabulary: Container[str]) -> str:
    """The image placeholder that a model has. vLLM's encoder and DeepSeek's spell it differently."""
    return next((token for token in IMAGE_TOKENS if token in vocabulary), IMAGE_TOKENS[0])


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    marker_spans: tuple[tuple[int, int], ...]
    """Where the real control tokens are in `text`."""

    @classmethod
    def join(cls, pieces: Iterable[str]) -> Prompt:
        pieces, spans, start = list(pieces), [], 0
        for piece in pieces:
            if isinstance(piece, Marker):
                spans.append((start, start + len(piece)))
            start += len(piece)
        return cls("".join(pieces), tuple(spans))

    def guarded(self, tokenizer: PromptTokenizer) -> str:
        """The text, ready for `tokenizer.encode`: only `marker_spans` can become control tokens."""
        parts, position = [], 0
        for start, end in self.marker_spans:
            parts += [tokenizer.guard(self.text[position:start]), self.text[start:end]]
            position = end
        return "".join([*parts, tokenizer.guard(self.text[position:])])

    def token_ids(
        self,
        tokenizer: PromptTokenizer,
        *,
        max_length: int | None = None,
        truncation_side: Literal["left", "right"] = "right",
    ) -> list[int]:
        """The prompt's ids, with any beyond `max_length` cut from one side."""
        if max_length is not None and max_length < 1:
            raise InputError(f"max_length must be at least 1, not {max_length}.")
        if truncation_side not in ("left", "right"):
            raise InputError(f'truncation_side must be "left" or "right", not {truncation_side!r}.')
        ids = tokenizer.encode(self.guarded(tokenizer))
        return ids[-max_length:] if max_length and truncation_side == "left" else ids[:max_length]
