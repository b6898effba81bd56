"""Guessing a model's next tokens from its prompt, since replies often repeat names, numbers and phrases.

Reading the weights is most of a pass, so one pass checks several guesses for little more than the price of
writing one token. The model still chooses every token: a wrong guess only wastes that little.
"""

import numpy as np


def guess(ids: list[int], limit: int) -> list[int]:
    """What came after the latest and longest earlier copy of how `ids` ends. The guess is as long as that
    copy, up to `limit` tokens."""
    tokens = np.array(ids)
    copies, length = np.flatnonzero(tokens[:-1] == tokens[-1]), 1
    if not len(copies) or limit < 1:
        return []
    while length < min(limit, len(ids)):
        longer = copies[(copies >= length) & (tokens[copies - length] == tokens[-1 - length])]
        if not len(longer):
            break
        copies, length = longer, length + 1
    start = int(copies[-1]) + 1
    return ids[start : start + length]
