"""What people write stays text: it cannot pass for an action marker or for someone else's line."""

import re
from collections.abc import Callable
from typing import Any

from chimein.actions import MARKER_PATTERN

# A chat server tokenizes for itself and hides its vocabulary, so these are the shapes that model families
# give their control tokens. HTML and ordinary brackets have none of them. Each run can be matched in only
# one way, so that the time taken is linear in the text.
_CONTROL_SHAPE = re.compile(
    r"<(?=/?[|｜]|\w++\|>|/?(?:s|bos|eos|think|function|parameter|\w[^\W_]*+_\w++)[>=]|</?SYS>>"
    r"|/?(?:seed|minimax):\w++>)"
    r"|\[(?=/?(?:INST|THINK|ARGS|[A-Z]++_[A-Z_]++)\]|e~\[)"
    r"|\](?=~!?[a-z][\[\]])"
    r"|｜(?=DSML｜)"
)
_ZERO_WIDTH_SPACE = "\u200b"


def quote(text: str) -> str:
    """Defuse action markers, and indent later lines so that none can open with a speaker's name."""
    return "\n  ".join(defuse_markers(text).splitlines())


def defuse_markers(text: str) -> str:
    return MARKER_PATTERN.sub(lambda marker: marker[0].replace("<", "&lt;"), text)


def clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[:characters]}… (the rest is cut)"


def quote_name(name: str) -> str:
    """A speaker's name, on one line and without the punctuation that frames lines in a prompt."""
    return defuse_markers(re.sub(r"[\s:\[\]]+", " ", name)).strip() or "someone"


def break_control_shapes(text: str) -> str:
    """Keep a server's tokenizer from finding a control token in `text`."""
    if not ("<" in text or "[" in text or "]" in text or "｜" in text):  # Most text, at a tenth of the cost.
        return text
    return _CONTROL_SHAPE.sub(r"\g<0>" + _ZERO_WIDTH_SPACE, text)


def map_text(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to every string in JSON-like data, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_text(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(change, item) for item in value]
    return value
