import json

import anyio
import pytest
from websockets.asyncio.client import connect

from chimein import Agent, Runtime, ScriptedEngine
from chimein.server import Access, Limits, Lobby
from chimein.server.listener import HttpServer, bind, url_of
from chimein.voice import VoiceSettings

pytestmark = pytest.mark.anyio


@pytest.fixture
async def address():
    engine = ScriptedEngine(["</response> Heat the oven. Whisk four eggs."])
    voice = VoiceSettings(short_wait=0, wait=0, words_per_second=0.001)
    async with (
        Runtime(engine, voice=voice) as runtime,
        Lobby(runtime, [Agent("Ada")], Limits(max_rooms=1)) as lobby,
        anyio.create_task_group() as tasks,
    ):
        bound, listener = bind("127.0.0.1", 0, Access()), HttpServer(lobby, Access())
        bound.listen()
        tasks.start_soon(listener.serve, [bound])
        yield f"ws{url_of(bound)[4:]}/v1/rooms/{{}}/ws"
        listener.should_exit = True


async def send(socket, type, **fields):
    await socket.send(json.dumps({"type": type, **fields}))


async def read(socket, type):
    with anyio.fail_after(30):
        while (event := json.loads(await socket.recv()))["type"] != type:
            pass
    return event


async def ask(socket):
    await send(socket, "speech_started", speaker="sam")
    await send(socket, "transcript", speaker="sam", text="Ada, how do", final=False)
    await send(socket, "transcript", speaker="sam", text="Ada, how do I make a cake?")
    await send(socket, "sounds_finished", speaker="sam", probability=0.9)
    await send(socket, "speech_stopped", speaker="sam")


async def test_a_client_is_told_what_to_play_and_when_to_stop(address):
    async with connect(address.format("den"), proxy=None) as socket:
        await send(socket, "voice", reports_playback=True)
        await ask(socket)
        await read(socket, "phrase")
        await send(socket, "played", phrase=(await read(socket, "phrase"))["phrase"], words=1)
        await send(socket, "transcript", speaker="lee", text="wait", final=False)
        await read(socket, "stop")
        assert (await read(socket, "interrupted"))["heard"] == "Heat the oven. Whisk"


async def test_hanging_up_ends_playback_where_it_was(address):
    async with connect(address.format("den"), proxy=None) as watcher:
        async with connect(address.format("den"), proxy=None) as socket:
            await ask(socket)
            await send(socket, "played", phrase=(await read(socket, "phrase"))["phrase"])
        cut = await read(watcher, "interrupted")
    assert (cut["heard"], cut["by"]) == ("Heat the oven.", None)


async def test_bad_input_and_the_servers_limits_are_reported(address):
    async with connect(address.format("den"), proxy=None) as socket:
        await send(socket, "played", phrase=1, share=2)
        assert "from 0 to 1" in (await read(socket, "error"))["text"]
        await send(socket, "speech_started")
        assert "speaker" in (await read(socket, "error"))["text"]
        await send(socket, "voice")
        assert "open already" in (await read(socket, "error"))["text"]
        await ask(socket)
        await read(socket, "phrase")
    async with connect(address.format("one-too-many"), proxy=None) as socket:
        await ask(socket)
        assert (await read(socket, "error"))["code"] == 429
