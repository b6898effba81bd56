"""Taking keys out of an error's text, before a model reads it and perhaps repeats it."""

import re
from collections.abc import Iterable

HIDDEN = "[hidden]"
# Shorter settings, such as DEBUG=1, would blank out ordinary words.
MIN_SECRET_CHARACTERS = 6

_SECRET = re.compile(
    r"""
      \b[a-z][a-z0-9+]{1,20}://\S+                # A URL, whose path may be a key too, as a webhook's is.
    | [?&][\w.-]{1,40}=\S+                        # A query.
    | \b(?:bearer|basic)\ [\w.~+/=-]{8,}
    | (?:key|token|secret|passw(?:or)?d|authorization)["']?\ ?[=:]\ ?["']?(?:bearer\ |basic\ )?\S+
    | \b(?:sk|pk|rk|gsk|ghp|hf|xox[a-z])[-_][\w-]{4,}
    | (?<![\w-])(?=[\w-]{0,64}\d)[\w-]{24,}       # Long and with a digit, as generated keys are.
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def redact(text: str, known: Iterable[str] = ()) -> str:
    """`text` without the `known` secrets, URLs, and whatever is shaped or labelled like a key."""
    for secret in sorted(known, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_CHARACTERS:
            text = text.replace(secret, HIDDEN)
    return _SECRET.sub(HIDDEN, text)
