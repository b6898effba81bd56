"""Scoring choices on a chat server, from the likeliest first tokens that it lists."""

import math
from collections.abc import Sequence
from typing import Any

FIELDS = {"max_tokens": 1, "logprobs": True, "top_logprobs": 20, "stream": False}
# With less of the probability than this on the choices, the model was about to write something else.
LEAST_SHARE = 0.3


def can_tell_apart(choices: Sequence[str]) -> bool:
    """Words mostly differ in their first token. Markers all begin with the same punctuation."""
    return all(choice[:1].isalnum() for choice in choices)


def read_scores(choices: Sequence[str], reply: Any) -> list[float] | None:
    """None if the server listed nothing, or if a likely token begins several choices."""
    tokens = (reply["choices"][0].get("logprobs") or {}).get("content") or [{}]
    shares, unclear = [0.0] * len(choices), 0.0
    for each in tokens[0].get("top_logprobs") or ():
        start, p = each["token"].strip().casefold(), math.exp(each["logprob"])
        begun = [
            place for place, choice in enumerate(choices) if start and choice.casefold().startswith(start)
        ]
        if len(begun) == 1:
            shares[begun[0]] += p
        elif begun:
            unclear += p
    total = sum(shares)
    return [share / total for share in shares] if total > max(LEAST_SHARE, 10 * unclear) else None
