"""When schedules are due, on the calendar of a room's time zone."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from chimein.agents.times import Clock
from chimein.errors import InputError

ZONE = "America/New_York"


def clock(local):
    return Clock(datetime.fromisoformat(local).replace(tzinfo=ZoneInfo(ZONE)).timestamp(), ZONE)


def firings(now, count, after=None, at=None, every=None):
    first, rule = clock(now).plan(after, at, every)
    times = [first]
    while len(times) < count:
        times.append(Clock(times[-1], ZONE).next_after(first, rule, times[-1]))
    return [f"{clock(now).local(each):%a %m-%d %H:%M %Z}" for each in times]


@pytest.mark.parametrize(
    ("now", "when", "expected"),
    [
        ("2027-03-11 09:30", {"every": "weekday at 9"}, ["Fri 03-12 09:00 EST", "Mon 03-15 09:00 EDT"]),
        (
            "2027-11-05 08:00",
            {"every": "Every weekday at 9am"},
            ["Fri 11-05 09:00 EDT", "Mon 11-08 09:00 EST"],
        ),
        ("2027-03-13 12:00", {"every": "day at 2:30"}, ["Sun 03-14 03:30 EDT", "Mon 03-15 02:30 EDT"]),
        ("2027-11-06 12:00", {"every": "day at 1:30"}, ["Sun 11-07 01:30 EDT", "Mon 11-08 01:30 EST"]),
        ("2027-03-13 12:00", {"every": "day"}, ["Sun 03-14 12:00 EDT", "Mon 03-15 12:00 EDT"]),
        ("2027-03-13 12:00", {"every": 86400}, ["Sun 03-14 13:00 EDT", "Mon 03-15 13:00 EDT"]),
        (
            "2027-01-04 18:00",
            {"every": "mon, thursdays at 5:30 pm"},
            ["Thu 01-07 17:30 EST", "Mon 01-11 17:30 EST"],
        ),
        ("2027-01-04 18:00", {"every": "2 weeks at 12am"}, ["Tue 01-05 00:00 EST", "Tue 01-19 00:00 EST"]),
        (
            "2027-01-04 18:00",
            {"every": "weekend", "at": "2027-01-06T10:00"},
            ["Sat 01-09 10:00 EST", "Sun 01-10 10:00 EST"],
        ),
        (
            "2027-01-04 18:00",
            {"every": "month", "at": "2027-01-31T09:00"},
            ["Sun 01-31 09:00 EST", "Sun 02-28 09:00 EST", "Wed 03-31 09:00 EDT"],
        ),
        (
            "2027-01-04 18:00",
            {"every": "90 minutes", "after": timedelta(minutes=5)},
            ["Mon 01-04 18:05 EST", "Mon 01-04 19:35 EST"],
        ),
        ("2027-01-04 18:00", {"at": datetime(2027, 1, 5, 14, tzinfo=UTC)}, ["Tue 01-05 09:00 EST"]),
        ("2027-01-04 18:00", {"at": "2027-11-07T01:30-05:00"}, ["Sun 11-07 01:30 EST"]),
    ],
)
def test_a_rule_follows_the_rooms_clocks(now, when, expected):
    assert firings(now, len(expected), **when) == expected


def test_repeats_that_were_missed_are_left_out():
    first, rule = clock("2027-01-04 08:00").plan(None, None, "day at 9")
    late = clock("2027-02-10 10:00")
    assert late.next_after(first, rule, first) == clock("2027-02-11 09:00").now
    assert late.next_after(first, 3600.0, first) == clock("2027-02-10 11:00").now


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({}, "needs `after`, `at` or `every`"),
        ({"after": 1, "at": "2030-01-01T09:00"}, "not both"),
        ({"at": "2026-12-31T09:00"}, "in the past"),
        ({"at": "2027-11-07T01:30"}, "ambiguous"),
        ({"at": "2027-03-14T02:30"}, "ambiguous"),
        ({"at": "9999-01-01T00:00"}, "100 years"),
        *[({"at": at}, "at must be a time") for at in ("Friday", float("nan"), 10**400, [])],
        *[({"after": after}, "after must be") for after in (-1, "5", True, float("nan"), float("inf"))],
        *[
            ({"every": every}, "every must be")
            for every in (0, "", "day at 25", "day at 13pm", "blue moon", "2 mondays")
        ],
        ({"every": "weekday"}, "needs a time of day"),
    ],
)
def test_a_bad_time_is_refused_with_its_cause(when, cause):
    with pytest.raises(InputError, match=cause):
        firings("2027-01-04 18:00", 1, **when)
