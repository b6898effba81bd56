"""Keeping the prompt bounded: older lines give way to a summary, which is tried until it comes."""

from dataclasses import replace

from chimein.core.commands import Outputs, Stop, Summarise
from chimein.core.context import Context
from chimein.core.events import Summary, Trimmed
from chimein.core.inputs import Summarised

# While a summary is late, a prompt may grow to this many times its budget before its oldest lines are hidden.
MAX_SHOWN = 4
# Hidden lines wait in memory for their summary, up to this many times the budget.
MAX_HELD = 64
# The newest facts, which always stay word for word.
MIN_KEPT = 4
FIRST_RETRY, LONGEST_RETRY = 2.0, 120.0
# A summary that has taken this many seconds is started again.
PATIENCE = 900.0
GAP_NOTE = "Part of the conversation could not be summarised."


class Compaction:
    def __init__(self, context: Context) -> None:
        self.deadline: float | None = None
        """When to start the summary again."""
        self._context = context
        self._work: Summarise | None = None
        self._memory: tuple[str, ...] | None = None
        self._retry_wait = FIRST_RETRY
        self._changes = 0

    def receive(self, done: Summarised) -> None:
        if self._work is None or self._work.upto != done.upto or self._memory is not None:
            return
        if done.number not in (None, self._changes):
            return
        self._memory, self.deadline = done.memory, None
        if done.memory is None:
            self.deadline = self._context.now + self._retry_wait
            self._retry_wait = min(2 * self._retry_wait, LONGEST_RETRY)

    def line_changed(self, seq: int) -> Outputs:
        """A summary that is being written from the old text must not be kept."""
        if self._work and seq <= self._work.upto:
            yield Stop(self._work)
            self._work = self._memory = self.deadline = None
            self._changes += 1

    def advance(self, *, between_turns: bool, still_playing: int | None) -> Outputs:
        """The prompt changes only between turns. `still_playing` is speech that may yet be cut off."""
        context, state = self._context, self._context.state
        is_within_budget = state.total_tokens <= state.history_tokens and not self._has_hidden
        if self._work is None and is_within_budget and not state.memory_is_stale:
            return
        if self._work and between_turns:
            if self._memory is None and state.total_tokens > MAX_HELD * state.history_tokens:
                self._memory = (*(note for note in state.memory if note != GAP_NOTE), GAP_NOTE)
            if self._memory is not None:
                yield from self._swap_in(self._work, self._memory)
        if self._work and self.deadline is not None and self.deadline <= context.now:
            yield Stop(self._work)
            self._work = self.deadline = None
        waiting = [seat.inbox[0] for seat in state.seats.values() if seat.inbox]
        was_working = self._work
        needed_from = min([*waiting, still_playing or state.seq])
        if self._work is None and state.memory_is_stale:
            self._work = Summarise(state.summarised_upto, (), (), reread=True, number=self._changes)
            self.deadline = context.now + PATIENCE
            yield self._work
        elif self._work is None and (upto := self._cut(needed_from)):
            frames = state.frames(last=context.settings.max_frames, upto=upto)
            self._work = Summarise(
                upto, state.memory, state.conversation(upto=upto), frames, number=self._changes
            )
            self.deadline = context.now + PATIENCE
            yield self._work
        if (
            self._work is not was_working
            and between_turns
            and state.total_tokens > MAX_HELD * state.history_tokens
        ):
            yield from self.advance(between_turns=True, still_playing=still_playing)
        if between_turns and state.total_tokens > MAX_SHOWN * state.history_tokens:
            yield from self._hide_oldest(needed_from)

    @property
    def _has_hidden(self) -> bool:
        return self._context.state.hidden_upto > self._context.state.summarised_upto

    def _swap_in(self, work: Summarise, memory: tuple[str, ...]) -> Outputs:
        context, state = self._context, self._context.state
        self._work, self._memory, self.deadline, self._retry_wait = None, None, None, FIRST_RETRY
        yield Stop(work)
        yield context.record(
            Summary(
                *context.stamp(),
                upto=work.upto,
                memory=memory,
                standing=state.lasting_requests(work.upto),
                running=tuple(state.jobs.values()),
                statuses=dict(state.statuses),
                activity=replace(state.activity),
                schedules=tuple(state.schedules.values()),
                configured=state.configured if state.configured.seq else None,
            )
        )

    def _cut(self, needed_from: int) -> int:
        """The last `seq` to summarise next, or 0. Half the budget stays, and at most one budget goes."""
        state = self._context.state
        keep = state.history_tokens // 2 if state.total_tokens > state.history_tokens else state.total_tokens
        upto, left = 0, state.total_tokens
        for seq, tokens in state.tokens.items():
            is_hidden = seq <= state.hidden_upto
            stays = not is_hidden and (left <= keep or seq >= self._newest_kept)
            if stays or seq >= needed_from or state.total_tokens - left > state.history_tokens:
                break
            upto, left = seq, left - tokens
        return upto

    def _hide_oldest(self, needed_from: int) -> Outputs:
        state = self._context.state
        end = min(needed_from, self._newest_kept)
        shown = [seq for seq in range(state.hidden_upto + 1, end) if seq in state.tokens]
        left = sum(map(state.tokens.__getitem__, shown))
        if left <= MAX_SHOWN * state.history_tokens:
            return
        for seq in shown:
            left -= state.tokens[seq]
            if left <= state.history_tokens:
                yield self._context.record(
                    Trimmed(*self._context.stamp(), upto=seq, cause="a summary is late")
                )
                return

    @property
    def _newest_kept(self) -> int:
        newest = zip(reversed(self._context.state.tokens), range(MIN_KEPT), strict=False)
        return min((seq for seq, _ in newest), default=0)
