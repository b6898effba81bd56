"""When a schedule is due. Nothing here reads a clock: the time is an argument."""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from chimein.errors import InputError

Duration = float | timedelta
Moment = datetime | str | float

SHORTEST_REPEAT = 0.1
LONGEST_WAIT = 100 * 366 * 86400

_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_STEPS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS = {"weekday": {0, 1, 2, 3, 4}, "weekend": {5, 6}} | {
    spelling: {number} for number, name in enumerate(_NAMES) for spelling in (name, name[:3])
}
_RULE = re.compile(
    r"(?:every )?(?:(?P<count>[1-9]\d{0,3}) )?(?P<days>[a-z, ]+?)"
    r"(?: at (?P<hour>(?:[01]?\d|2[0-3])(?!.*m)|0?[1-9]|1[0-2])"
    r"(?::(?P<minute>[0-5]\d))? ?(?P<half>[ap]m)?)?",
    re.ASCII,
)


def zone_named(name: str | None) -> ZoneInfo | None:
    """None is the machine's zone."""
    return None if name is None else ZoneInfo(name)


@dataclass(frozen=True, slots=True)
class Clock:
    """A room's time. `now` is Unix time, as is every time that goes in or comes out."""

    now: float = 0.0
    timezone: str | None = None

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, zone_named(self.timezone))

    def plan(
        self, after: Duration | None, at: Moment | None, every: Duration | str | None
    ) -> tuple[float, float | str | None]:
        """When a schedule is first due, and how it repeats, in the form that is stored."""
        if after is not None and at is not None:
            raise InputError("Give a schedule `after` or `at`, not both.")
        start = self._moment(at) if at is not None else None
        start = self.now + _seconds("after", after, 0) if after is not None else start
        if every is None:
            if start is None:
                raise InputError("A schedule needs `after`, `at` or `every`.")
            return start, None
        rule = _read_rule(every) if isinstance(every, str) else _seconds("every", every, SHORTEST_REPEAT)
        if not isinstance(rule, _Rule):
            return self.now + rule if start is None else start, rule
        if rule.weekdays and rule.clock is None and start is None:
            raise InputError(f'every={every!r} needs a time of day, as in "{rule.days} at 9:00".')
        begins = self.now if start is None else start
        first = self.local(begins)
        text = f"{rule.days} at {rule.clock or first.time():%H:%M}"
        if rule.clock:  # The first time that the clock shows that hour is where "2 weeks" counts from.
            return replace(rule, step=_STEPS["day"]).next(first, begins - 1e-3), text
        is_first = start is not None and rule.includes(first)
        return begins if is_first else rule.next(first, begins), text

    def next_after(self, first: float, every: float | str, last: float) -> float:
        """The repeat that follows `last`. Those that were missed while the room was down are left out."""
        after, rule = max(self.now, last), _read_rule(every) if isinstance(every, str) else every
        if isinstance(rule, _Rule):
            return rule.next(self.local(first), after)
        due = last + rule * ((after - last) // rule + 1)
        return due if due > after else due + rule  # Rounding can leave it just short.

    def _moment(self, at: Moment) -> float:
        try:
            when = datetime.fromisoformat(at) if isinstance(at, str) else at
            when = when if isinstance(when, datetime) else self.local(when)
            is_local = when.tzinfo is None and not isinstance(at, int | float)
            when = when.replace(tzinfo=zone_named(self.timezone)) if is_local else when
            moment, other = when.timestamp(), when.replace(fold=1 - when.fold).timestamp()
        except ValueError, TypeError, OverflowError, OSError:
            raise InputError(f'at must be a time such as "2031-05-30T09:00", not {at!r:.60}.') from None
        if is_local and moment != other:
            raise InputError(
                f"{when:%Y-%m-%d %H:%M} is ambiguous, because the clocks change then. Give its UTC offset."
            )
        if not self.now <= moment <= self.now + LONGEST_WAIT:
            problem = "is in the past" if moment < self.now else "is more than 100 years away"
            raise InputError(f"{when:%Y-%m-%d %H:%M:%S} {problem}.")
        return moment


@dataclass(frozen=True, slots=True)
class _Rule:
    days: str
    weekdays: frozenset[int]
    """Empty unless it names days of the week."""
    step: relativedelta
    clock: time | None

    def includes(self, day: date) -> bool:
        return not self.weekdays or day.weekday() in self.weekdays

    def next(self, first: datetime, after: float) -> float:
        """An hour that the clocks skip comes an hour later. One that they repeat counts the first time."""
        clock = self.clock or time(first.hour, first.minute)
        days = filter(self.includes, (first.date() + self.step * steps for steps in count()))
        times = (datetime.combine(day, clock, first.tzinfo).timestamp() for day in days)
        return next(each for each in times if each > after)


def _read_rule(text: str) -> _Rule | float:
    """A rule that follows the calendar, or plain seconds for a unit shorter than a day."""
    found = _RULE.fullmatch(" ".join(text[:200].lower().split()))
    if found:
        clock = _time_of_day(found)
        words = [word.removesuffix("s") for word in re.findall("[a-z]+", found["days"]) if word != "and"]
        unit, times = " ".join(words), int(found["count"] or 1)
        if unit in _SECONDS and clock is None:
            return float(times * _SECONDS[unit])
        if unit in _STEPS and (unit != "year" or times <= 100):
            return _Rule(unit if times == 1 else f"{times} {unit}s", frozenset(), _STEPS[unit] * times, clock)
        if words and times == 1 and all(word in _DAYS for word in words):
            weekdays = frozenset[int]().union(*[_DAYS[word] for word in words])
            return _Rule(" and ".join(dict.fromkeys(words)), weekdays, _STEPS["day"], clock)
    raise InputError(
        'every must be seconds, or a rule such as "weekday at 9", "monday and friday at 17:30" or '
        f'"2 weeks", not {text!r:.60}.'
    )


def _time_of_day(found: re.Match[str]) -> time | None:
    if not found["hour"]:
        return None
    hour, half = int(found["hour"]), found["half"]
    return time(hour % 12 + 12 * (half == "pm") if half else hour, int(found["minute"] or 0))


def _seconds(name: str, value: object, least: float) -> float:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float)
        or not least <= seconds <= LONGEST_WAIT
    ):
        raise InputError(f"{name} must be from {least:g} seconds to 100 years, not {value!r:.60}.")
    return float(seconds)
