"""A reply that is being said aloud, from its first word until it has been heard or cut off."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from chimein.actions import DELEGATION_SPELLINGS
from chimein.runtime.draft import Draft
from chimein.runtime.events import Delegation, Phrase, Response, Result
from chimein.runtime.ledger import Ledger
from chimein.runtime.speech.phrases import Phraser
from chimein.runtime.speech.playback import Playback
from chimein.runtime.speech.words import spoken_words


@dataclass(slots=True)
class Reply:
    draft: Draft
    playback: Playback
    numbers: Iterator[int]
    """For its phrases."""
    fact: Response | Delegation | None = None
    """What was stored, once the model has finished."""
    stopped: bool = False
    stopped_by: str | None = None
    _phraser: Phraser = field(default_factory=Phraser)

    @property
    def agent(self) -> str:
        return self.draft.seat.agent.name

    @property
    def delegating(self) -> bool:
        """Whether the note is over, and the model has gone on to the question."""
        return any(marker in self.draft.written for marker in DELEGATION_SPELLINGS)

    def say(self, text: str, ledger: Ledger) -> None:
        """Send the phrases that `text` completes."""
        phrases = self._phraser.feed(text)
        if self.fact or self.delegating:
            phrases += self._phraser.finish()
        for phrase in () if self.stopped else phrases:
            number = next(self.numbers)
            self.playback.add(number, phrase, ledger.now)
            ledger.outbox.append(
                Phrase(ledger.room, ledger.now, agent=self.agent, phrase=number, text=phrase.strip())
            )

    def heard(self, now: float) -> str:
        return self.playback.text(end=self.playback.words_heard(now))

    def unheard_result(self, now: float) -> Result | None:
        """The result that this reply was passing on, unless people got as far as the end of either."""
        result = self.draft.result
        if result is None or result.outcome == "declined":
            return None
        heard = f" {' '.join(spoken_words(self.heard(now)))} "
        whole = (result.text, self.fact.text if self.fact else "")
        return None if any(f" {' '.join(spoken_words(text))} " in heard for text in whole if text) else result
