"""Promise 11, and its kin: no message or outage breaks a room, and nothing is forgotten."""

import json
import logging
import re
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import Plain, kinds, play, said

from chimein import Agent, Delegate, Output, Runtime
from chimein.actions import DELEGATION, RESPONSE, SILENCE
from chimein.core import cues, inputs
from chimein.core.commands import LogFault, Summarise, Think
from chimein.core.core import Core
from chimein.core.events import Event, Message
from chimein.core.settings import Settings
from chimein.errors import RoomBusyError

pytestmark = pytest.mark.anyio

LISTS = "".join(
    path.read_text(encoding="utf-8") for path in Path(cues.__file__).parent.parent.rglob("*.toml")
)
WORDS = [
    *sorted({word.replace("_", " ") for word in re.findall(r"[^\W_][\w']*", LISTS)}),
    SILENCE,
    RESPONSE,
    DELEGATION,
]
MARKS = [",", ":", "?", ".", "@", "\n", '"', "[", "<", "Ada"]


class Clocked:
    """A core on a clock of the test's own. The model takes `seconds` for a reply, unless it is `down`."""

    def __init__(self, seconds=0.0, agent=None, **settings):
        self.core = Core("room", [agent or Agent("Ada")], Settings(**settings))
        self.now, self.seconds, self.down, self.retry_after = 1000.0, seconds, False, None
        self.summaries_fail = False
        self.events, self.thinks, self.summarised, self._due = [], [], [], []

    def say(self, speaker, text):
        seq = self.core.next_seq
        self.core.hear(Message("room", self.now, seq, id=str(seq), speaker=speaker, text=text))
        self.wait(0)

    def wait(self, seconds):
        end = self.now + seconds
        while True:
            for due in [due for due in self._due if due[0] <= self.now]:
                self._due.remove(due)
                for sent in due[1:]:
                    self.core.handle(sent, self.now)
            for output in self.core.advance(self.now):
                self._take(output)
            times = [at for at in (self.core.deadline, *(due[0] for due in self._due)) if at is not None]
            if min(times, default=end + 1) > end:
                self.now = end
                return
            self.now = max(self.now, min(times))

    def all(self, kind):
        return [event for event in self.events if event.type == kind]

    def _take(self, output):
        assert not isinstance(output, LogFault), output
        if isinstance(output, Event):
            self.events.append(output)
        elif isinstance(output, Think):
            self.thinks.append((self.now, output))
            reply = (
                self.now + self.seconds,
                inputs.Generated(output.turn, "Fine."),
                inputs.Finished(output.turn),
            )
            failure = self.now, inputs.Unavailable(output.turn, "It is down.", self.retry_after)
            self._due.append(failure if self.down else reply)
        elif isinstance(output, Summarise):
            self.summarised += [] if self.summaries_fail else output.conversation
            self._due.append(
                (self.now, inputs.Summarised(output.upto, None if self.summaries_fail else ("A note.",)))
            )


# Odd messages


@given(
    st.sampled_from(["Ada", *WORDS]),
    st.lists(st.sampled_from(WORDS), min_size=3, max_size=3),
    st.lists(
        st.lists(st.sampled_from(MARKS) | st.sampled_from(WORDS) | st.integers(0, 2), min_size=1), max_size=6
    ),
    st.booleans(),
)
def test_no_name_or_text_from_our_own_lists_costs_a_turn(agent, people, lines, markers):
    room = Clocked(
        agent=Agent(agent, delegates=[Delegate(str.upper, description="Shouts.")]), markers=markers
    )
    for index, line in enumerate(lines):
        room.say(
            people[index % 3], " ".join(people[word] if isinstance(word, int) else word for word in line)
        )
    assert room.core.idle


def test_every_listed_word_works_as_a_name():
    for name in WORDS:
        seen = cues.Cues("Ada")
        seen.hear(name, "morning all", 0)
        assert 0 <= seen.hear("sam", f"{name}, lunch is ready.", 1).p <= 1


async def test_a_person_named_ty_is_a_person(open_room):
    async with open_room([], group=True) as room:
        assert kinds(await play(room, "Ty: morning all", "sam: Ty, lunch is ready.")) == ["silence"]


@pytest.mark.parametrize(
    "unit", ["_", " ", "<", "[", "ada ", "a.", "\n", "always ", '"', ", ada", "é", "*", "1"]
)
def test_a_megabyte_of_one_pattern_is_read_in_linear_time(unit):
    """Quadratic work on this would take hours."""
    room = Clocked(agent=Agent("Dr. Ada", aliases=["Ada"]))
    room.say("sam", "Ada, what is this? <" + unit * (900_000 // len(unit)) + "!")
    assert len(room.all("response")) == 1


async def test_a_fault_in_the_cues_costs_one_turn_and_the_room_opens_again(open_room, tmp_path, monkeypatch):
    read = cues.tracker.read
    monkeypatch.setattr(
        cues.tracker, "read", lambda text, names: read(text, names) if text != "boom" else next(iter(()))
    )
    for _ in range(2):
        async with open_room(Plain(), store=tmp_path / "rooms.db") as room:
            (error,) = await play(room, "sam: boom")
            assert error.text == "The message could not be read. It raised StopIteration."
            assert said(await play(room, "sam: Ada, hello")) == ["Fine."]


async def test_opening_a_room_to_read_it_runs_no_cues(open_room, tmp_path, monkeypatch):
    async with open_room(Plain(), store=tmp_path / "rooms.db") as room:
        await play(room, "sam: Ada, hello", "lee: Sam, hi")
    calls = []
    monkeypatch.setattr(cues.tracker, "read", lambda *arguments: calls.append(arguments))
    async with open_room(Plain(), store=tmp_path / "rooms.db") as room:
        assert (len(await room.log()), calls) == (4, [])


async def test_a_delegates_exception_reaches_neither_events_nor_the_log(open_room, caplog):
    def weather(question):
        """Current weather and forecasts."""
        raise ConnectionError(f"GET /forecast?apikey=hunter2&q={question}")

    with caplog.at_level(logging.DEBUG, "chimein"):
        async with open_room(Plain(), Agent("Ada", delegates=[weather])) as room:
            events = await play(room, "sam: what is the weather forecast for Leeds")
    assert said(events)[-1] == "weather stopped with an error."
    assert "hunter2" not in json.dumps([event.to_dict() for event in events]) + caplog.text
    assert "Leeds" not in caplog.text
    assert "ConnectionError" in caplog.text


async def test_photos_behind_a_hung_turn_are_bounded_in_bytes(open_room):
    photo = "data:image/png;base64," + "A" * 2_000_000
    async with open_room([Output("</response> Hm.", takes=999)] * 9, max_restarts=0) as room:
        with pytest.raises(RoomBusyError, match="large messages"):  # noqa: PT012
            for _ in range(200):
                await room.say("sam", "Ada, look", frames=[photo])
        assert room.backlog < 20
        await room.say("sam", "Words still get through.")


async def test_a_huge_result_is_not_scanned_for_each_token(open_room):
    seen = []
    agent = Agent(
        "Ada",
        delegates=[Delegate(lambda question: "7 " * 495_000, name="big", description="Data.")],
        check_telling=lambda telling, result, question: seen.append(len(result)) or True,
    )
    script = ["</response> </delegation> All of it", Output("</response> " + "Many sevens. " * 20, chunk=4)]
    async with open_room(script, agent) as room:
        await play(room, "sam: Ada, all of it")
    assert len(seen) == 1
    assert seen[0] < 5000


# Outages and floods


def test_questions_wait_out_an_outage_and_each_asker_is_told_once():
    room = Clocked(seconds=5)
    room.down = True
    for number in range(12):
        room.say(["sam", "lee", "kim"][number % 3], f"Ada, what is item {number}?")
        room.wait(5)
    room.down = False
    room.wait(100)
    assert [each.asker for each in room.all("delayed")] == ["sam", "lee", "kim"]
    assert (
        len({id for each in room.all("response") for id in each.answers}) == len(room.all("response")) == 12
    )
    assert not room.all("error")


def test_a_question_that_outlasts_stale_after_gets_an_error():
    room = Clocked(stale_after=60)
    room.down = True
    room.say("sam", "Ada, hello?")
    room.wait(75)
    assert [(each.asker, "unavailable for too long" in each.text) for each in room.all("error")] == [
        ("sam", True)
    ]
    room.down = False
    room.say("sam", "Ada, hello again?")
    room.wait(10)
    assert len(room.all("response")) == 1


def test_retry_after_is_honoured():
    room = Clocked()
    room.down, room.retry_after = True, 30
    room.say("sam", "Ada, hello?")
    room.wait(70)
    assert [at for at, _ in room.thinks] == [1000, 1030, 1060]


async def test_a_live_room_answers_once_the_model_is_back(monkeypatch):
    monkeypatch.setattr("chimein.core.waiting.FIRST_RETRY", 0.01)
    engine = Plain("Lisbon.")
    engine.down = True
    async with Runtime(engine) as runtime:
        room, events = await runtime.room("kitchen", [Agent("Ada")]), []
        async for event in await room.say("sam", "Ada, what is the capital of Portugal?"):
            events += [event] * bool(event.seq)
            engine.down = engine.down and event.type != "delayed"
    assert kinds(events) == ["message", "delayed", "response"]


def test_in_a_flood_no_reply_is_minutes_late_and_the_rest_expire_with_a_cause():
    room, asked_at = Clocked(seconds=5), {}
    for number in range(200):
        asked_at[str(room.core.next_seq)] = room.now
        room.say(f"person{number % 5}", f"Ada, what is item {number}?")
        room.wait(0.1)
    room.wait(200)
    assert room.core.idle
    assert max(each.at - asked_at[id] for each in room.all("response") for id in each.answers) < 120
    assert {each.asker for each in room.all("error")} == {f"person{number}" for number in range(5)}


def test_a_few_questions_behind_a_slow_model_are_all_answered():
    room = Clocked(seconds=100)
    for name in ("sam", "lee", "kim", "tom"):
        room.say(name, "Ada, what is new?")
    room.wait(500)
    assert len(room.all("response")) == 4


def test_a_waiting_question_is_judged_once_however_long_the_queue():
    judged = []
    room = Clocked(
        seconds=1, max_wait=10**6, history_tokens=10**6, decide=lambda seen: not judged.append(seen)
    )
    for number in range(150):
        room.say(f"person{number % 5}", f"Ada, item {number}?")
    room.wait(999)
    assert len(judged) == len(room.all("response")) == 150


# Memory


def test_a_failed_summary_is_retried_and_no_line_leaves_unaccounted_for():
    room, lines = (
        Clocked(history_tokens=200, group=True),
        [f"Lee, see page {number}" for number in range(200)],
    )
    room.summaries_fail = True
    for line in lines:
        room.say("sam", line)
    assert room.all("trimmed")
    assert not room.all("summary")
    room.summaries_fail = False
    room.wait(200)
    room.say("sam", "Ada, hello")
    prompt = "\n".join(message["content"] for message in room.thinks[-1][1].request.messages)
    assert all(("sam", line) in room.summarised or f"{line}\n" in prompt for line in lines)


async def test_the_whole_of_a_long_paste_is_summarised(open_room):
    async with open_room(Plain(), group=True) as room:
        await play(room, "sam: Lee, " + "some words " * 2400 + "the code is 4471", *["lee: Sam, thanks"] * 6)
        await anyio.wait_all_tasks_blocked()
        assert await room.log("summary")
    assert "the code is 4471" in "".join(room.engine.summaries)


async def test_the_end_of_a_paste_that_fits_is_still_there(open_room):
    async with open_room(Plain(), group=True) as room:
        await play(
            room, "sam: Lee, " + "some words " * 1100 + "the code is 4471", "lee: Ada, what is the code?"
        )
    assert "some words " * 1100 + "the code is 4471" in room.engine.prompt


async def test_a_lasting_request_is_not_pushed_out_by_questions(open_room):
    async with open_room(Plain(), history_tokens=100) as room:
        await play(room, "sam: from now on answer in French")
        await play(room, *[f"sam: why is planet {number} always cold" for number in range(9)])
        await play(room, *[f"sam: let me know what {number} doubled is" for number in range(9)])
        await play(room, *[f"sam: i always take bus {number}" for number in range(30)])
    assert "[Notes on the earlier conversation] sam: from now on answer in French" in room.engine.prompt


async def test_an_old_line_is_looked_up_without_disturbing_the_prompt(open_room):
    async with open_room(Plain(), history_tokens=300, group=True) as room:
        await play(
            room, "kim: Lee, the locker code is 4471", *[f"lee: Kim, see page {n}" for n in range(150)]
        )
        await play(room, "sam: Ada, hello")
        await play(room, "sam: Ada, what is the locker code?")
    before, after = (turn.messages for turn in room.engine.turns)
    assert "4471" not in str(before)
    assert "kim wrote] Lee, the locker code is 4471" in after[-1]["content"]
    assert after[0] == before[0]
    assert after[1]["content"].startswith(before[1]["content"])
