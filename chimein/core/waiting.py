"""Questions that cannot be answered yet, because the model is unavailable or too many are ahead of them."""

from collections.abc import Iterable, Iterator

from chimein.core.attention import FLOOD, Attention
from chimein.core.commands import Outputs, Review
from chimein.core.context import Context
from chimein.core.cues.reader import Item
from chimein.core.events import Delayed, Error, Speech
from chimein.core.inputs import Reviewed, Unavailable
from chimein.prompts.escaping import defuse_markers

NOTICE = "I can't reach my model just now. I'll answer when it's back."
FIRST_RETRY, LONGEST_RETRY = 1.0, 8.0


class Waiting:
    def __init__(self, context: Context, turns: Iterator[int]) -> None:
        self.retry_at: float | None = None
        """When to try the model again, during an outage."""
        self._context = context
        self._wait = FIRST_RETRY
        self._error = ""
        self._seen: dict[str, int] = {}
        """For each agent, how far the askers in its inbox have been told of this outage."""
        self._recovered_at = -float("inf")
        self._turns = turns
        self.in_review: dict[int, tuple[str, str, int]] = {}
        """By turn, the agent, asker and question of each `NOTICE` that a reviewer has yet to pass."""

    @property
    def paused(self) -> bool:
        return self.retry_at is not None and self._context.now < self.retry_at

    def model_failed(self, failure: Unavailable) -> None:
        # However long the server asks for, questions have to expire on time.
        asked = min(failure.retry_after or 0, self._context.settings.stale_after)
        self.retry_at = self._context.now + max(self._wait, asked)
        self._wait, self._error = min(2 * self._wait, LONGEST_RETRY), failure.error

    def model_answered(self) -> None:
        if self.retry_at is not None:
            self.retry_at, self._wait, self._recovered_at = None, FIRST_RETRY, self._context.now
            self._seen.clear()

    def review(self, attention: Attention) -> Outputs:
        """Give up the questions that have waited too long, and tell each asker once about an outage."""
        context, name = self._context, attention.agent.name
        if self.paused:
            cause = f"The model was unavailable for too long. {self._error}"
            yield from self._give_up(attention, attention.items(), context.settings.stale_after, cause)
            unseen, self._seen[name] = list(attention.items(self._seen.get(name, 0))), context.state.seq
            for item in unseen:
                if _is_question(item) and item.speaker not in attention.seat.told_of_delay:
                    text = f"{defuse_markers(item.speaker)}, {NOTICE}"
                    if attention.agent.review is None:
                        yield from self._tell(name, item.speaker, item.fact.seq, text)
                    else:
                        self.in_review[turn := next(self._turns)] = name, item.speaker, item.fact.seq
                        yield Review(turn, attention.agent, text)
        elif self.retry_at is None and len(inbox := attention.seat.inbox) > FLOOD:
            began = max(context.state.recent[inbox[0]].at, self._recovered_at, context.opened_at or 0)
            if context.now - began > context.settings.max_wait:
                questions = [item.fact.seq for item in attention.items() if _is_question(item)]
                surplus = (each for each in attention.items() if each.fact.seq < questions[-FLOOD])
                cause = "Too many questions were waiting, so this one was not answered. Ask again."
                if len(questions) > FLOOD:
                    yield from self._give_up(attention, surplus, context.settings.max_wait, cause)

    def reviewed(self, verdict: Reviewed) -> Outputs:
        return self._tell(*self.in_review.pop(verdict.turn), verdict.text)

    def _tell(self, agent: str, asker: str, seq: int, text: str) -> Outputs:
        context, seat = self._context, self._context.state.seats[agent]
        if text and seq > seat.cursor and asker not in seat.told_of_delay and self.retry_at is not None:
            yield context.record(Delayed(*context.stamp(), agent=agent, asker=asker, upto=seq, text=text))

    def _give_up(self, attention: Attention, items: Iterable[Item], after: float, cause: str) -> Outputs:
        """One error to each asker. Results and answers to requests for approval are never given up."""
        context, upto, askers = self._context, 0, dict[str, None]()
        for item in items:
            if item.needs_own_turn or context.now - item.fact.at < after:
                break
            if item.verdict is not False:
                upto = item.fact.seq
                askers |= {item.speaker: None} if _is_question(item) else {}
        for asker in askers or [""] * bool(upto):
            yield context.record(
                Error(*context.stamp(), text=cause, agent=attention.agent.name, upto=upto, asker=asker)
            )


def _is_question(item: Item) -> bool:
    return item.wants_answer and isinstance(item.fact, Speech) and not (item.from_machine or item.consent)
