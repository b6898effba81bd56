"""Three NATS servers and three `chimein serve` processes, with busy rooms, while each kind of part fails."""

import asyncio
import json
import re
import signal
import subprocess
import sys
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import count

import anyio
import pytest
from nats_servers import free_ports, running_nats
from websockets import WebSocketException
from websockets.asyncio.client import connect

from chimein.cluster.leases import LEASE_SECONDS
from chimein.stores import open_journal

pytestmark = pytest.mark.anyio

CLIENT_SECONDS = 2


async def read_http(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: *(\d+)", head)
    return head, await reader.readexactly(int(length[1]) if length else 0)


async def stand_in_model(numbers, reader, writer):
    """It always answers, and never repeats itself."""
    with suppress(asyncio.IncompleteReadError, OSError):
        while True:
            head, request = await read_http(reader)
            choice = {"delta": {"content": f"</response> {next(numbers) ** 5:x}."}, "finish_reason": "stop"}
            kind, body = "text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
            if not re.search(rb'"stream": ?true', request):
                kind, body = "application/json", '{"data": [{"id": "stand-in"}], "choices": [{}]}'
            head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
            writer.write((head + body).encode())
    writer.close()


class Talker:
    """Asks in one room through each node in turn, retrying with the same id, and listens through one."""

    def __init__(self, number, ports, pause):
        self.room, self.number, self.ports, self.pause = f"room-{number}", number, ports, pause
        self.receipts, self.heard, self.answered_at = {}, [], 0
        self.stopping = False

    async def talk(self):
        turns = count(self.number)
        while not self.stopping:
            id = f"q{len(self.receipts)}"
            while id not in self.receipts:
                with suppress(OSError, asyncio.IncompleteReadError), anyio.move_on_after(CLIENT_SECONDS):
                    await self._post(self.ports[next(turns) % 3], id)
                await anyio.sleep(0.05)
            while not any(event.get("upto", 0) >= self.receipts[id] for event in self.heard[-3:]):  # noqa: ASYNC110
                await anyio.sleep(0.05)
            await anyio.sleep(self.pause)

    async def listen(self):
        for turn in count(self.number + 1):
            url = f"ws://127.0.0.1:{self.ports[turn % 3]}/v1/rooms/{self.room}/ws?after={len(self.heard)}"
            patience = dict.fromkeys(("open_timeout", "ping_interval", "ping_timeout"), CLIENT_SECONDS)
            with suppress(OSError, WebSocketException):
                async with connect(url, proxy=None, close_timeout=0, **patience) as socket:
                    async for frame in socket:
                        if "seq" in (event := json.loads(frame)):
                            self.heard.append(event)
                        if event["type"] == "response":
                            self.answered_at = event["at"]
            await anyio.sleep(0.05)

    async def _post(self, port, id):
        body = json.dumps({"speaker": "sam", "text": f"Ada, who wrote the poem {id}?", "id": id})
        head = (
            f"POST /v1/rooms/{self.room}/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}"
        )
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(f"{head}\r\n\r\n{body}".encode())
            status, reply = await read_http(reader)
            if b" 201 " in status:
                self.receipts[id] = json.loads(reply)["seq"]
        finally:
            writer.close()


class Cluster:
    def __init__(self, nats, model_url, stack):
        self.nats, self.ports, self.nodes = nats, free_ports(3), {}
        self._command = [sys.executable, "-m", "chimein", "serve", "--store", nats.url, "--url", model_url]
        self._stack = stack

    async def start(self, number):
        command = [*self._command, "--port", str(self.ports[number])]
        self.nodes[number] = node = await asyncio.create_subprocess_exec(*command, stderr=subprocess.PIPE)
        self._stack.push_async_callback(self._stop, node)
        assert (line := await node.stderr.readline()).startswith(b"Serving"), line + await node.stderr.read()

    async def _stop(self, node):
        if node.returncode is None:
            node.kill()
        assert await node.stderr.read() == b""
        await node.wait()


async def recovery(talkers):
    """Seconds until every room's listener has heard an answer that was written from now on."""
    since = time.time()
    while not all(each.answered_at > since for each in talkers):  # noqa: ASYNC110
        await anyio.sleep(0.05)
    return round(time.time() - since, 1)


async def election(journal):
    """Seconds until the journal answers again."""
    since = time.time()
    await journal.last_seq("no such room")
    return round(time.time() - since, 1)


@pytest.mark.parametrize(
    ("rooms", "pause", "history"), [(12, 0.3, 2), pytest.param(200, 1, 40, marks=pytest.mark.live)]
)
async def test_no_fault_loses_or_doubles_anything(tmp_path, monkeypatch, rooms, pause, history):
    """Run it with -s to see the seconds that the slowest room took to answer again after each fault."""
    monkeypatch.delenv("CHIMEIN_API_KEY", raising=False)
    seconds = {}
    async with AsyncExitStack() as stack:
        nats = stack.enter_context(running_nats(tmp_path, 3))
        model = await asyncio.start_server(partial(stand_in_model, count(1000)), "127.0.0.1", 0, backlog=1024)
        stack.callback(model.close)
        cluster = Cluster(nats, f"http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1", stack)
        talkers = [Talker(number, cluster.ports, pause) for number in range(rooms)]
        with anyio.fail_after(400):
            await asyncio.gather(*map(cluster.start, range(3)))
            journal = await stack.enter_async_context(open_journal(nats.url))
            async with anyio.create_task_group() as listening:
                async with anyio.create_task_group() as talking:
                    for each in talkers:
                        talking.start_soon(each.talk)
                        listening.start_soon(each.listen)
                        await anyio.sleep(pause / rooms)
                    while min(len(each.receipts) for each in talkers) < history:  # A takeover has to read it.
                        await recovery(talkers)
                    seconds["no fault"] = await recovery(talkers)

                    cluster.nodes[0].kill()
                    seconds["node killed"] = await recovery(talkers)
                    await cluster.start(0)

                    cluster.nodes[1].send_signal(signal.SIGSTOP)
                    seconds["node frozen"], _ = await asyncio.gather(
                        recovery(talkers), anyio.sleep(2 * LEASE_SECONDS)
                    )
                    cluster.nodes[1].send_signal(signal.SIGCONT)
                    seconds["node thawed"] = await recovery(talkers)

                    stream = await journal.connection.client.jetstream().stream_info("chimein-journal")
                    nats.kill(int(stream.cluster.leader))
                    seconds["NATS leader killed"], seconds["its election"] = await asyncio.gather(
                        recovery(talkers), election(journal)
                    )
                    for each in talkers:
                        each.stopping = True
                listening.cancel_scope.cancel()
            for each in talkers:
                check_room(each, [fact.to_dict() for fact in await journal.read(each.room, limit=-1)])
    print(f"{rooms} rooms, {sum(len(each.receipts) for each in talkers)} questions: {seconds}")


def check_room(talker, events):
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [(event["id"], event["seq"]) for event in events if "id" in event] == list(talker.receipts.items())
    turns = [event["type"] for event in events if event["type"] != "summary"]
    assert turns == ["message", "response"] * len(talker.receipts)
    assert talker.heard == events[: len(talker.heard)]
