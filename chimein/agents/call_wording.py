"""A tool call in words, for the person who is asked to approve it."""

import json
import re
from typing import Any

# Our own quotation marks, and characters that count as printable but draw nothing.
_UNSEEN = re.compile(
    "[“”\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
# Where Markdown is drawn, these would begin a link's hidden target, a tag, a comment or a spoiler.
_HIDING_MARKUP = re.compile(r"(?<=\])\(|<(?=[\w/!?])|(?<=\|)\|")


def in_words(name: str, arguments: dict[str, Any]) -> str:
    """On one line, such as: order with product “mug”, count 2. Every character of a value can be seen."""
    return f"{name} with {_pairs(arguments)}" if arguments else name


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(
        f"{key if key.isascii() and key.isidentifier() else _value(key)} {_value(value)}"
        for key, value in values.items()
    )


def _value(value: Any) -> str:
    match value:
        case str():
            visible = "".join(map(_visible, value))
            return "“" + _HIDING_MARKUP.sub(r"\\\g<0>", visible) + "”"
        case dict():
            return f"({_pairs(value)})"
        case list():
            return f"[{', '.join(map(_value, value))}]"
    return json.dumps(value)


def _visible(character: str) -> str:
    seen = character.isprintable() and character != "\\" and not _UNSEEN.match(character)
    return character if seen else character.encode("unicode_escape").decode()
