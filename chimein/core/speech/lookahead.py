"""Work on a turn that is not yet confirmed: reading the words as they come, and drafting in the pause."""

from collections.abc import Sequence
from dataclasses import replace

from chimein.core.commands import Outputs, Prefill
from chimein.core.context import Context
from chimein.core.floor import Floor
from chimein.core.speech.matching import same_turn
from chimein.core.speech.utterances import Utterance
from chimein.engines.base import Priority

# About three words. A pass over the weights for each one would leave the engine busy when the last comes.
PREFILL_BYTES = 16


class Lookahead:
    """It changes no state. A draft that it prepares counts only if the floor later asks for the same."""

    def __init__(self, context: Context, floor: Floor) -> None:
        self._context = context
        self._floor = floor
        self._seen: tuple[int, list[tuple[str, str]], bool] | None = None
        self._prefill_at = 0
        """How many bytes must have been said before the engine is shown them again."""

    def foresee(self, utterances: Sequence[Utterance], *, eager: bool) -> Outputs:
        """Prepare for the turn that these would start if they ended as they stand."""
        unended = [each for each in utterances if not each.complete]
        will_go_on = any(each.unfinished for each in unended)
        ready = self._context.settings.voice.draft_ahead and (not unended or (eager and not will_go_on))
        utterances = sorted(utterances, key=lambda each: each.due)
        said = [(each.speaker, each.text) for each in utterances]
        if self._seen == (seen := (self._context.state.seq, said, ready)):
            return
        if self._seen is None or self._seen[0] != seen[0]:
            self._prefill_at = 0  # The history has changed too, and the engine has yet to read that.
        self._seen = seen
        room, now, first = self._context.stamp()
        messages = [each.as_message(room, now, seq) for seq, each in enumerate(utterances, first)]
        try:
            turn = self._floor.preview(messages)
        except Exception:  # It will happen again at the real turn, which reports it.
            return
        if turn is None:
            return
        think, is_wanted = turn
        if self._floor.prepared and same_turn(self._floor.prepared, think) and not will_go_on:
            return
        yield from self._floor.prepare(think if ready and is_wanted else None)
        length = sum(len(text.encode()) for _, text in said)
        if not self._floor.prepared and length >= self._prefill_at:
            self._prefill_at = length + PREFILL_BYTES
            yield Prefill(replace(think.request, priority=Priority.BACKGROUND))
