"""What every network gets from the bridge."""

import sqlite3
import time
from itertools import count

import anyio
import pytest
from connector_tools import FRAME, PNG, never, running, slow_agent, stored, until

from chimein import Agent, Output, Runtime, ScriptedEngine
from chimein.connectors import (
    Attachment,
    Bot,
    Channel,
    Deleted,
    Edited,
    Incoming,
    attachments,
    bridge,
    connect,
    conversation,
)
from chimein.connectors.delivery import Pace, TryAgainError, persist
from chimein.errors import SecondWriterError
from chimein.runtime import room as room_module
from chimein.stores.sqlite import Journal

pytestmark = pytest.mark.anyio


class Wire:
    """A network whose messages the test writes."""

    def __init__(self):
        self.sent, self.alias = [], "helper"
        self._hear = None
        self._ids = count()

    async def listen(self, hear):
        self._hear = hear
        await anyio.sleep_forever()

    async def send(self, address, text):
        self.sent.append((address, text))

    async def say(self, speaker, text, *, to="hall", id=None, private=False, **fields):
        hear = await until(lambda: self._hear)
        channel = Channel(to, to, self.alias, private)
        hear(Incoming(channel, id or str(next(self._ids)), speaker, text, **fields))

    async def replies(self, count):
        await until(lambda: len(self.sent) >= count)
        return [text for _, text in self.sent]


class FullWire(Wire):
    """One with all that a network may add."""

    def __init__(self):
        super().__init__()
        self.typing, self.typed_for = False, []

    def has_room(self, room):
        return room == "hall"

    async def find_channel(self, room):
        return Channel(room, room, self.alias)

    async def show_typing(self, address, message):
        self.typing = True
        self.typed_for.append(message)
        try:
            await anyio.sleep_forever()
        finally:
            self.typing = False


@pytest.fixture
def wire():
    return Wire()


async def test_the_bots_name_on_the_network_calls_the_agent(wire):
    async with running(wire, ["</response> Noon."]):
        await wire.say("lee", "back in a bit")
        await wire.say("sam", "helper, what time is it?")
        assert await wire.replies(1) == ["Noon."]


async def test_a_bot_that_is_renamed_answers_to_its_new_name(wire):
    async with running(wire, ["</response> Noon."]) as runtime:
        await wire.say("lee", "sam, lunch?", mentions=("sam",))
        await stored(runtime, "hall", 1, "silence")
        await (await runtime.room("hall")).settled()
        wire.alias = "Jeeves"
        await wire.say("sam", "Jeeves, what time is it?")
        assert await wire.replies(1) == ["Noon."]
        assert "lunch?" in str(runtime.engine.requests[-1])


async def test_a_replayed_message_changes_nothing(wire):
    async with running(wire, ["</response> One.", "</response> Two."]) as runtime:
        await wire.say("sam", "Ada, first?", id="a")
        await wire.replies(1)
        await wire.say("sam", "Ada, first?", id="a")
        await wire.say("sam", "Ada, second?", id="b")
        await wire.replies(2)
        assert [message.id for message in await stored(runtime, "hall", 2)] == ["a", "b"]


async def test_someone_with_the_agents_name_is_not_the_agent(wire):
    async with running(wire, decide=never) as runtime:
        await wire.say("ada", "hi")
        await wire.say("sam", "hi", reply_to="ada", mentions=(Bot.ITSELF,))
        first, second = await stored(runtime, "hall", 2)
    assert (first.speaker, second.reply_to, second.mentions) == ("ada2", "ada2", ("Ada",))


async def test_a_note_and_its_answer_are_both_sent(wire):
    async def weather(question: str) -> str:
        """Forecasts."""
        return "Rain."

    outputs = ["</response> Checking. </delegation> Rain today?", "</response> It will rain."]
    async with running(wire, outputs, agents=[Agent("Ada", delegates=[weather])]):
        await wire.say("sam", "Ada, will it rain?")
        assert await wire.replies(2) == ["Checking.", "It will rain."]


async def test_several_agents_sign_their_lines(wire):
    async with running(wire, ["</response> Here."], agents=[Agent("Ada"), Agent("Bob")]):
        await wire.say("sam", "Bob, are you there?")
        assert await wire.replies(1) == ["[Bob] Here."]


async def test_only_a_person_who_asked_hears_of_an_error_and_never_its_details(wire):
    failure = Output(fails="No answer from http://10.1.2.3:8000/v1 for /srv/models/x")
    async with running(wire, [failure] * 4, decide=lambda _: True) as runtime:
        await wire.say("lee", "nice weather")
        await stored(runtime, "hall", 1, "error")
        await wire.say("relay", "Ada, hello?", bot=True)
        await stored(runtime, "hall", 2, "error")
        await wire.say("sam", "Ada, hello?")
        await wire.replies(1)
        await wire.say("kim", "hello?", to="kim", private=True)
        await wire.replies(2)
    assert wire.sent == [
        ("hall", "Sorry, sam, something went wrong and I couldn't answer."),
        ("kim", "Sorry, kim, something went wrong and I couldn't answer."),
    ]


async def test_a_bad_message_does_not_stop_the_next(wire):
    async with running(wire, decide=never) as runtime:
        await wire.say("x" * 500, "too long a name")
        await wire.say("sam", "  ")
        await wire.say("sam", "fine")
        assert [message.text for message in await stored(runtime, "hall", 1)] == ["fine"]


async def test_a_busy_room_loses_nothing(wire, monkeypatch, caplog):
    monkeypatch.setattr(room_module, "MAX_WAITING_MESSAGES", 2)
    async with running(wire, [Output("</response> Hm.", takes=0.2)] * 9) as runtime:
        for number in range(5):
            await wire.say("sam", f"Ada, {number}?")
        messages = await stored(runtime, "hall", 5)
    assert "room_unavailable" in caplog.text
    assert [message.text for message in messages] == [f"Ada, {number}?" for number in range(5)]


async def test_a_locked_store_loses_nothing(wire, tmp_path, caplog):
    async with running(wire, ["</response> Yes."], store=tmp_path / "rooms.db") as runtime:
        runtime.journal._db.execute("PRAGMA busy_timeout = 1")
        other = sqlite3.connect(tmp_path / "rooms.db")
        other.execute("BEGIN IMMEDIATE")
        await wire.say("sam", "Ada, is the secret plan on?")
        await until(lambda: "room_unavailable" in caplog.text)
        other.close()
        assert await wire.replies(1) == ["Yes."]
    assert "secret plan" not in caplog.text


async def test_stopping_stores_what_was_received(wire, tmp_path):
    async with running(wire, store=tmp_path / "rooms.db", decide=never):
        for number in range(20):
            await wire.say("sam", f"line {number}")
    async with Journal(tmp_path / "rooms.db") as journal:
        assert sum(fact.type == "message" for fact in await journal.read("hall")) == 20


async def test_past_its_bound_the_queue_drops_the_newest_and_says_so(wire, monkeypatch, caplog):
    monkeypatch.setattr(conversation, "MAX_UNSTORED_MESSAGES", 2)
    async with running(wire, decide=never) as runtime:
        for text in "abc":
            await wire.say("sam", text)
        assert [message.text for message in await stored(runtime, "hall", 2)] == ["a", "b"]
    assert "message_dropped" in caplog.text


async def test_an_idle_room_makes_way_and_comes_back_with_its_history(wire, monkeypatch):
    monkeypatch.setattr(bridge, "MAX_OPEN_ROOMS", 1)
    async with running(wire, ["</response> One.", "</response> Two.", "</response> Three."]) as runtime:
        await wire.say("sam", "Ada, first?")
        await wire.replies(1)
        hall = await runtime.room("hall")
        await wire.say("lee", "Ada, second?", to="den")
        await wire.replies(2)
        assert hall.closed
        await wire.say("sam", "Ada, third?")
        assert await wire.replies(3) == ["One.", "Two.", "Three."]
        assert "first?" in str(runtime.engine.requests[-1])


async def test_a_second_bot_on_the_same_rooms_is_an_error(wire, tmp_path):
    async def interfere():
        await wire.say("sam", "one")
        await stored(runtime, "hall", 1, "silence")
        async with Runtime(ScriptedEngine([]), store=tmp_path / "rooms.db") as other:
            await (await other.room("hall", [Agent("Bob")])).say("lee", "two")
        await wire.say("sam", "three")

    async with (
        Runtime(ScriptedEngine([]), store=tmp_path / "rooms.db", decide=never) as runtime,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(interfere)
        with anyio.fail_after(30), pytest.raises(SecondWriterError):
            await connect(wire, runtime, [Agent("Ada")])


async def test_what_was_said_earlier_is_known_and_not_answered(wire):
    async with running(wire, ["</response> Sam did."]) as runtime:
        await wire.say("sam", "Ada, is the old plan on?", context=True)
        await wire.say("lee", "Ada, who asked?")
        assert await wire.replies(1) == ["Sam did."]
        [request] = runtime.engine.requests
    assert "old plan" in str(request)


async def test_changes_to_messages_that_it_never_saw_open_no_room(wire):
    async with running(wire, decide=never) as runtime:
        await wire.say("sam", "one", id="a")
        den = Channel("den", "den", wire.alias)
        wire._hear(Edited(Incoming(den, "old", "sam", "Ada, hello?")))
        for _ in range(2):
            wire._hear(Deleted(Channel("hall", "hall", wire.alias), "a"))
        await wire.say("sam", "two")
        assert [message.text for message in await stored(runtime, "hall", 2)] == ["", "two"]
        assert await runtime.rooms() == ["hall"]
    assert "den" not in runtime._rooms


async def test_a_schedule_is_said_after_a_restart_though_nobody_has_written(tmp_path, monkeypatch):
    async with running(FullWire(), store=tmp_path / "rooms.db") as runtime:
        await (await runtime.room("hall")).schedule("Stand-up.", after=3600, exact=True)
    clock, wire = time.time, FullWire()
    monkeypatch.setattr(time, "time", lambda: clock() + 3601)
    async with running(wire, ["</response> Noon."], store=tmp_path / "rooms.db") as runtime:
        await wire.replies(1)
        await wire.say("sam", "helper, what time is it?")
        await wire.replies(2)
    assert wire.sent == [("hall", "Stand-up."), ("hall", "Noon.")]


async def test_a_notice_reaches_a_channel_that_has_not_been_heard_from():
    async with running(wire := FullWire(), ["</response> The build failed."]) as runtime:
        await (await runtime.room("lobby", [Agent("Ada")])).announce("Not for the network.")
        await (await runtime.room("hall")).notify("build 7: failed")
        await wire.replies(1)
    assert wire.sent == [("hall", "The build failed.")]


async def test_a_room_that_was_opened_before_the_bot_started_is_served():
    wire = FullWire()
    async with Runtime(ScriptedEngine(["</response> Noon."])) as runtime, anyio.create_task_group() as tasks:
        await runtime.room("hall", [Agent("Ada")])
        await tasks.start(connect, wire, runtime, [Agent("Ada")])
        await wire.say("sam", "Ada, what time is it?")
        assert await wire.replies(1) == ["Noon."]
        tasks.cancel_scope.cancel()


async def test_it_types_only_while_an_answer_is_coming():
    agents, outputs, go_on = slow_agent()
    async with running(wire := FullWire(), outputs, agents=agents) as runtime:
        await wire.say("lee", "sam, lunch?", mentions=("sam",))
        await stored(runtime, "hall", 1, "silence")
        await wire.say("sam", "Ada, will it rain?", id="question")
        await until(lambda: wire.sent and wire.typing)
        go_on.set()
        await until(lambda: len(wire.sent) == 2 and not wire.typing)
    assert set(wire.typed_for) == {"question"}


async def test_an_apology_goes_to_the_thread_of_its_question(wire):
    async with running(wire, [Output(fails="No.")]):
        await wire.say("sam", "Ada, hello?", thread="hall/7")
        await wire.replies(1)
    assert wire.sent[0][0] == "hall/7"


async def test_images_past_the_limits_or_too_slow_are_noted(wire, monkeypatch):
    async def fetch():
        return PNG

    async with running(wire, decide=never) as runtime:
        await wire.say("sam", "", attachments=tuple(Attachment(name, fetch) for name in "abcde"))
        await stored(runtime, "hall", 1)
        monkeypatch.setattr(attachments, "MAX_BYTES_IN_ALL", len(PNG))
        monkeypatch.setattr(attachments, "SECONDS_TO_FETCH", 0)
        files = Attachment("a", fetch), Attachment("b", fetch), Attachment("c", anyio.sleep_forever)
        await wire.say("sam", "more", attachments=files)
        assert [(message.text, message.frames) for message in await stored(runtime, "hall", 2)] == [
            ("[attached, not opened: e]", (FRAME,) * 4),
            ("more [attached, not opened: b] [attached, not opened: c]", (FRAME,)),
        ]


def test_each_channel_has_its_own_burst_and_earns_it_back():
    pace = Pace(interval=1.0, burst=2)
    assert [pace.book("hall", now=0) for _ in range(4)] == [0, 0, 1, 2]
    assert pace.book("den", now=0) == 0
    assert [pace.book("hall", now=10) for _ in range(3)] == [0, 0, 1]


async def test_a_retry_waits_as_long_as_the_network_asks(monkeypatch):
    waits, failures = [], [TryAgainError("down"), TryAgainError("busy", after=7)]

    async def call():
        if failures:
            raise failures.pop(0)
        return "sent"

    async def note(seconds):
        waits.append(seconds)

    with monkeypatch.context() as patch:
        patch.setattr(anyio, "sleep", note)
        assert await persist("wire", call) == "sent"
    assert waits == [0.02, 7]
