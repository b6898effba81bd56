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
