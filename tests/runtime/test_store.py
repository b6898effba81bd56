import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import anyio
import pytest

from chimein import Agent, Output, Runtime, ScriptedEngine
from chimein.core.events import Message, Summary
from chimein.errors import InputError, RoomClosedError, SecondWriterError, StoreError
from chimein.runtime import actor
from chimein.stores import open_journal
from chimein.stores import sqlite as journal

pytestmark = pytest.mark.anyio

ASK = "Ada, what is the capital of Portugal?"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "LOCK_WAIT_SECONDS", 0.01)
    monkeypatch.setattr(actor, "STORE_RETRY_SECONDS", 0.01)
    return tmp_path / "new folder" / "rooms.db"


def connect(store):
    store.parent.mkdir(exist_ok=True)
    return closing(sqlite3.connect(store, isolation_level=None))


def message(seq, room="den"):
    return Message(room, 0.0, seq, id=f"id-{seq}", speaker="sam", text="hi")


@pytest.mark.parametrize("on_disk", [False, True])
async def test_a_store_in_memory_behaves_as_a_file_does(store, on_disk):
    facts = [*map(message, range(1, 251)), Summary("den", 0.0, 251, upto=248, memory=("Hellos.",))]
    async with open_journal(store if on_disk else None) as stored:
        await stored.append(facts)
        await stored.append([message(1, "attic")])
        for taken_or_skipped in (251, 253):
            with pytest.raises(SecondWriterError):
                await stored.append([message(taken_or_skipped)])
        assert await stored.read("den", limit=-1) == facts
        assert await stored.read("den", after=3, limit=2) == facts[3:5]
        assert await stored.read_recent("den") == facts[248:]
        assert await stored.find_message("den", "id-7") == message(7)
        assert (await stored.rooms(), await stored.last_seq("den")) == (["attic", "den"], 251)
        await stored.delete("den")
        assert (await stored.rooms(), await stored.last_seq("den")) == (["attic"], 0)
        assert await stored.find_message("den", "id-7") is None


async def test_a_closed_journal_says_so_and_leaves_no_thread(store):
    before = set(threading.enumerate())
    async with open_journal(store) as stored:
        (thread,) = set(threading.enumerate()) - before
    thread.join(10)
    assert not thread.is_alive()
    with pytest.raises(StoreError, match="is not open"):
        await stored.read("den")
    with pytest.raises(StoreError, match="is not open"):
        await stored.append([message(1)])


async def test_a_room_resumes_with_its_history(open_room, store):
    async with open_room(["</response> Lisbon."], store=store) as room:
        await room.say("sam", ASK)
        await room.settled()
    async with open_room(["</response> Madrid."], store=store) as room:
        await room.say("sam", "Ada, and Spain?")
        assert [event.seq for event in await room.log()] == [1, 2, 3, 4]
    assert room.engine.requests[0].messages[-2]["content"] == "</response> Lisbon."
    assert store.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("stale_after", "outcome"), [(600, "response"), (0, "silence")])
async def test_an_unanswered_question_is_answered_after_a_restart_unless_stale(
    open_room, store, stale_after, outcome
):
    async with open_room([Output("</response> Hm.", takes=999)], store=store) as room:
        await room.say("sam", ASK)
    async with open_room(["</response> Lisbon."], store=store, stale_after=stale_after) as room:
        assert [event.type for event in await room.log()] == ["message", outcome]


async def test_a_new_agent_does_not_answer_old_questions(open_room, store):
    async with open_room(["</response> Lisbon."], store=store) as room:
        await room.say("sam", "what is the capital of Portugal?")
        before = await room.log()
    async with open_room([], Agent("Bob"), store=store) as room:
        assert await room.log() == before


@pytest.mark.parametrize("kind", ["text", "byte", "database", "newer"])
async def test_a_foreign_or_newer_file_is_refused_untouched(open_room, store, kind):
    if kind == "newer":
        async with open_room([], store=store):
            pass
    with connect(store) as db:
        db.execute("PRAGMA user_version = 99" if kind == "newer" else "CREATE TABLE facts (x)")
    if kind in ("text", "byte"):
        store.write_text("shopping list\n" * 99 if kind == "text" else "\n")
    before = store.read_bytes()
    with pytest.raises(StoreError, match="version 99" if kind == "newer" else "not a chimein store"):
        async with open_room([], store=store):
            pass
    assert store.read_bytes() == before


async def test_a_locked_store_refuses_a_message_and_then_takes_it(open_room, store):
    async with open_room(["</response> Lisbon."], store=store) as room:
        with connect(store) as db:
            db.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="locked"):
                await room.say("sam", ASK)
        await room.say("sam", ASK)
        assert [event.type for event in await room.log()] == ["message", "response"]


async def test_a_reply_waits_for_a_locked_store_with_one_error(open_room, store):
    async with open_room([Output("</response> Lisbon.", takes=0.1)], store=store) as room:
        events = await room.say("sam", ASK)
        with connect(store) as db:
            db.execute("BEGIN IMMEDIATE")
            async for event in events:
                if event.type == "error":
                    break
            await anyio.sleep(0.1)
        assert "locked" in event.text
        assert [event.type async for event in events if event.type != "delta"] == ["response"]


async def test_a_second_writer_is_refused_and_can_reopen(store):
    ada = [Agent("Ada")]
    async with (
        Runtime(ScriptedEngine([]), store=store) as first,
        Runtime(ScriptedEngine([]), store=store) as second,
    ):
        one, two = await first.room("kitchen", ada), await second.room("kitchen", ada)
        await one.say("sam", "Lee, hello")
        await one.settled()
        with pytest.raises(SecondWriterError):
            await two.say("lee", "Sam, hello")
        assert (await anext(await (await second.room("kitchen", ada)).say("lee", "Sam, hello"))).seq == 3


@pytest.mark.parametrize(
    ("speaker", "text"), [("", "hi"), ("sam", " "), ("s" * 201, "hi"), (None, "hi"), ("sam", 5)]
)
async def test_a_bad_message_is_refused(open_room, speaker, text):
    async with open_room([]) as room:
        with pytest.raises(InputError):
            await room.say(speaker, text)


@pytest.mark.parametrize(
    ("name", "value"), [("weights", "mine.json"), ("max_frames", 2.5), ("decide", ["blend"])]
)
def test_a_bad_setting_is_refused_before_any_room_meets_it(name, value):
    with pytest.raises(InputError, match=f"^{name} must"):
        Runtime(ScriptedEngine([]), **{name: value})


async def test_broken_unicode_is_stored_as_text(open_room, store):
    async with open_room(["</response> \ud800 ok"], store=store) as room:
        await room.say("sam", "Ada, \udfff\x00 hi")
        assert [event.text for event in await room.log()] == ["Ada, \ufffd\x00 hi", "\ufffd ok"]


async def test_an_error_in_the_block_comes_out_as_itself_and_closes_the_rooms(open_room):
    with pytest.raises(KeyError):
        async with open_room([]) as room:
            raise KeyError
    with pytest.raises(RoomClosedError):
        await room.say("sam", ASK)


def test_importing_the_runtime_loads_no_model_library_or_web_framework():
    check = (
        "import sys; from chimein import *; print({'torch', 'transformers', 'fastapi'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
