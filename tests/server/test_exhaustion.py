"""A full disk, too few file handles, and many readers of large events."""

import os
import random
import resource
import socket
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack

import anyio
import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from chimein import Agent, Runtime, ScriptedEngine
from chimein.errors import EngineError
from chimein.server import handles

pytestmark = pytest.mark.anyio


def never(situation):
    return False


def photo(size):
    return "data:image/png;base64," + "SECRETxx" * (size // 8)


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", tmp_path]
    if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


async def health(server):
    return (await server.http.get("/health")).json()


async def fill(server, size):
    """Write to one room until the store refuses, and return that reply."""
    while (reply := await server.say("SECRET " * 2000, "big", frames=[photo(size)])).status_code == 201:
        await server.say("a kept line", "kept")
    return reply


@pytest.mark.parametrize("size", [50_000, 1_500_000])
async def test_erasing_frees_a_full_disk(serve, small_disk, size):
    async with serve(store=small_disk / "rooms.db", decide=never) as server:
        refused = await fill(server, size)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "other").write_bytes(bytes(12_000_000))
        assert (refused.status_code, "disk is full" in refused.text) == (503, True)
        await server.say("x" * 90_000, "kept", frames=[photo(size)])
        assert (await server.http.delete("/v1/rooms/big")).status_code == 204
        assert str(small_disk) not in refused.text
        assert os.path.getsize(small_disk / "rooms.db") < 1_000_000  # noqa: ASYNC240
        assert b"SECRET " not in b"".join(file.read_bytes() for file in small_disk.iterdir())
        assert await health(server) == {"status": "ok"}
        assert (await server.say("there is space again", "big")).status_code == 201
        assert (await server.events("kept"))[0]["text"] == "a kept line"


async def test_health_follows_a_store_that_cannot_grow_and_erasing_still_works(serve, tmp_path):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    async with serve(store=tmp_path / "rooms.db", decide=never) as server:
        resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, before[1]))
        try:
            await fill(server, 50_000)
            while (await server.say("a kept line", "kept")).status_code == 201:
                pass
            failing = await health(server)
            assert (await server.http.delete("/v1/rooms/big")).status_code == 204
            assert await health(server) == {"status": "ok"}
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert failing["status"] == "store_failing"
        assert "disk may be full" in failing["detail"]
        assert str(tmp_path) not in failing["detail"]
        (tmp_path / "rooms.db").unlink()
        assert (await health(server))["status"] == "store_failing"


async def test_health_gives_a_cause_and_no_error_body(serve, monkeypatch, caplog):
    async def down():
        raise EngineError("http://10.1.2.3/v1 said: bad key sk-abcdef123456")

    async with serve() as server:
        server.engine.usage.last_error = "The model refused the request."
        assert await health(server) == {
            "status": "engine_failing",
            "detail": "The model refused the request.",
        }
        monkeypatch.setattr(server.engine, "check", down)
        body = await health(server)
    assert body["status"] == "engine_down"
    assert "said" not in body["detail"]
    assert "sk-abc" not in caplog.text


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_too_many_sockets_for_the_file_limit_get_429_and_a_log_line(
    model_server, tmp_path, monkeypatch, loop
):
    monkeypatch.delenv("CHIMEIN_API_KEY", raising=False)
    program = "import resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))\n"
    program += "sys.modules['uvloop'] = None\n" * (loop == "asyncio") + "from chimein.cli import main; main()"
    options = ["--port", "0", "--url", model_server.url, "--store", tmp_path / "rooms.db"]
    command = [sys.executable, "-c", program, "serve", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = httpx2.URL(process.stderr.readline().split()[-1])
            with ExitStack() as held:
                # A file that the server had open for a moment may leave room again after a refusal.
                for _ in range(5):
                    with pytest.raises(InvalidStatus, match="429"):  # noqa: PT012
                        for _ in range(128):
                            held.enter_context(
                                connect(f"ws://{url.host}:{url.port}/v1/rooms/den/ws", proxy=None)
                            )
                    if not (reply := httpx2.get(url.join("/health"), trust_env=False)).is_success:
                        break
                assert reply.json() == {"status": "out_of_files", "detail": handles.CAUSE}
                for _ in range(12):  # Connections that say nothing must not use up the rest.
                    silent = held.enter_context(socket.create_connection((url.host, url.port), timeout=10))
                assert silent.recv(100).startswith(b"HTTP/1.1 429")
            while not httpx2.get(url.join("/health"), trust_env=False).is_success:
                pass
        finally:
            process.kill()
        assert process.stderr.read().count("out_of_file_handles") == 1


async def test_many_subscribers_replay_photos_in_little_memory(tmp_path):
    seen = []

    async def replay(events):
        async for event in events:
            await anyio.sleep(random.Random(len(seen)).random() / 1000)
            seen.append(len(getattr(event, "frames", ())))
            if event.seq == last:
                return

    async with Runtime(ScriptedEngine([]), store=tmp_path / "rooms.db", decide=never) as runtime:
        room = await runtime.room("den", [Agent("Ada")])
        for _ in range(12):
            await room.say("sam", "look", frames=[photo(2_000_000)])
        await room.settled()
        last = room.events().cursor
        tracemalloc.start()
        try:
            async with anyio.create_task_group() as tasks:
                for _ in range(100):
                    tasks.start_soon(replay, room.events(0))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert sum(seen) == 1200
    # Readers may drift apart until all 24 MB of photos are held, each once. A copy for each reader is 200 MB.
    assert peak < 40_000_000
