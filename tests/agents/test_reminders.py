"""The built-in reminders, on requests as people type them. The labels are model-labelled."""

from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from chimein.agents import Job, reminders
from chimein.agents.times import Clock
from chimein.errors import DeclinedError, DelegateError

pytestmark = pytest.mark.anyio

LISBON = ZoneInfo("Europe/Lisbon")
WEDNESDAY = datetime(2027, 3, 10, 14, 20, tzinfo=LISBON)
PHRASES = Path(__file__).with_name("reminder_requests.txt").read_text().splitlines()


class Desk:
    """Stands in for a room's schedules, and asks the delegate."""

    def __init__(self, now=WEDNESDAY):
        self.now, self.made, self.cancelled, self.lines = now, [], [], []

    @property
    def waiting(self):
        return sorted(
            (each for each in self.made if each.id not in self.cancelled), key=lambda each: each.due
        )

    def add(self, text, *, at, every, exact):
        due, every = Clock(self.now.timestamp(), "Europe/Lisbon").plan(None, at, every)
        fields = {"text": text, "due": due, "every": every, "exact": exact, **self._owner}
        self.made.append(SimpleNamespace(id=f"schedule-{len(self.made)}", **fields))
        return self.made[-1]

    def cancel(self, id):
        self.cancelled.append(id)

    async def ask(self, text, asker="tom", user=None):
        self._owner = {"asker": asker, "user": user}
        self.lines.append((asker, text))
        job = Job("job-1", "den", asker, self.lines, None, print, user=user, now=self.now, schedules=self)
        return await reminders.function(text, job=job)


def timing(schedule):
    due = f"{datetime.fromtimestamp(schedule.due, LISBON):%Y-%m-%d %H:%M:%S}"
    every = f" every {schedule.every}".removesuffix(".0") if schedule.every else ""
    return due.removeprefix("2027-").removesuffix(":00") + every


async def outcome(text):
    desk, names = Desk(), ["dentist", "standup", "build"]
    for earlier in (
        "friday at 11 to call the dentist",
        "every weekday at 9 about standup",
        "at 3 to check the build",
    ):
        await desk.ask(f"remind me {earlier}")
    try:
        answer = await desk.ask(text)
    except DelegateError as error:
        assert (len(desk.made), desk.cancelled) == (3, [])
        return "declined" if isinstance(error, DeclinedError) else f"refused: {error}"
    gone = " ".join(names[int(id[-1])] for id in desk.cancelled)
    if new := desk.made[3:]:
        assert f"{datetime.fromtimestamp(new[0].due, LISBON):%H:%M}" in answer
        subject = new[0].text.partition(": ")[2]
        return f"moves {gone} {timing(new[0])}" if gone else f"{timing(new[0])} | {subject}".strip()
    return f"cancels {gone}" if gone else "lists" if all(name in answer for name in names) else answer


@pytest.mark.parametrize("line", [line for line in PHRASES if not line.startswith("#")])
async def test_a_request(line):
    text, _, wanted = line.partition(" | ")
    found = await outcome(text)
    if wanted.startswith("refused:"):
        assert found.startswith("refused: ")
        assert wanted.removeprefix("refused:").strip() in found
    else:
        assert found == wanted


async def test_two_people_with_one_name_have_their_own_reminders():
    desk = Desk()
    await desk.ask("remind me at 5 about the rent", "Sam", "U1")
    assert await desk.ask("list my reminders", "Sam", "U2") == "You have no reminders."
    for user in ("U2", None):
        with pytest.raises(DelegateError, match="no reminders"):
            await desk.ask("cancel the rent one", "Sam", user)
    assert await desk.ask("cancel the rent one", "Samuel", "U1") == "I cancelled your reminder: the rent."


async def test_it_says_back_whom_it_will_remind_and_when():
    desk = Desk()
    answer = await desk.ask("remind lee on friday at 9 to merge")
    assert answer == "I'll remind lee on Friday 12 March at 09:00 WET: merge."
    assert desk.made[0].text == "lee, a reminder from tom: merge"


async def test_it_asks_when_and_takes_the_reply():
    desk = Desk()
    with pytest.raises(DelegateError, match="When") as asked:
        await desk.ask("Ada, remind me later to call the bank")
    desk.lines.append(("Ada", str(asked.value)))
    assert await desk.ask("tomorrow at 10 please") == "I'll remind you tomorrow at 10:00 WET: call the bank."


async def test_snoozing_repeats_the_reminder_that_was_last_given():
    desk = Desk()
    desk.lines += [("Ada", "tom, here is your reminder: tea"), ("Ada", "lee, here is your reminder: rent")]
    assert await desk.ask("snooze for 5 minutes") == "I'll remind you in 5 minutes, at 14:25 WET: tea."


@pytest.mark.parametrize(
    ("words", "due"),
    [("in 3 hours", "03-28 03:30"), ("in 1 day", "03-28 23:30"), ("in 24 hours", "03-29 00:30")],
)
async def test_hours_pass_and_days_follow_the_clock_when_it_changes(words, due):
    desk = Desk(datetime(2027, 3, 27, 23, 30, tzinfo=LISBON))
    await desk.ask(f"remind me {words}")
    assert timing(desk.made[0]) == due


async def test_an_overlong_request_is_refused():
    with pytest.raises(DelegateError, match="up to 1,000 characters"):
        await Desk().ask("remind me in 5 minutes to " + "go " * 400)
