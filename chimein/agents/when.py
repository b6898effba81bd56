"""From what was said of a time to the moment that was meant."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from chimein.agents.time_words import HOURS_OF_PARTS, WEEKDAYS, Phrase, Said
from chimein.errors import InputError

SHORTEST_REPEAT = 60
FIRST_WAKING_HOUR = 7
""""Friday at 7" is in the morning, and "Friday at 6" in the evening."""

ONE_TIME = "That is ambiguous, because it names more than one time. Ask me for one reminder at a time."
NO_SUCH_REPEAT = 'I cannot repeat a reminder like that. Try "every weekday at 9" or "every 2 weeks".'


@dataclass(frozen=True, slots=True)
class When:
    after: relativedelta | None = None
    counts_hours: bool = False
    """Whether `after` was given in hours or less. 24 hours are not a day when the clocks change."""
    every: relativedelta | None = None
    shift: relativedelta | None = None
    """As in "a week from Friday"."""
    days_ahead: int | None = None
    weeks_ahead: int | None = None
    months_ahead: int | None = None
    weekdays: tuple[int, ...] = ()
    year: int | None = None
    month: int | None = None
    day: int | None = None
    """-1 is the last of the month."""
    clock: tuple[int, int] | None = None
    is_24_hour: bool = False
    part: str | None = None
    zone: str | None = None

    @classmethod
    def of(cls, phrases: Iterable[Phrase]) -> When:
        said: Said = {}
        for phrase in phrases:
            for name, value in phrase.read().items():
                if said.setdefault(name, value) != value:
                    raise InputError(ONE_TIME)
        return cls(**said)

    @property
    def names_day(self) -> bool:
        ahead = (self.days_ahead, self.weeks_ahead, self.months_ahead, self.day, self.after)
        return bool(self.weekdays) or any(each is not None for each in ahead)

    @property
    def names_time(self) -> bool:
        return bool(self.clock or self.part or _seconds(self.after) or _seconds(self.every))

    def plan(self, now: datetime) -> tuple[datetime, float | str | None]:
        """When it is first due, and how it repeats, as `Room.schedule` takes them."""
        try:
            first = self._first(now)
        except InputError:
            raise
        except OverflowError, ValueError:
            raise InputError("That is too far away for a reminder.") from None
        return first, self._repeat(first)

    def _first(self, now: datetime) -> datetime:
        if len(self.weekdays) > 1 and not self.every:
            raise InputError(ONE_TIME)
        wait = self.after
        if wait is None and not (self.names_day or self.clock or self.part) and self.every != _DAY:
            wait = self.every
        if wait is not None and not wait:
            raise InputError("That is now. Give me a time that is still to come.")
        if _seconds(wait) and (self.clock or self.part):
            raise InputError(ONE_TIME)
        if wait is not None and not (self.clock or self.part or self.weekdays):
            if self.counts_hours:
                return datetime.fromtimestamp(
                    now.timestamp() + 86400 * wait.days + _seconds(wait), now.tzinfo
                )
            days = now + relativedelta(years=wait.years, months=wait.months, days=wait.days)
            return datetime.fromtimestamp(days.timestamp() + _seconds(wait), now.tzinfo)
        there = now.astimezone(ZoneInfo(self.zone)) if self.zone else now
        moments = [
            datetime.combine(day + (self.shift or timedelta()), time(), there.tzinfo) + offset
            for day in self._days(there.date())
            for offset in self._times(is_today=day == there.date())
        ]
        if not (coming := [each for each in moments if each.timestamp() > now.timestamp()]):
            if self.days_ahead == 0 and not self.names_time:
                raise InputError("When today should I remind you?")
            raise InputError(f"That time is in the past: it is now {now:%H:%M} on {day_in_words(now, now)}.")
        if (first := coming[0]).timestamp() != first.replace(fold=1).timestamp():
            raise InputError(
                f"{first:%H:%M} on {day_in_words(first, now)} is ambiguous, because the clocks change then."
            )
        return first.astimezone(now.tzinfo)

    def _days(self, today: date) -> list[date]:
        """Those that it could be, soonest first."""
        if self.day is not None:
            # A date that has only just gone by is more likely a slip than meant for next year.
            earliest = today - timedelta(31 if self.month and not self.every else 0)
            days = [day for day in self._dates(today) if day >= earliest or self.year][:2]
            if not days:
                raise InputError("There is no such date.")
        elif self.days_ahead is not None:
            days = [today + timedelta(self.days_ahead + extra) for extra in range(2 if self.every else 1)]
        elif self.weeks_ahead is not None or (self.after and self.weekdays):
            then = today + (self.after or timedelta(weeks=self.weeks_ahead or 0))
            days = [then + timedelta(weekday - then.weekday()) for weekday in self.weekdays or (0,)]
        elif self.after or self.months_ahead:
            days = [today + (self.after or relativedelta(months=1, day=1))]
        else:
            week = (today + timedelta(ahead) for ahead in range(8))
            days = [day for day in week if day.weekday() in (self.weekdays or range(7))]
        if self.weekdays and not self.every and days[0].weekday() not in self.weekdays:
            raise InputError(f"That is ambiguous, because {days[0].day} {days[0]:%B} is a {days[0]:%A}.")
        return days[:1] if self.day is not None and not self.every else days

    def _dates(self, today: date) -> Iterator[date]:
        assert self.day is not None
        start = date(self.year or today.year, self.month or today.month, 1)
        step = relativedelta(years=1) if self.month else relativedelta(months=1)
        for steps in [self.months_ahead or 0] if self.year or self.months_ahead else range(9):
            day = start + step * steps + relativedelta(day=31 if self.day < 0 else self.day)
            if self.day in (-1, day.day):
                yield day

    def _times(self, *, is_today: bool) -> list[timedelta]:
        """How long after the day's start it could be, soonest first."""
        if self.clock is None:
            return [timedelta(hours=HOURS_OF_PARTS[self.part or "morning"])]
        hour, minute = self.clock
        if self.part == "night" and (hour <= 4 or (hour == 12 and not self.is_24_hour)):
            hours = [hour % 12 + 24]
        elif self.is_24_hour:
            hours = [hour]
        elif self.part and self.part != "lunch":
            hours = [hour % 12 + 12 * (self.part != "morning")]
        elif hour < FIRST_WAKING_HOUR or hour == 12:
            hours = [hour % 12 + 12]
        else:
            hours = [hour, hour + 12] if is_today and not (self.every or self.weekdays) else [hour]
        return [timedelta(hours=each, minutes=minute) for each in hours]

    def _repeat(self, first: datetime) -> float | str | None:
        if (every := self.every) is None:
            return None
        if _seconds(every) or not every:
            if self.weekdays or every.months or every.years:
                raise InputError(NO_SUCH_REPEAT)
            if (seconds := _seconds(every) + 86400 * every.days) < SHORTEST_REPEAT:
                raise InputError("A reminder can repeat once a minute at most.")
            return seconds
        is_shifted = self.zone or (self.clock and self.clock[0] == 24)
        # "Daily from Monday" names a day, but is not weekly.
        is_weekly = every == _DAY * 7 or (every == _DAY and len(self.weekdays) > 1)
        if self.weekdays and is_weekly and not is_shifted:
            names = {(0, 1, 2, 3, 4): "weekday", (5, 6): "weekend"}.get(self.weekdays)
            return f"{names or ' and '.join(WEEKDAYS[day] for day in self.weekdays)} at {first:%H:%M}"
        months = 12 * every.years + every.months
        if len(self.weekdays) > 1 or (months and (self.weekdays or every.days or self.day == -1)):
            raise InputError(NO_SUCH_REPEAT)
        sizes = ((months / 12, "year"), (months, "month"), (every.days / 7, "week"), (every.days, "day"))
        count, unit = next((int(count), unit) for count, unit in sizes if count and count % 1 == 0)
        return f"{unit if count == 1 else f'{count} {unit}s'} at {first:%H:%M}"


_DAY = relativedelta(days=1)


def _seconds(length: relativedelta | None) -> float:
    """The part of it that is under a day."""
    return 3600 * length.hours + 60 * length.minutes + length.seconds if length else 0


def day_in_words(moment: datetime, now: datetime) -> str:
    return f"{moment:%A} {moment.day} {moment:%B}{f' {moment.year}' if moment.year != now.year else ''}"


def in_words(due: datetime, every: float | str | None, now: datetime) -> str:
    due = due if due.tzinfo else due.astimezone()
    near = {0: "today", 1: "tomorrow"}.get((due.date() - now.date()).days)
    moment = f"{near or f'on {day_in_words(due, now)}'} at {due:%H:%M %Z}"
    if isinstance(every, str):
        days = " ".join(word.title() if word in WEEKDAYS else word for word in every.split())
        return f"every {days}, next {moment}"
    if every:
        return f"every {_length_in_words(every).removeprefix('1 ')}, next {moment}"
    wait = due.timestamp() - now.timestamp()
    return f"in {_length_in_words(wait)}, at {due:%H:%M %Z}" if wait <= 3600 else moment


def _length_in_words(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 1), 60)
    counts = {"hour": minutes // 60, "minute": minutes % 60, "second": seconds}
    return " ".join(f"{count} {unit}{'s' * (count != 1)}" for unit, count in counts.items() if count)
