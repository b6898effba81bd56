"""Two nodes in this process, on one NATS server."""

import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import anyio
import httpx2
import pytest
from nats.aio.client import Client
from websockets import ConnectionClosed
from websockets.asyncio.client import connect

from chimein import Agent, Output, Runtime, ScriptedEngine
from chimein.cluster.node import Node
from chimein.core.events import Message
from chimein.errors import StoreError
from chimein.server import Access, Limits
from chimein.server.listener import HttpServer, bind, url_of
from chimein.stores import open_journal
from chimein.stores.jetstream import connection
from chimein.stores.jetstream.journal import JetStreamJournal

pytestmark = pytest.mark.anyio

ASK = {"speaker": "sam", "text": "Ada, what is the capital of Portugal?", "id": "ask"}
ASIDE = {"speaker": "sam", "text": "Lee, did you feed the cat?", "id": "aside"}
ROOM = "/v1/rooms/a%2Fb.%3E"
NAME = "a/b.>"


@asynccontextmanager
async def node(store, *outputs, agent=None, key=None, **limits):
    access = Access(key)
    async with (
        Runtime(ScriptedEngine(outputs), store=store) as runtime,
        Node(runtime, [agent or Agent("Ada")], Limits(drain_seconds=0.1, **limits)) as lobby,
        anyio.create_task_group() as tasks,
    ):
        bound, listener = bind("127.0.0.1", 0, access), HttpServer(lobby, access)
        bound.listen()
        tasks.start_soon(listener.serve, [bound])
        try:
            async with httpx2.AsyncClient(base_url=url_of(bound), trust_env=False, timeout=30) as http:
                with anyio.fail_after(45):
                    ws = f"ws{url_of(bound)[4:]}{ROOM}/ws"
                    yield SimpleNamespace(lobby=lobby, http=http, socket=lambda: connect(ws, proxy=None))
        finally:
            listener.should_exit = True


async def read(socket, until):
    events = [json.loads(await socket.recv())]
    while events[-1]["type"] != until:
        events.append(json.loads(await socket.recv()))
    return events


async def stored(served, until):
    while True:
        events = (await served.http.get(f"{ROOM}/events")).json()["events"]
        if any(event["type"] == until for event in events):
            return events
        await anyio.sleep(0.05)


async def test_any_node_takes_a_rooms_messages_and_subscribers(nats):
    async with (
        node(nats.url, "</response> Lisbon.", "</response> A cat.") as one,
        node(nats.url) as two,
        one.socket() as near,
        two.socket() as far,
    ):
        receipts = [(await each.http.post(f"{ROOM}/messages", json=ASK)).json() for each in (two, one, two)]
        assert receipts == [{"id": "ask", "seq": 1}] * 3
        assert (events := await read(far, "response")) == await read(near, "response")
        assert "".join(event["text"] for event in events if event["type"] == "delta") == "Lisbon."
        frame = "data:image/png;base64," + "A" * 3_000_000
        await far.send(json.dumps({"speaker": "sam", "text": "Ada, what is this?", "frames": [frame]}))
        assert (await read(far, "response"))[0]["frames"] == 1
        assert (await two.http.post(f"{ROOM}/messages", json={"speaker": ""})).status_code == 422
        assert (list(one.lobby.open), list(two.lobby.open)) == ([NAME], [])
        assert (await two.http.delete(ROOM)).status_code == 204
        with pytest.raises(ConnectionClosed, match="4410"):
            await read(far, "response")
        assert (await two.http.get("/v1/rooms")).json() == {"rooms": []}


async def test_a_joyvl_session_is_reached_through_any_node(nats):
    chat = {"user": "den", "messages": [{"role": "user", "content": ASK["text"]}]}
    async with (
        node(nats.url, "</response> Lisbon.", "</response> Still Lisbon.") as one,
        node(nats.url) as two,
    ):
        assert (await one.http.post("/v1/chat/completions", json=chat)).is_success
        streamed = (await two.http.post("/v1/chat/completions", json=chat | {"stream": True})).text
        assert '"text": "Still Lisbon."' in streamed
        assert streamed.endswith("data: [DONE]\n\n")
        assert (await two.http.post("/reset", headers={"x-session-id": "den"})).is_success
        assert await two.lobby.runtime.rooms() == []


async def test_a_lost_nodes_job_ends_without_a_new_message(nats):
    async def research(question: str) -> str:
        """Looks things up."""
        await anyio.sleep_forever()

    ada = Agent("Ada", delegates=[research])
    async with node(nats.url, Output("</response> I lost track of that."), agent=ada) as two:
        async with node(nats.url, "</response> One moment. </delegation> Capital?", agent=ada) as one:
            await one.http.post(f"{ROOM}/messages", json=ASK)
            await stored(two, "delegate")
        types = [event["type"] for event in await stored(two, "response")]
        assert types == ["message", "delegate", "result", "response"]


async def test_an_orphaned_room_is_read_once_while_other_rooms_open(nats, monkeypatch):
    read, reads, den_is_open = JetStreamJournal._read, [], anyio.Event()

    async def slow(journal, room, index, *arguments, **keywords):
        if index.last_seq:
            reads.append(index.last_seq)
            await den_is_open.wait()
        return await read(journal, room, index, *arguments, **keywords)

    async def visit():
        async with one.lobby.visit(NAME):
            pass

    async with node(nats.url) as one:
        await one.lobby.runtime.journal.append([Message(NAME, 1.0, 1, **ASK)])
        monkeypatch.setattr(JetStreamJournal, "_read", slow)
        one.lobby._claims.to_resume.add(NAME)
        async with anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(visit)
            while not reads:  # noqa: ASYNC110
                await anyio.sleep(0.01)
            async with one.lobby.visit("den"):
                den_is_open.set()
        assert (set(one.lobby.open), reads) == ({"den", NAME}, [1])


async def test_clients_are_told_when_the_owner_is_cut_off_and_can_go_on(nats, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.5)
    chat = {"user": NAME, "messages": [{"role": "user", "content": ASK["text"]}]}

    async def cut_off_the_owner():
        await stored(two, "message")
        await one.lobby.runtime.journal.connection.aclose()

    async with (
        node(nats.url, Output("</response> Hm.", takes=999)) as one,
        node(nats.url, "</response> Lisbon.") as two,
        one.socket(),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(cut_off_the_owner)
        assert (await two.http.post("/v1/chat/completions", json=chat)).status_code == 504
        assert [event["text"] for event in await stored(two, "response")] == [ASK["text"], "Lisbon."]


async def test_a_busy_room_is_reached_while_the_claims_have_no_leader(nats, monkeypatch):
    request = Client.request

    async def electing(client, subject, *arguments, **keywords):
        if subject.endswith("chimein-claims"):
            await anyio.sleep_forever()
        return await request(client, subject, *arguments, **keywords)

    async with node(nats.url, "</response> Lisbon.") as one, one.socket(), node(nats.url) as two:
        await two.http.post(f"{ROOM}/messages", json=ASK)
        await stored(two, "response")
        monkeypatch.setattr(Client, "request", electing)
        assert (await two.http.post(f"{ROOM}/messages", json=ASIDE)).json() == {"id": "aside", "seq": 3}


async def test_the_guard_and_the_size_limit_come_before_the_relay(nats):
    async def endless():
        for _ in range(17):
            yield b" " * 1_000_000

    key, path = {"authorization": "Bearer k"}, f"{ROOM}/messages"
    async with node(nats.url, "</response> Lisbon.", key="k") as one, node(nats.url, key="k") as two:
        assert (await two.http.post(path, json=ASK)).status_code == 401
        assert (await two.http.post(path, content=endless(), headers=key)).status_code == 413
        assert await two.lobby._claims.rooms() == []
        assert [(await each.http.post(path, json=ASK, headers=key)).status_code for each in (one, two)] == [
            201
        ] * 2


async def test_deleting_again_finishes_an_erasure_that_was_cut_short(nats, monkeypatch):
    async def fail(*arguments):
        raise StoreError("NATS went away.")

    async with node(nats.url) as one:
        await one.lobby.runtime.journal.append([Message(NAME, 1.0, 1, **ASK)])
        with monkeypatch.context() as broken:
            broken.setattr(connection.Stream, "erase", fail)
            assert (await one.http.delete(ROOM)).status_code == 503
        await one.http.delete(ROOM)
        assert await one.lobby.runtime.rooms() == []


async def test_an_unloaded_room_opens_on_the_next_node_that_is_asked(nats):
    async with node(nats.url, "</response> Lisbon.", idle_seconds=0.1) as one, node(nats.url) as two:
        await one.http.post(f"{ROOM}/messages", json=ASK)
        while await one.lobby._claims.rooms():  # noqa: ASYNC110
            await anyio.sleep(0.05)
        assert (await two.http.post(f"{ROOM}/messages", json=ASK)).json()["seq"] == 1
        assert (list(one.lobby.open), list(two.lobby.open)) == ([], [NAME])


async def test_a_message_that_a_stale_owner_slipped_in_is_answered(nats):
    async with node(nats.url, "</response> Lisbon.") as one, one.socket(), open_journal(nats.url) as stale:
        await stale.append([Message(NAME, 2e9, 1, **ASK)])
        assert [event["type"] for event in await stored(one, "response")] == ["message", "response"]


async def test_a_node_that_loses_a_room_unawares_passes_it_on_once_it_is_fenced(nats, monkeypatch):
    monkeypatch.setattr(Node, "_adopt_orphans", lambda node: anyio.sleep_forever())
    async with node(nats.url) as one, node(nats.url, "</response> Lisbon.") as two:
        while not one.lobby._leases.steady:  # noqa: ASYNC110
            await anyio.sleep(0.05)
        async with one.socket():
            await two.lobby._claims._stream.put(connection.token(NAME), two.lobby._leases.me.encode())
            await two.http.post(f"{ROOM}/messages", json=ASK)
            await stored(two, "response")
            while not (receipt := await one.http.post(f"{ROOM}/messages", json=ASIDE)).is_success:
                assert receipt.status_code == 503
        assert receipt.json()["seq"] == 3
        assert (list(one.lobby.open), list(two.lobby.open)) == ([], [NAME])


async def test_a_node_without_nats_is_unhealthy(nats):
    async with node(nats.url) as one:
        assert (await one.http.get("/health")).is_success
        nats.kill(0)
        while (health := await one.http.get("/health")).is_success:  # noqa: ASYNC110
            await anyio.sleep(0.05)
        assert health.json() == {"status": "store_down"}
