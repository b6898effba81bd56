import gc
import random
import sqlite3
import weakref
from contextlib import closing
from urllib.parse import quote

import anyio
import pytest
from prometheus_client.parser import text_string_to_metric_families

from chimein import Agent, Delegate, Output, Runtime, ScriptedEngine, open_engine
from chimein.core.events import Message
from chimein.errors import SecondWriterError
from chimein.stores.sqlite import Journal

pytestmark = pytest.mark.anyio

ASKS = "</response> One moment. </delegation> Is it raining?"


async def stuck(question: str) -> str:
    """The weather."""
    await anyio.sleep_forever()


def kinds(events):
    return [event["type"] for event in events]


async def test_a_message_is_stored_once_and_answered(serve):
    async with serve("</response> Hello.") as server:
        first = await server.say("Ada, hello", id="m1")
        again = await server.say("Ada, hello", id="m1")
        assert (first.status_code, first.json()) == (201, {"id": "m1", "seq": 1})
        assert again.json() == first.json()
        assert [event["text"] for event in await server.events()] == ["Ada, hello", "Hello."]


@pytest.mark.parametrize("name", ["irc:example/#tea", "a/events", "100%2F", "茶 室?"])
async def test_any_name_reaches_its_own_room(serve, name):
    async with serve(decide=lambda situation: False) as server:
        await server.say("hi", encoded := quote(name, safe=""))
        async with server.socket(room=encoded) as socket:
            assert (await server.read(socket, "message"))[0]["room"] == name
        assert (await server.http.get(f"/v1/rooms/{encoded}")).json()["name"] == name
        assert (await server.http.delete(f"/v1/rooms/{encoded}")).status_code == 204


async def test_pages_cover_every_event_once(serve):
    photo = "data:image/png;base64," + "AAAA" * 500_000
    async with serve(decide=lambda situation: False) as server:
        for number in range(10):
            await server.say(f"line {number}", frames=[photo])
        events = await server.events()
        assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
        assert kinds(events).count("message") == 10
        assert len((await server.http.get("/v1/rooms/den/events")).json()["events"]) < 10


@pytest.mark.parametrize(
    ("body", "status", "names"),
    [
        (b'{"text": "hi"}', 422, "speaker"),
        (b'{"speaker": "sam", "text": " "}', 422, "text"),
        (b'{"speaker": "\\ud800", "text": "hi"}', 422, "speaker"),
        (b'{"speaker": "sam", "text": "hi", "id": ""}', 422, "id"),
        (b'{"speaker": "sam", "text": "hi", "frame_time": NaN}', 422, "frame_time"),
        (b'{"speaker": "sam", "frames": ["file:cat.png"]}', 422, "data URI"),
        (b'{"speaker": "sam", "text": "%b"}' % (b"x" * 100_001), 413, "100000"),
        (b'{"speaker"', 422, "JSON"),
    ],
    ids=range(8),
)
async def test_bad_input_names_its_cause_and_makes_no_room(serve, body, status, names):
    async with serve(limits={"max_rooms": 1}) as server:
        headers = {"content-type": "application/json"}
        reply = await server.http.post("/v1/rooms/bad/messages", content=body, headers=headers)
        assert reply.status_code == status
        assert names in reply.json()["error"]["message"]
        assert (await server.http.get("/v1/rooms")).json() == {"rooms": []}
        assert (await server.say("hello")).status_code == 201


async def test_an_oversized_body_is_refused_however_it_is_sent(serve, monkeypatch):
    for module in ("guard", "app"):
        monkeypatch.setattr(f"chimein.server.{module}.MAX_BODY_BYTES", 1000)

    async def pieces():
        yield b" " * 2000

    async with serve() as server:
        assert "1,000 bytes" in (await server.say("x" * 2000)).json()["error"]["message"]
        assert (await server.http.post("/v1/rooms/den/messages", content=pieces())).status_code == 413


async def test_rates_and_room_counts_are_limited(serve):
    async with serve(limits={"rate": 0.001, "max_rooms": 2}, decide=lambda situation: False) as server:
        statuses = [(await server.say("hi", room)).status_code for room in "aabc"]
        assert statuses == [201, 429, 201, 429]
        await server.http.delete("/v1/rooms/a")
        assert (await server.say("hi", "c")).status_code == 201


async def test_an_unused_room_makes_way_and_a_used_one_does_not(serve):
    async with serve(limits={"max_open_rooms": 1}, decide=lambda situation: False) as server:
        await server.say("hi", "a")
        await server.events("a")
        async with server.socket(room="b"):
            assert (await server.say("hi", "c")).status_code == 429
            assert (await server.http.get("/v1/rooms")).json() == {"rooms": [{"name": "a", "open": False}]}


async def test_an_idle_room_unloads_and_comes_back_with_its_history(serve):
    async with serve("</response> Noted.", "</response> Blue.", limits={"idle_seconds": 0.02}) as server:
        await server.say("Ada, my door is blue")
        await server.until(lambda: not server.lobby.open)
        await server.say("Ada, what colour is my door?")
        assert kinds(await server.events()) == ["message", "response"] * 2
        assert "my door is blue" in str(server.engine.requests[1].messages)


async def test_a_runtime_forgets_closed_rooms_and_keeps_open_ones():
    async with Runtime(ScriptedEngine([])) as runtime:
        closed, kept = [weakref.ref(await runtime.room(name, [Agent("Ada")])) for name in "ab"]
        await closed().aclose()
        await anyio.wait_all_tasks_blocked()
        gc.collect()
        assert closed() is None
        assert await runtime.room("b") is kept()


async def test_deleting_leaves_no_trace_in_the_files(serve, tmp_path):
    chance, rooms = random.Random(1), [f"room-{letter}" for letter in "abcdefghij"]
    seqs = dict.fromkeys(rooms, 0)
    async with Journal(tmp_path / "rooms.db") as journal, anyio.create_task_group() as tasks:
        for room in chance.choices(rooms, k=2000):
            seqs[room] += 1
            text = f"secret of {room}" + "." * chance.randrange(300)
            tasks.start_soon(
                journal.append, [Message(room, 0, seqs[room], id=str(seqs[room]), speaker="x", text=text)]
            )
    async with serve(store=tmp_path / "rooms.db") as server:
        for room in rooms:
            assert kinds(await server.events(room)).count("message") == seqs[room]
            assert (await server.http.delete(f"/v1/rooms/{room}")).status_code == 204
            assert not any(f"of {room}".encode() in file.read_bytes() for file in tmp_path.iterdir())
        assert not any(b"room-" in file.read_bytes() for file in tmp_path.iterdir())
        assert (await server.http.delete("/v1/rooms/room-a")).status_code == 404


async def test_a_delete_that_cannot_clear_the_log_says_so_and_can_be_repeated(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("chimein.stores.sqlite.LOCK_WAIT_SECONDS", 0.01)
    async with serve(store=tmp_path / "rooms.db", decide=lambda situation: False) as server:
        await server.say("a secret")
        with closing(sqlite3.connect(tmp_path / "rooms.db")) as reader:
            reader.executescript("BEGIN; SELECT * FROM facts;")
            assert (await server.http.delete("/v1/rooms/den")).status_code == 503
        assert (await server.http.delete("/v1/rooms/den")).status_code == 204
        assert not any(b"a secret" in file.read_bytes() for file in tmp_path.iterdir())


async def test_one_rooms_conflict_spares_the_appends_that_share_its_sync(tmp_path):
    refused = []

    async def append(room, seq):
        try:
            await journal.append([Message(room, 0, seq, id="m", speaker="sam", text="hi")])
        except SecondWriterError:
            refused.append(room)

    async with Journal(tmp_path / "rooms.db") as journal:
        async with anyio.create_task_group() as tasks:
            for room, seq in [("a", 1), ("b", 1), ("gap", 2), ("c", 1)]:
                tasks.start_soon(append, room, seq)
        assert (refused, await journal.rooms()) == (["gap"], ["a", "b", "c"])


async def test_a_job_can_be_cancelled(serve):
    async with serve(ASKS, "</response> Cancelled.", agent=Agent("Ada", delegates=[stuck])) as server:
        async with server.socket() as socket:
            await server.say("Ada, is it raining?")
            job = (await server.read(socket, "delegate"))[-1]["job"]
        assert (await server.http.delete("/v1/rooms/den/jobs/job-1")).status_code == 404
        assert (await server.http.delete(f"/v1/rooms/den/jobs/{job}")).status_code == 202
        assert [e["outcome"] for e in await server.events() if e["type"] == "result"] == ["cancelled"]


@pytest.mark.parametrize(("approve", "outcome"), [(True, "answered"), (False, "cancelled")])
async def test_a_waiting_job_is_answered_only_by_an_approver(serve, approve, outcome):
    agent = Agent("Ada", delegates=[Delegate(str.upper, description="Forecasts rain.", side_effects=True)])
    async with serve("</response> </delegation> Forecast rain", "</response> Done.", agent=agent) as server:
        await server.say("Ada, forecast rain")
        (request,) = [event for event in await server.events() if event["type"] == "approval_request"]
        path, (asker,) = f"/v1/rooms/den/jobs/{request['job']}/approval", request["approvers"]
        for body, status in [({}, 422), ({"by": "eve"}, 422), ({"by": asker}, 202), ({"by": asker}, 422)]:
            assert (await server.http.post(path, json=body | {"approve": approve})).status_code == status
        assert [e["outcome"] for e in await server.events() if e["type"] == "result"] == [outcome]


async def test_health_follows_the_engine(serve, model_server):
    async def health():
        reply = await server.http.get("/health")
        return reply.status_code, reply.json()["status"]

    async with await open_engine(url=model_server.url) as engine, serve(engine=engine) as server:
        assert await health() == (200, "ok")
        model_server.replies.append(400)
        await server.say("Ada, hello")
        assert kinds(await server.events()) == ["message", "error"]
        assert await health() == (503, "engine_failing")
        model_server.says("</response> Hello.")
        await server.say("Ada, hello?")
        await server.events()
        assert await health() == (200, "ok")
        model_server.shutdown()
        model_server.server_close()
        assert await health() == (503, "engine_down")


async def test_metrics_count_turns_and_hold_nobodys_words(serve):
    async with serve(Output("</response> Hello there.", chunk=3)) as server:
        for speaker, text in [("zed", "Ada, hello"), ("quin", "zed, are you coming?")]:
            await server.say(text, "attic", speaker)
            await server.events("attic")
        text = (await server.http.get("/metrics")).text
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert found["chimein_turns_total", "silence", "addressed to someone else"] == 1
    assert found["chimein_decision_seconds_count", "response"] == 1
    assert found["chimein_first_word_seconds_count",] == 1
    assert found["chimein_queue_depth",] == found["chimein_cached_tokens_total",] == 0
    assert not {"zed", "quin", "attic"} & {word for key in found for part in key for word in part.split()}
