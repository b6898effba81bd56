"""What every network gets from the bridge."""

import sqlite3
from itertools import count

import anyio
import pytest
from connector_tools import running, stored, until

from chimein import Agent, Output, Runtime, ScriptedEngine
from chimein.connectors import Bot, Channel, Incoming, bridge, connect, conversation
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
    async with running(wire, decide=lambda _: False) as runtime:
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
    async with running(wire, decide=lambda _: False) as runtime:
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
    async with running(wire, store=tmp_path / "rooms.db", decide=lambda _: False):
        for number in range(20):
            await wire.say("sam", f"line {number}")
    async with Journal(tmp_path / "rooms.db") as journal:
        assert sum(fact.type == "message" for fact in await journal.read("hall")) == 20


async def test_past_its_bound_the_queue_drops_the_newest_and_says_so(wire, monkeypatch, caplog):
    monkeypatch.setattr(conversation, "MAX_UNSTORED_MESSAGES", 2)
    async with running(wire, decide=lambda _: False) as runtime:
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
        Runtime(ScriptedEngine([]), store=tmp_path / "rooms.db", decide=lambda _: False) as runtime,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(interfere)
        with anyio.fail_after(30), pytest.raises(SecondWriterError):
            await connect(wire, runtime, [Agent("Ada")])
