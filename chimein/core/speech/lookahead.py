"""Work on a turn that is not yet confirmed: reading the words as they come, and drafting in the pause."""

from collections.abc import Sequence
from dataclasses import replace

from chimein.core.commands import Adopt, Prefill, Stop, Think
from chimein.core.events import Message
from chimein.core.floor import Floor, precedence
from chimein.core.ledger import Ledger
from chimein.core.seat import Batch, Seat
from chimein.core.speech.utterances import Utterance
from chimein.engines.base import Priority, Request

# About three words. A pass over the weights for each one would leave the engine busy when the last comes.
PREFILL_BYTES = 16
# A final transcript often differs from the last partial one by no more than this.
_FINAL_MARKS = ".?!。？！؟।"


class Lookahead:
    """It changes no state. A tentative draft counts only if the floor later asks for the same."""

    def __init__(self, ledger: Ledger, floor: Floor) -> None:
        self.draft: Think | None = None
        self._ledger = ledger
        self._floor = floor
        self._seen: tuple[int, list[tuple[str, str]], bool] | None = None
        self._prefill_at = 0
        """How many bytes must have been said before the engine is shown them again."""

    def foresee(self, utterances: Sequence[Utterance], *, eager: bool) -> None:
        """Prepare for the turn that these would start if they ended as they stand."""
        ready = self._ledger.settings.voice.draft_ahead and all(
            each.complete or (eager and not each.unfinished) for each in utterances
        )
        said = [(each.speaker, each.text) for each in sorted(utterances, key=lambda each: each.due)]
        if self._seen == (seen := (self._ledger.state.seq, said, ready)):
            return
        if self._seen is None or self._seen[0] != seen[0]:
            self._prefill_at = 0  # The history has changed too, and the engine has yet to read that.
        self._seen = seen
        try:
            seat, batch = self._next_turn(said)
        except Exception:  # The user's policy raised. It will again at the real turn, which reports it.
            return
        think = self._floor.plan(seat, batch)
        if self.draft and _same(self.draft, think):
            return
        self.drop()
        length = sum(len(text.encode()) for _, text in said)
        if ready and batch.lead.verdict is not False:
            self.draft = replace(think, tentative=True)
            self._ledger.outbox.append(self.draft)
        elif length >= self._prefill_at:
            self._ledger.outbox.append(Prefill(replace(think.request, priority=Priority.BACKGROUND)))
        else:
            return
        self._prefill_at = length + PREFILL_BYTES

    def start(self, think: Think) -> Think:
        """Start a confirmed turn, with the draft if it fits."""
        if self.draft and _same(self.draft, think):
            think, self.draft = self.draft, None
            self._ledger.outbox.append(Adopt(think))
        else:
            self.drop()
            self._ledger.outbox.append(think)
        return think

    def drop(self) -> None:
        if self.draft:
            self._ledger.outbox.append(Stop(self.draft))
            self.draft = None

    def _next_turn(self, said: Sequence[tuple[str, str]]) -> tuple[Seat, Batch]:
        room, now, first = self._ledger.stamp()
        messages = [
            Message(room, now, seq, id="", speaker=speaker, text=text, aloud=True)
            for seq, (speaker, text) in enumerate(said, first)
        ]
        seats = self._ledger.state.seats.values()
        turns = [(seat, batch) for seat in seats if (batch := seat.preview(messages))]
        return min(turns, key=lambda turn: (turn[1].lead.verdict is False, precedence(turn)))


def _same(first: Think, second: Think) -> bool:
    return first.needs == second.needs and _unmarked(first.request) == _unmarked(second.request)


def _unmarked(request: Request) -> Request:
    *earlier, last = request.messages
    if not isinstance(content := last["content"], str):
        return request
    return replace(request, messages=[*earlier, {**last, "content": content.rstrip(_FINAL_MARKS)}])
