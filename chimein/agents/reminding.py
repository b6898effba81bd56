"""The built-in reminders: set, listed, moved and cancelled in a person's own words, with no model."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from chimein.agents.delegate import Delegate, Job, Schedules
from chimein.agents.keywords import stems
from chimein.agents.reminder_request import ASK_WHEN, ASKS, REMIND, read_request
from chimein.agents.time_words import phrases
from chimein.agents.when import When, in_words
from chimein.errors import DeclinedError, DelegateError, InputError

MAX_QUESTION = 1000
MAX_LISTED = 10

_CANCELS = re.compile(
    r"\b(?:cancel+|delete|remove|clear|stop|drop|scrap|kill|forget|disable|unset|turn off|get rid of"
    r"|never ?mind|nvm|no (?:need|more|longer)|(?:don'?t|do not) (?:need|want))\b",
    re.IGNORECASE,
)
_NO_MORE = re.compile(
    rf"(?:\bdon'?t|\bdo not|\bnever|\bno longer|(?:n'?t|\bnot?) (?:need|have) to) {REMIND}", re.IGNORECASE
)
_SETS = re.compile(r"\b(?:set|create|add|make|give|get)\b(?! for)", re.IGNORECASE)
_MOVES = re.compile(r"\b(?:move|change|push|reschedule|postpone|shift|make (?:it|that))\b", re.IGNORECASE)
_SNOOZES = re.compile(rf"\bsnooze\b(?: (?:it|that))?(?: for| until)?|\b{REMIND} me again", re.IGNORECASE)
_NOUN = re.compile(rf"\b(?:{REMIND}(?:ers?|ing)|timers?|alarms?|scheduled)\b", re.IGNORECASE)
_LISTS = re.compile(
    r"\b(?:list|show|see|what'?s?|which|when'?s?|any|how (?:many|long|much)|(?:do|did|have) (?:i|we|you))\b"
    r"|(?:reminders|timers|alarms)\b",
    re.IGNORECASE,
)
_PLACES = ("first", "second", "third", "fourth", "fifth")
_NOT_A_SUBJECT = stems(
    "reminder reminders remind reminding timer timers alarm alarms one ones anymore actually please thanks "
    "all both everything every last latest just set need want longer instead sorry wait oops "
    "number back pls plz thx"
)
_SAID = re.compile(r"(?:here is your reminder|a reminder from [^:]+)(?:: |\.$)")


async def remind(question: str, job: Job) -> str:
    """Reminds someone later or regularly, sets timers and alarms, and lists, moves or cancels reminders."""
    if job.schedules is None:
        raise DelegateError("Reminders work only in a room.")
    if len(question) > MAX_QUESTION:
        raise DelegateError(f"I take reminders of up to {MAX_QUESTION:,} characters.")
    try:
        return _Reminders(job, job.schedules).answer(" ".join(question.replace("’", "'").split()))
    except InputError as error:
        raise DelegateError(str(error)) from None


reminders = Delegate(
    remind,
    name="reminders",
    examples=(
        "Remind me in 10 minutes to call Kim",
        "Remind us every Monday at 10 about the meeting",
        "Ping me tomorrow morning about the invoice",
        "Set a timer for 5 minutes",
        "What reminders do I have?",
        "Cancel my reminder about the rent",
        "Cancel the gym one",
    ),
    idempotent=True,
    side_effects=True,
    approval=False,
)


class _Reminders:
    """One person's. Nobody sees, moves or cancels another's, or what a program has scheduled."""

    def __init__(self, job: Job, schedules: Schedules) -> None:
        self._job, self._schedules = job, schedules
        # A room with no zone goes by the machine's, whose changes of clock only a naive time follows.
        has_zone = isinstance(job.now.tzinfo, ZoneInfo)
        self._now = job.now if has_zone else datetime.fromtimestamp(job.now.timestamp())
        self._mine = [
            each
            for each in schedules.waiting
            if each.exact
            and each.user == job.user
            and (job.user or each.asker.casefold() == job.asker.casefold())
        ]

    def answer(self, text: str) -> str:
        """The first verb settles it, since "remind me to cancel the trial" cancels nothing."""
        asking = ASKS.search(text)
        head = text[: asking.end()] if asking else text
        if snooze := _SNOOZES.search(text):
            return self._snooze(text[snooze.end() :])
        if asking and not asking["noun"]:
            if refusal := _NO_MORE.search(head):
                return self._cancel(text[refusal.end() :])
            return self._list() if re.search(r"\bwh(?:at|ich)\b.*\byou\b", head.lower()) else self._set(text)
        is_question = bool(_LISTS.search(head)) and not (_SETS.search(head) and any(phrases(text)))
        if verb := _CANCELS.search(head if any(phrases(text)) else text) or _MOVES.search(head):
            before, words = text[: verb.start()], text[verb.end() :]
            if re.search(r"\b(?:don'?t|do not) $", before.lower()):
                raise DeclinedError("Nothing is to change.")
            if re.search(r"\b(?:did|have) (?:you|i) ", before.lower()):
                return self._list()
            if asking and asking.end() <= verb.start():  # As in "the standup reminder can go, cancel it".
                words = text[: asking.start()]
            return self._cancel(words) if verb.re is _CANCELS else self._move(words)
        if is_question and _NOUN.search(head):
            return self._list()
        return self._set(text if asking else self._with_earlier_request(text))

    def _set(self, text: str) -> str:
        request, asker = read_request(text), self._job.asker
        whom = request.whom
        opening = f"{whom}, a reminder from {asker}" if whom else f"{asker}, here is your reminder"
        said = f"{opening}: {request.subject}" if request.subject else f"{opening}."
        return f"I'll remind {whom or 'you'} {self._add(said, *request.when.plan(self._now))}"

    def _with_earlier_request(self, text: str) -> str:
        """A bare time answers the question of when, if that was the last thing that this person was asked."""
        lines = self._job.conversation
        theirs = [place for place, (speaker, _) in enumerate(lines) if speaker == self._job.asker][-2:]
        if len(theirs) == 2 and any(ASK_WHEN in line for _, line in lines[theirs[0] : theirs[1]]):
            earlier = lines[theirs[0]][1][:MAX_QUESTION]
            found = list(phrases(text))
            if found and (asking := ASKS.search(earlier)):
                subject = re.search(r" (?:to|about|that) .*", earlier[asking.end() :])
                return f"{asking[0]} {text[found[0].start : found[-1].end]}{subject[0] if subject else ''}"
        raise DeclinedError("That is not about reminders.")

    def _snooze(self, text: str) -> str:
        opening = f"{self._job.asker}, here is your reminder"
        last = next((line for _, line in reversed(self._job.conversation) if line.startswith(opening)), None)
        request = read_request(f"timer {text if list(phrases(text, bare_lengths=True)) else '10 minutes'}")
        said = f"{opening}: {request.subject}" if request.subject else last or f"{opening}."
        return f"I'll remind you {self._add(said, *request.when.plan(self._now))}"

    def _list(self) -> str:
        if not self._mine:
            return "You have no reminders."
        return (
            f"You have {len(self._mine)} reminder{'s' * (len(self._mine) > 1)}:\n{self._listed(self._mine)}"
        )

    def _cancel(self, words: str) -> str:
        words, *kept = re.split(
            r"\b(?:except(?: for)?|but(?: keep| not)?|apart from)\b", words.lower(), maxsplit=1
        )
        words = re.split(r"[,;] (?:i|it|we|as|since|because)\b", words)[0]
        several = bool(
            re.search(r"\b(?:all|both|every(?:thing)?(?= rem|\W*$)|reminders|timers|alarms)\b", words)
        )
        spared = [each for part in kept for each in self._each_meant(part, several=True)]
        if not (chosen := [each for each in self._each_meant(words, several=several) if each not in spared]):
            return "That leaves nothing to cancel."
        for each in chosen:
            self._schedules.cancel(each.id)
        if len(chosen) > 1:
            return f"I cancelled {len(chosen)} reminders:\n{self._listed(chosen)}"
        return (
            f"I cancelled your reminder: {_subject(chosen[0])}." if _subject(chosen[0]) else "I cancelled it."
        )

    def _move(self, words: str) -> str:
        if later := re.search(r" (?:back by|back|by) (?=\d|an? |half)", words):
            which, time = words[: later.start()], f"in {words[later.end() :]}"
        else:
            parts = re.fullmatch(r"(.*) (?:to|for|until) (.*)", words)
            which, time = parts.groups() if parts else ("", words)
        if not (found := list(phrases(time))) and not (found := list(phrases(f"at {time.strip()}"))):
            raise InputError('When should I move it to? Try "move the rent one to Friday at 9".')
        which = which or time[: found[0].start]
        (old,), when = self._meant(which), When.of(found)
        was = self._due(old)
        if later and not old.every:
            return self._replace(old, *when.plan(was))
        if not when.names_time:
            when = replace(when, clock=(was.hour, was.minute), is_24_hour=True)
        if old.every and not when.every:
            if when.names_day or not isinstance(old.every, str):
                raise InputError("That reminder repeats. Cancel it, and ask me for a new one.")
            when = replace(
                when, every=(rule := When.of(phrases(f"every {old.every}"))).every, weekdays=rule.weekdays
            )
        if not when.names_day and (when.clock or when.part):
            when = replace(when, days_ahead=(was.date() - self._now.date()).days)
        return self._replace(old, *when.plan(self._now))

    def _replace(self, old: Any, due: datetime, every: float | str | None) -> str:
        described = self._add(old.text, due, every)
        self._schedules.cancel(old.id)
        return f"I moved it, and will remind you {described}"

    def _add(self, text: str, due: datetime, every: float | str | None) -> str:
        return self._described(self._schedules.add(text, at=due, every=every, exact=True))

    def _each_meant(self, words: str, *, several: bool) -> list[Any]:
        parts = [part for part in re.split(r",| and ", words) if part.strip()] or [""]
        chosen = [each for part in parts for each in self._meant(part, several=several)]
        return [each for each in self._mine if each in chosen]

    def _meant(self, words: str, *, several: bool = False) -> list[Any]:
        """The reminders that the words pick out: by their place in the list, their time or their subject."""
        words, found = words.lower(), self._mine
        if not found:
            raise InputError("You have no reminders.")
        if place := re.fullmatch(
            rf"\W*(?:the |reminder |number |no\.? |#)*(\d{{1,2}}|{'|'.join(_PLACES)})(?: one| reminder)?\W*",
            words,
        ):
            number = int(place[1]) if place[1].isdigit() else _PLACES.index(place[1]) + 1
            found = found[number - 1 : number]
        elif wanted := stems(words.replace("-", "")) - _NOT_A_SUBJECT:
            found = [each for each in found if wanted <= _stems_of(each)] or self._at(words)
        elif not several and re.search(r"^\W*$|\b(?:that|it|this|last|latest)\b", words):
            found = [max(found, key=lambda each: int(re.findall(r"\d+", each.id)[0]))]
        if not found:
            raise InputError(f"You have no reminder like that. You have:\n{self._listed(self._mine)}")
        if len(found) > 1 and not several:
            raise InputError(f"Which one do you mean?\n{self._listed(found)}")
        return found

    def _at(self, words: str) -> list[Any]:
        """Those that are due on the day, and at the hour, that the words name."""
        words = words.replace("'s", "")
        if not (found := list(phrases(words))):
            return []
        when = When.of(found)
        wanted = stems(words[: found[0].start] + words[found[-1].end :]) - _NOT_A_SUBJECT

        def fits(each: Any) -> bool:
            due = self._due(each)
            if when.clock and (when.clock[0] - due.hour) % (24 if when.is_24_hour else 12) + abs(
                when.clock[1] - due.minute
            ):
                return False
            day = replace(when, clock=(23, 59), is_24_hour=True, part=None)
            return not when.names_day or day.plan(self._now)[0].date() == due.date()

        is_definite = when.clock or when.names_day
        return [each for each in self._mine if is_definite and wanted <= stems(_subject(each)) and fits(each)]

    def _listed(self, some: Sequence[Any]) -> str:
        lines = [f"{self._mine.index(each) + 1}. {self._described(each)}" for each in some[:MAX_LISTED]]
        return "\n".join(lines + [f"And {len(some) - MAX_LISTED} more."] * (len(some) > MAX_LISTED))

    def _described(self, schedule: Any) -> str:
        time, subject = in_words(self._due(schedule), schedule.every, self._now), _subject(schedule)
        return f"{time}: {subject}." if subject else f"{time}."

    def _due(self, schedule: Any) -> datetime:
        return datetime.fromtimestamp(schedule.due, self._now.tzinfo)


def _stems_of(schedule: Any) -> set[str]:
    repeat = f"{schedule.every} daily recurring repeating" if schedule.every else ""
    return stems(f"{_subject(schedule)} {repeat}".replace("-", ""))


def _subject(schedule: Any) -> str:
    return _SAID.split(schedule.text, maxsplit=1)[-1]
