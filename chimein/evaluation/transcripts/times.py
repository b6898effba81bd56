"""Turns dates and times into seconds. The order of day and month is settled for a whole file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from dateutil import parser

from chimein.errors import InputError
from chimein.evaluation.transcripts.records import Record, Row

DateOrder = Literal["day-first", "month-first", "year-first"]

_HOUR, _DAY, _YEAR = 3600, 86400, 366 * 86400
_LONG_PAUSE = 6 * _HOUR
"""The cues treat all longer pauses alike, so it does not matter whether one lasted a day or a month."""
_TELLING_MIDNIGHTS = 3
"""Talk that runs on through this many midnights is on following days, not by chance a month apart."""
# Where each order has its year, month and day.
_POSITIONS: dict[DateOrder, tuple[int, int, int]] = {
    "day-first": (2, 1, 0),
    "month-first": (2, 0, 1),
    "year-first": (0, 1, 2),
}
_IN_NUMBERS = re.compile(r"(?<![\d:])(\d{4}|\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])\.?")
_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d?:\d\d")
_MAX_LENGTH = 80
_SPREADSHEET_1970 = 25569  # The number that spreadsheets give to 1 January 1970.


class _Stamp(NamedTuple):
    row: Row
    seconds: float
    """Since 1970, or since midnight if the date is missing or is still in `numbers`."""
    numbers: tuple[int, ...] = ()
    kind: Literal["date", "clock", "seconds"] = "date"


def settle_times(records: Sequence[Record], order: DateOrder | None) -> None:
    """Replace each `at` that is text with seconds. Times with no zone are taken as UTC."""
    stamps = [[_stamp(row) for row in each.rows if isinstance(row.fields.get("at"), str)] for each in records]
    for conversation in stamps:
        counted = [stamp for stamp in conversation if stamp.kind == "seconds" and stamp.seconds < _YEAR]
        if counted and any(stamp.kind == "date" for stamp in conversation):
            raise _unreadable(counted[0].row, "other messages have dates, so give this one a date too")
    order = order or _order(stamps)
    for conversation in stamps:
        for stamp, seconds in zip(conversation, _seconds(conversation, order), strict=True):
            stamp.row.fields["at"] = seconds


def _stamp(row: Row) -> _Stamp:
    text = row.fields["at"].strip()
    with suppress(ValueError):
        return _Stamp(row, float(re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", text)), kind="seconds")
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return _Stamp(row, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    with suppress(ValueError, OverflowError):
        if len(text) <= _MAX_LENGTH and (stamp := _written_stamp(row, text)):
            return stamp
    raise _unreadable(row, "give seconds such as 12.5, or a time such as 2026-03-14 09:30")


def _written_stamp(row: Row, text: str) -> _Stamp | None:
    """dateutil would swap the day and month of any one date that needs it, so we keep numeric dates back."""
    if not (date := _IN_NUMBERS.search(text)):
        if _MONTH_NAME.search(text) and re.search(r"\d", text):
            return _Stamp(row, _parse(text))
        return _Stamp(row, _parse(text), kind="clock") if _CLOCK.match(text) else None
    time = f"{text[: date.start()]} {text[date.end() :]}".strip(" ,T")
    if time and not _CLOCK.search(time) and not time.isalpha():
        return None
    seconds = _parse(f"1970-01-01 {time}") if _CLOCK.search(time) else 0.0
    first, second, third = map(int, date.group(1, 3, 4))
    if len(date[1]) == 4:
        return _Stamp(row, datetime(first, second, third, tzinfo=UTC).timestamp() + seconds)
    return _Stamp(row, seconds, (first, second, third))


def _parse(text: str) -> float:
    """A zone that is only named, such as EST, counts as UTC: only the pauses between messages matter."""
    moment = parser.parse(text, default=datetime(1970, 1, 1), tzinfos=lambda _, offset: offset or 0)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _seconds(stamps: Sequence[_Stamp], order: DateOrder) -> list[float]:
    times: list[float] = []
    in_days = _is_in_days([stamp.seconds for stamp in stamps if stamp.kind == "seconds"])
    for stamp in stamps:
        at = stamp.seconds
        if stamp.numbers:
            year, month, day = (stamp.numbers[position] for position in _POSITIONS[order])
            try:
                at += datetime(year + 2000 if year < 100 else year, month, day, tzinfo=UTC).timestamp()
            except ValueError:
                raise _unreadable(stamp.row, f"there is no such date, reading the file {order}") from None
        elif in_days:
            at = round((at - _SPREADSHEET_1970) * _DAY, 2)
        elif stamp.kind == "clock" and times:
            at += times[-1] // _DAY * _DAY
            if at < times[-1] - 2 * _HOUR:  # Midnight has passed. Less is a change of the clocks.
                at += _DAY
        times.append(at)
    return times


def _is_in_days(counts: Sequence[float]) -> bool:
    """Whether these are a spreadsheet's day numbers of this century. As seconds, they would be too close."""
    pauses = [abs(b - a) for a, b in pairwise(counts) if a != b]
    return bool(pauses) and median(pauses) < 0.1 and all(36526 <= count < 73051 for count in counts)


def _order(stamps: Sequence[Sequence[_Stamp]]) -> DateOrder:
    """The order in which every date exists and time runs forwards."""
    if not any(stamp.numbers for conversation in stamps for stamp in conversation):
        return "day-first"
    pauses: dict[DateOrder, list[float]] = {}
    faults = []
    for order in _POSITIONS:
        try:
            pauses[order] = [b - a for each in stamps for a, b in pairwise(_seconds(each, order))]
        except InputError as fault:
            faults.append(str(fault))
    # Nearly every 14/03/26 could be in 2014, but few are. That order must fit well, and better than the rest.
    if not all(-_DAY < pause < _YEAR - _DAY for pause in pauses.get("year-first", ())):
        del pauses["year-first"]
    if not pauses:
        raise InputError(" ".join(faults[:2]))
    backwards = {order: sum(pause < -_DAY for pause in each) for order, each in pauses.items()}
    best, *others = sorted(pauses, key=lambda order: (backwards[order], sum(map(abs, pauses[order]))))
    rivals = [each for each in others if backwards[each] == backwards[best] and each != "year-first"]
    if best != "year-first" and rivals:
        later = (stamp for conversation in stamps for stamp in conversation[1:])
        disputed = [
            (stamp, abs(one) < abs(other))
            for stamp, one, other in zip(later, pauses[best], pauses[rivals[0]], strict=True)
            if abs(one - other) > 1 and min(abs(one), abs(other)) < _LONG_PAUSE
        ]
        if disputed and not (len(disputed) >= _TELLING_MIDNIGHTS and all(short for _, short in disputed)):
            raise _unreadable(
                disputed[0][0].row,
                "nothing in the file shows whether the day or the month comes first, and that changes the "
                "pause before this message. Add --dates day-first or --dates month-first",
            )
    return best


def _unreadable(row: Row, problem: str) -> InputError:
    return InputError(f"{row.place}: `at` is {row.fields['at']!r:.60}: {problem}.")
