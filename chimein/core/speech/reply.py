"""A reply that is being said aloud, from its first word until it has been heard or cut off."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from chimein.core.context import Context
from chimein.core.draft import Draft
from chimein.core.events import Delegation, Interrupted, Phrase, Response
from chimein.core.speech.phrases import Phraser
from chimein.core.speech.plain import spoken
from chimein.core.speech.playback import Playback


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
    _last_phrase: str = ""

    def say(self, text: str, context: Context) -> Iterator[Phrase]:
        """The phrases that `text` completes."""
        phrases = self._phraser.feed(text)
        if self.fact or self.draft.delegating:
            phrases += self._phraser.finish()
        for phrase in () if self.stopped else phrases:
            # People approve the action that they hear, so no link or mark is taken out of that.
            said = spoken(phrase, before=self._last_phrase, verbatim=self.draft.asks_about is not None)
            number, self._last_phrase = next(self.numbers), phrase
            self.playback.add(number, said, context.now)
            if said.words:
                yield Phrase(context.room, context.now, agent=self.draft.agent, phrase=number, text=said.text)

    def heard(self, now: float) -> str:
        return self.playback.text(end=self.playback.words_heard(now))

    def interruption(self, context: Context) -> Interrupted | None:
        """The fact to store, if people missed any of it."""
        fact, heard = self.fact, self.heard(context.now)
        if fact is None or not self.stopped:
            return None
        if not spoken(fact.text[len(heard) :]).words and not getattr(fact, "cut", False):
            return None
        return Interrupted(
            *context.stamp(), agent=self.draft.agent, heard=heard, of=fact.seq, by=self.stopped_by
        )
