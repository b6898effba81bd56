"""Taking a deleted message out of the facts that hold its words."""

from collections.abc import Sequence
from dataclasses import replace

from chimein.core import events
from chimein.core.events import DELETED, Deleted, Fact, person
from chimein.core.quotes import Quotes, words_of


class Eraser:
    """Show it each fact from the message on, in order. It follows what the message led to.

    The message and its edits are emptied, and so are the questions, actions and schedules made from it.
    Replies and results lose what they quote of it. A summary may have it in other words, so it loses its
    whole memory, and the room writes a new one.
    """

    def __init__(self, deleted: Deleted) -> None:
        self._deleted = deleted
        self._quotes = Quotes()
        # In a reply to somebody else, a short match is more likely to be chance.
        self._quotes_elsewhere = Quotes(characters=16, words=8)
        self._requests: set[str] = set()
        self._jobs: set[str] = set()
        self._schedules: set[str] = set()
        self._changed: set[int] = set()
        self._words: set[str] = set()
        self._subjects = Quotes()
        self._askings: set[tuple[str, str]] = set()
        """Who asked which delegate, in the jobs that came from the message."""
        self._follow_ups: dict[str, set[str]] = {}
        """That person's later jobs for that delegate, each with the words of its question."""
        self._follow_up_messages: set[str] = set()

    def clean[F: Fact](self, fact: F) -> F:
        cleaned: F = self._cleaned(fact)  # type: ignore[assignment]
        if cleaned != fact:
            self._changed.add(fact.seq)
        return cleaned

    def _cleaned(self, fact: Fact) -> Fact:
        id = self._deleted.id
        match fact:
            case events.Message() if fact.id == id:
                self._note(fact.text, fact.speaker)
                self._words |= words_of(fact.text)
                return replace(
                    fact, text="", frames=(), frame_time=None, mentions=(), metadata={}, deleted=True
                )
            case events.Edited() if fact.id == id:
                self._note(fact.text, fact.speaker)
                self._words |= words_of(fact.text)
                return replace(fact, text="", mentions=(), request="", metadata={})
            case events.Delegation() | events.Result() if id in fact.answers:
                self._jobs.add(fact.job)
                self._askings.add(_asking(fact))
                self._note(fact.question)
                return replace(fact, question=DELETED, text=self._quotes.removed_from(fact.text), metadata={})
            case events.ApprovalRequest() if fact.job in self._jobs:
                self._note(fact.action)
                return replace(fact, action=DELETED, plan=None)
            case events.Delegation() if _asking(fact) in self._askings and fact.seq < self._deleted.seq:
                self._follow_ups[fact.job] = words_of(fact.question)
                self._follow_up_messages.update(fact.answers)
            case events.Scheduled() if fact.job in self._jobs or self._is_carried_over(fact):
                self._schedules.add(fact.id)
                self._note(fact.text)
                self._note(_subject(fact))
                self._subjects.add(_subject(fact))
                return replace(fact, text="")
            case events.Notice() | events.Announcement() if fact.schedule in self._schedules:
                return replace(fact, text="")
            case events.Response() if fact.notice in self._changed:
                return replace(fact, text=DELETED)
            case events.Response() if id in fact.answers or fact.asks_about in self._jobs:
                return replace(fact, text=self._quotes.removed_from(fact.text))
            case events.Response(asks_about=None, notice=0) | events.Result() if fact.seq < self._deleted.seq:
                text = self._quotes_elsewhere.removed_from(fact.text)
                if self._follow_up_messages.intersection(fact.answers):  # Such as a list of reminders.
                    text = self._subjects.removed_from(text)
                return replace(fact, text=text)
            case events.Interrupted() if fact.of in self._changed:
                return replace(fact, heard="")
            case events.Unheard():
                return replace(fact, result=self.clean(fact.result))
            case events.Summary():
                return self._summary(fact)
        return fact

    def _is_carried_over(self, schedule: events.Scheduled) -> bool:
        """As after "move it to 5" or "snooze": its words are the message's, and not its own question's."""
        asked = self._follow_ups.get(schedule.job or "")
        words = words_of(_subject(schedule))
        return asked is not None and words <= self._words and not words <= asked

    def _summary(self, summary: events.Summary) -> events.Summary:
        statuses = {
            job: replace(status, request=status.request and self.clean(status.request))
            for job, status in summary.statuses.items()
        }
        summary = replace(
            summary,
            running=tuple(map(self.clean, summary.running)),
            statuses=statuses,
            schedules=tuple(map(self.clean, summary.schedules)),
        )
        if not self._deleted.of <= summary.upto or summary.seq > self._deleted.seq:
            return summary
        standing = tuple(each for each in summary.standing if each not in self._requests)
        return replace(summary, memory=(), standing=standing, stale=True)

    def _note(self, words: str, speaker: str = "") -> None:
        self._requests.add(f"{speaker}: {words}")
        for quotes in (self._quotes, self._quotes_elsewhere):
            quotes.add(words)


def _asking(job: events.Delegation | events.Result) -> tuple[str, str]:
    return person(job.asker, job.user), job.to or ""


def _subject(schedule: events.Scheduled) -> str:
    """What follows the opening of a reminder. Its result repeats this."""
    return schedule.text.partition(": ")[2] or schedule.text


def rewritten(facts: Sequence[Fact]) -> list[Fact]:
    """All of a room's facts, once the last deletion among them has been carried out."""
    eraser = Eraser(next(fact for fact in reversed(facts) if isinstance(fact, Deleted)))
    return [eraser.clean(fact) for fact in facts]
