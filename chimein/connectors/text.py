"""Turning what a model wrote into messages that fit a network and do nothing but get read."""

import re
import string
from collections.abc import Iterator

INVISIBLE = "\u200b"

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f]")
# Bots take any mark as their command prefix. Markdown's lists, quotes and headings have to stay first.
_COMMAND = re.compile(rf"(?![-*>#]+ )[{re.escape(string.punctuation)}]")


def plain_lines(text: str) -> list[str]:
    """The lines of `text`, with no line break or other control character left in them."""
    return [_CONTROL.sub("", line) for line in text.splitlines()]


def looks_like_command(text: str) -> bool:
    """Whether another bot might act on a message that starts like this."""
    return bool(_COMMAND.match(text))


def utf16_length(text: str) -> int:
    """The safe way to count, whether a network takes an emoji for one character or two."""
    return len(text.encode("utf-16-le")) // 2


def up_to_last_gap(piece: str) -> str:
    """`piece` as far as the best place to end a message, in its second half."""
    for gap in ("\n", " "):
        if (end := piece.rfind(gap, len(piece) // 2)) > 0:
            return piece[:end]
    return piece


def plain_messages(text: str, limit: int) -> Iterator[str]:
    """Pieces of `text` that take up to `limit` bytes each, and that no other bot will take as a command."""
    space = limit - len(INVISIBLE.encode())
    while text := text.strip():
        piece = text[:space].encode()[:space].decode(errors="ignore")
        if piece != text:
            piece = up_to_last_gap(piece)
        text = text[len(piece) :]
        yield (INVISIBLE if looks_like_command(piece) else "") + piece.rstrip()
