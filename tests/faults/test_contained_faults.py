"""Each fault gets a clear error where it happens, and the other rooms go on."""

import sys
import threading
from itertools import count

import anyio
import pytest
from under_load import output_for

from chimein import Agent, Delegate, Runtime, parsers
from chimein.engines import Engine
from chimein.errors import RoomBusyError, SecondWriterError, StoreError
from chimein.runtime import actor, subscription
from chimein.runtime import room as room_module

pytestmark = pytest.mark.anyio

ADA = [Agent("Ada")]
ASK = "Ada, what is ticket-1?"
ANSWER = "About ticket-1."


class OneAtATime(Engine):
    """Like a small machine, it has one queue for all rooms. `served` lists the room of each request."""

    name = "one at a time"

    def __init__(self):
        self.served = []
        self.slot = anyio.Lock()

    async def generate(self, request, emit):
        async with self.slot:
            self.served.append(request.key.partition("\n")[0])
            await anyio.sleep(0.002)
            emit(parsers.Content(output_for(request.messages)))
        return True


@pytest.fixture
def store(tmp_path):
    return tmp_path / "rooms.db"


async def replies(room, text=ASK):
    events = await room.say("sam", text)
    return [event.text async for event in events if event.type in ("response", "result", "error")]


async def test_a_full_disk_refuses_messages_keeps_replies_and_recovers(store, monkeypatch):
    monkeypatch.setattr(actor, "STORE_RETRY_SECONDS", 0.01)
    engine = OneAtATime()
    async with Runtime(engine, store=store) as runtime:
        kitchen, den = await runtime.room("kitchen", ADA), await runtime.room("den", ADA)

        async def limit_pages(pages):
            await runtime.journal._call(
                lambda: runtime.journal._db.execute(f"PRAGMA max_page_count = {pages}")
            )

        async with engine.slot:
            events = await kitchen.say("sam", "Ada, what are" + " ticket-1" * 600)
            await limit_pages(1)  # SQLite takes that as the size that the file has now.
        error = await anext(event async for event in events if event.type == "error")
        assert "its disk is full" in error.text
        assert str(store) not in error.text
        for room in (kitchen, den):
            with pytest.raises(StoreError, match="disk is full"):
                await room.say("sam", "refused " * 1000)
        await limit_pages(100_000)
        assert await replies(den) == [ANSWER]
        await kitchen.settled()
        stored = await runtime.journal.read("kitchen")
    assert [(fact.type, fact.text.count("ticket-1")) for fact in stored] == [
        ("message", 600),
        ("response", 600),
    ]


SECOND_PROCESS = """
import sys, anyio
from chimein import Agent, Runtime, ScriptedEngine

async def main():
    async with Runtime(ScriptedEngine(["</response> Hello."]), store=sys.argv[1]) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada")])
        await room.say("lee", "Ada, hello")
        await room.settled()

anyio.run(main)
"""


async def test_a_second_process_closes_only_the_room_that_it_wrote_to(store):
    async with Runtime(OneAtATime(), store=store) as runtime:
        kitchen, den = await runtime.room("kitchen", ADA), await runtime.room("den", ADA)
        listener = kitchen.events()
        await anyio.run_process([sys.executable, "-c", SECOND_PROCESS, store])
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(den.say, "sam", ASK)  # It shares a write with the one that is refused.
            with pytest.raises(SecondWriterError, match="Another process has written to the room 'kitchen'"):
                await kitchen.say("sam", ASK)
        with pytest.raises(SecondWriterError):
            await anext(listener)
        await den.settled()
        assert await replies(await runtime.room("kitchen", ADA)) == [ANSWER]
        assert [fact.text for fact in await runtime.journal.read("den")] == [ASK, ANSWER]
        assert [fact.text for fact in await runtime.journal.read("kitchen")][1:] == ["Hello.", ASK, ANSWER]


async def test_an_engine_that_dies_in_mid_stream_ends_only_that_turn(model_server):
    model_server.replies.append([{"delta": {"content": "</response> It is Lis"}}, None])
    model_server.says("</response> Lima.")
    model_server.says("</response> Lisbon.")
    async with Runtime(url=model_server.url) as runtime:
        kitchen, den = await runtime.room("kitchen", ADA), await runtime.room("den", ADA)
        heard, error = await replies(kitchen)
        assert (await replies(den), await replies(kitchen)) == (["Lima."], ["Lisbon."])
    assert heard == "It is Lis"
    assert "broke off" in error


async def test_hung_synchronous_delegates_time_out_and_leave_threads_for_the_journal(store):
    hung, release = [], threading.Event()

    def archive(question):
        """Never answers."""
        hung.append(question)
        release.wait(60)

    more_than_the_pool = int(anyio.to_thread.current_default_thread_limiter().total_tokens) + 1
    agents = [Agent("Ada", delegates=[Delegate(archive, timeout=0.3)])]
    try:
        async with Runtime(OneAtATime(), store=store) as runtime:
            rooms = [await runtime.room(f"room-{number}", agents) for number in range(more_than_the_pool)]
            for room in rooms:
                await room.say("sam", "Ada, look up ticket-1")
            for room in rooms:
                await room.settled()
                assert (await runtime.journal.read(room.name))[
                    2
                ].text == "archive timed out after 0.3 seconds."
            assert await replies(await runtime.room("den", ADA)) == [ANSWER]
    finally:
        release.set()
    assert len(hung) == more_than_the_pool


async def test_a_subscriber_that_never_reads_holds_little_and_misses_nothing_stored(store, monkeypatch):
    monkeypatch.setattr(subscription, "MAX_BUFFERED_BYTES", 50_000)
    frame = "data:image/png;base64," + "A" * 10_000
    async with Runtime(OneAtATime(), store=store) as runtime:
        kitchen, den = await runtime.room("kitchen", ADA), await runtime.room("den", ADA)
        deaf = kitchen.events()
        for _ in range(40):
            await kitchen.say("camera", "", frames=[frame])
            assert sum(event.type == "message" for event in deaf._buffer) <= 5
        assert (await replies(den), await replies(kitchen)) == ([ANSWER], [ANSWER])
        await kitchen.aclose()
        assert [event async for event in deaf if event.seq] == await runtime.journal.read("kitchen")


async def test_a_flooded_room_is_refused_and_takes_no_more_than_its_share(store):
    engine, speakers = OneAtATime(), count()
    async with Runtime(engine, store=store) as runtime:
        flooded, den = await runtime.room("flooded", ADA), await runtime.room("den", ADA)
        refused = anyio.Event()

        async def flood():
            while True:
                try:
                    await flooded.say(f"person {next(speakers) % 9}", ASK)
                except RoomBusyError:
                    refused.set()
                    await anyio.sleep(0.01)

        async with anyio.create_task_group() as tasks:
            for _ in range(50):
                tasks.start_soon(flood)
            await refused.wait()
            for _ in range(20):
                events = await den.say("sam", ASK)
                before = len(engine.served)
                assert [event.text async for event in events if event.type == "response"] == [ANSWER]
                assert engine.served[before:].index("den") <= 2
            assert flooded.backlog > room_module.MAX_WAITING_MESSAGES // 2
            tasks.cancel_scope.cancel()
