"""Results that people did not hear, waiting to be told again."""

from chimein.core.commands import Outputs
from chimein.core.context import Context
from chimein.core.events import Interrupted, Result, Unheard
from chimein.core.speech.words import spoken_words

# Someone who cuts into the same result twice does not want it. A telling that had not begun counts for half.
MAX_TELLINGS = 2


class Retelling:
    """It waits for a lull, so that whoever interrupted is answered first."""

    def __init__(self, context: Context) -> None:
        self.waiting: list[tuple[Result, float]] = []
        """Each with the time when it was cut off."""
        self._context = context
        self._tellings: dict[str, float] = {}
        self._lull_began: float | None = None

    @property
    def deadline(self) -> float | None:
        if not self.waiting:
            return None
        settings = self._context.settings.voice
        latest = self.waiting[0][1] + settings.max_hold
        return latest if self._lull_began is None else min(latest, self._lull_began + settings.long_wait)

    def note(self, result: Result, cut: Interrupted | None) -> None:
        """A telling has ended."""
        tellings = self._tellings.pop(result.job, 0) + (1 if cut and cut.heard else 0.5)
        if cut and tellings < MAX_TELLINGS and result.is_news and not _holds(cut.heard, result):
            self._tellings[result.job] = tellings
            self.waiting.append((result, self._context.now))

    def set_lull(self, lull: bool) -> None:
        if not lull or self._lull_began is None:
            self._lull_began = self._context.now if lull else None

    def advance(self) -> Outputs:
        if (due := self.deadline) is not None and due <= self._context.now:
            yield from self.release()

    def release(self) -> Outputs:
        for held, _ in self.waiting:
            current = self._context.state.recent.get(held.seq)  # Its question may have been deleted since.
            result = current if isinstance(current, Result) else held
            yield self._context.record(
                Unheard(*self._context.stamp(), agent=result.agent, job=result.job, result=result)
            )
        self.waiting = []


def _holds(heard: str, result: Result) -> bool:
    """Whether the result's own words had been said."""
    return f" {' '.join(spoken_words(result.text))} " in f" {' '.join(spoken_words(heard))} "
