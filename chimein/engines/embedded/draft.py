"""Guesses from a small model that shares the tokenizer, for text that the prompt does not already hold."""

from chimein.engines.embedded.guessing import guess
from chimein.engines.embedded.packed import PackedForward
from chimein.engines.token_level import common_prefix

# A guess from the prompt that is this long rests on a long match, and costs nothing.
TRUSTED_COPY = 3
# Drafting stops once the whole guess is less likely than this, by the small model's own account.
LEAST_CONFIDENCE = 0.3
# The small model must first read the conversation, which a short reply would not repay. It waits until the
# reply has one token for every this many that it has to read.
UNREAD_PER_TOKEN = 16
STEP_TOKENS = 256


class Draft:
    """It keeps one conversation: the latest that it guessed for."""

    def __init__(self, forward: PackedForward, vocabulary: int) -> None:
        self._forward, self._cache, self._vocabulary = forward, forward.new_cache(), vocabulary
        self._context = getattr(forward.model.config.get_text_config(), "max_position_embeddings", 0)

    def guess(self, ids: list[int], limit: int, written: int) -> list[int]:
        """Up to `limit` tokens to follow `ids`, whose last `written` are the reply so far."""
        copied, cache = guess(ids, limit), self._cache
        known = common_prefix(cache.ids, ids[:-1])
        is_worth_reading = len(ids) - known <= written * UNREAD_PER_TOKEN
        if len(copied) >= TRUSTED_COPY or not is_worth_reading or len(ids) + limit > self._context:
            return copied
        cache.rewind(known)
        while len(ids) - len(cache.ids) > STEP_TOKENS:
            self._forward([(cache, ids[len(cache.ids) :][:STEP_TOKENS])])
        drafted: list[int] = []
        unread, confidence = ids[len(cache.ids) :], 1.0
        while len(drafted) < limit and confidence >= LEAST_CONFIDENCE:
            chance, token = self._forward([(cache, unread)])[0, : self._vocabulary].softmax(-1).max(-1)
            unread, confidence = [int(token)], confidence * float(chance)
            drafted += unread
        return drafted
