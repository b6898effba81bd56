"""`chimein serve` under load, killed again and again, or left to run. Add `-s` to see the figures."""

import json
import re
import time
from collections import Counter
from contextlib import suppress
from random import Random
from statistics import median

import anyio
import httpx2
import pytest
from under_load import Crowd, finished, serving, stand_in_model
from websockets.asyncio.client import connect

pytestmark = pytest.mark.anyio

ROOMS = [f"room-{number}" for number in range(10)]
BARE_SOCKET = {"proxy": None, "compression": None, "ping_interval": None}


def socket(http, room):
    return connect(f"{http.base_url.copy_with(scheme='ws')}/v1/rooms/{room}/ws", **BARE_SOCKET)


@pytest.mark.parametrize("kills", [2, pytest.param(100, marks=pytest.mark.live)])
async def test_kill_9_loses_and_doubles_nothing(tmp_path, kills):
    random, store = Random(0), tmp_path / "rooms.db"
    crowd = Crowd(random)

    async def talk(http, room, enough):
        with suppress(httpx2.TransportError):
            while True:
                await crowd.speak(http, room)
                if len(crowd.acknowledged) >= enough:
                    http.process.kill()
                await anyio.sleep(random.uniform(0, 0.03))

    async with stand_in_model() as model:
        for _ in range(kills):
            async with serving(model, store) as http, anyio.create_task_group() as tasks:
                enough = len(crowd.acknowledged) + random.randint(20, 120)
                for room in ROOMS:
                    tasks.start_soon(talk, http, room, enough)
        async with serving(model, store) as http:
            for room in ROOMS:
                await crowd.speak(http, room)
            facts = await finished(crowd, store)
    crowd.audit(facts)
    outcomes = Counter(getattr(fact, "outcome", fact.type) for fact in facts)
    print(f"{kills} kills, {crowd.resent} messages sent again, {dict(outcomes)}")


@pytest.mark.live
async def test_a_room_is_answered_beside_a_flood_whose_subscriber_never_reads(tmp_path):
    statuses, busy = Counter(), anyio.Event()

    async def flood(http, speaker):
        message = {"speaker": speaker, "text": "Ada, what is this? " + "More. " * 1000}
        for _ in range(20_000):
            statuses[(await http.post("/v1/rooms/flooded/messages", json=message)).status_code] += 1
            if statuses.total() >= 1000:
                busy.set()

    async def answer_times(den):
        milliseconds = []
        for number in range(100):
            began = time.perf_counter()
            await den.send(json.dumps({"speaker": "sam", "text": f"Ada, what is ticket-{number}?"}))
            while (event := json.loads(await den.recv()))["type"] not in ("response", "error"):
                pass
            assert event["text"] == f"About ticket-{number}."
            milliseconds.append(1000 * (time.perf_counter() - began))
        return f"median {median(milliseconds):.0f} ms, slowest {max(milliseconds):.0f} ms"

    async with (
        stand_in_model() as model,
        serving(model, tmp_path / "rooms.db") as http,
        socket(http, "den") as den,
        socket(http, "flooded") as deaf,
    ):
        alone = await answer_times(den)
        async with anyio.create_task_group() as tasks:
            for number in range(10):
                tasks.start_soon(flood, http, f"person {number}")
            await busy.wait()
            print(f"Alone: {alone}. Beside the flood: {await answer_times(den)}. {dict(statuses)}")
            tasks.cancel_scope.cancel()
        head, last = (await http.get("/v1/rooms/flooded")).json()["seq"], 0
        while last < head:
            if seq := json.loads(await deaf.recv()).get("seq"):
                assert seq == last + 1
                last = seq
    assert set(statuses) <= {201, 429}


@pytest.mark.live
async def test_memory_is_flat_over_twenty_minutes(tmp_path):
    """Twenty rooms talk at a time. Every five seconds one of them is left, and a new one starts."""
    random, store = Random(0), tmp_path / "rooms.db"
    crowd, megabytes = Crowd(random), []

    async def talk(http, room, seconds):
        async with socket(http, room) as listener:
            with anyio.move_on_after(seconds):
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(read, listener)
                    while True:
                        with anyio.CancelScope(shield=True):
                            await crowd.speak(http, room)
                        await anyio.sleep(random.uniform(0.5, 1.5))

    async def read(listener):
        async for _ in listener:
            pass

    async with stand_in_model() as model, serving(model, store, "--max-open-rooms", "40") as http:
        async with anyio.create_task_group() as tasks:
            for room in ROOMS[:5]:
                tasks.start_soon(talk, http, room, 1200)
            for number in range(240):
                tasks.start_soon(talk, http, f"passing-{number}", min(75, 1200 - 5 * number))
                await anyio.sleep(5)
                metrics = (await http.get("/metrics")).text
                megabytes.append(float(re.search(r"\nprocess_resident_memory_bytes (\S+)", metrics)[1]) / 1e6)
        facts = await finished(crowd, store)
    by_minute = [round(median(megabytes[start : start + 12]), 1) for start in range(0, 240, 12)]
    print(f"{dict(Counter(fact.type for fact in facts))}, MB in each minute: {by_minute}")
    crowd.audit(facts)
    assert by_minute[-1] < 1.05 * by_minute[9]
