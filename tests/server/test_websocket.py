import gc
import json
import weakref

import anyio
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from chimein import Output, ScriptedEngine

pytestmark = pytest.mark.anyio


async def test_two_people_hear_one_streamed_reply(serve):
    output = Output("<think>A greeting.</think></response> Hello, Sam.", chunk=4)
    async with (
        serve(engine=ScriptedEngine([output])) as server,
        server.socket() as sam,
        server.socket("reasoning=true") as kim,
    ):
        await sam.send(json.dumps({"speaker": "sam", "text": "Ada, hello"}))
        for socket, reasoning in [(sam, ""), (kim, "A greeting.")]:
            events = await server.read(socket, "response")
            assert "".join(e["text"] for e in events if e["type"] == "delta") == "Hello, Sam."
            assert "".join(e["text"] for e in events if e["type"] == "reasoning") == reasoning


async def test_resuming_while_people_talk_leaves_no_gap_and_no_duplicate(serve, tmp_path):
    async def talk():
        for number in range(60):
            await server.say(f"line {number}")

    async with serve(store=tmp_path / "rooms.db", decide=lambda situation: False) as server:
        seen = [{"seq": 0}]
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(talk)
            while seen[-1].get("text") != "line 59":
                async with server.socket(f"after={seen[-1]['seq']}", max_queue=None) as socket:
                    seen += await server.read(socket, "message")
        assert seen[1:] == (await server.events())[: len(seen) - 1]


async def test_a_bad_message_is_explained_to_its_sender_and_the_socket_goes_on(serve):
    async with serve("</response> Hello.") as server, server.socket() as socket:
        for bad in ["{", "[]", b"\xff", '{"type": "dance"}', '{"speaker": "", "text": "hi", "id": "m1"}']:
            await socket.send(bad)
            (error,) = await server.read(socket, "error")
            assert error["code"] == 422
        assert error["id"] == "m1"
        await socket.send(json.dumps({"type": "message", "speaker": "sam", "text": "Ada, hello"}))
        assert (await server.read(socket, "response"))[0]["seq"] == 1


async def test_a_deleted_room_says_so_and_an_old_cursor_still_works(serve):
    async with serve(decide=lambda situation: False) as server:
        async with server.socket() as socket:
            await server.http.delete("/v1/rooms/den")
            await socket.wait_closed()
            assert socket.close_code == 4410
        async with server.socket("after=50") as socket:
            await server.say("anew")
            assert (await server.read(socket, "message"))[0]["seq"] == 1


async def test_sockets_are_limited(serve):
    async with serve(limits={"max_sockets": 1}) as server:
        async with server.socket():
            with pytest.raises(InvalidStatus, match="429"):
                await server.socket()
        await server.until(lambda: not server.lobby.sockets)
        async with server.socket():
            assert server.lobby.sockets == 1


async def test_shutdown_finishes_the_reply_under_way_and_refuses_new_messages(serve):
    slow = Output("</response> This is the whole reply.", chunk=2, takes=1)
    async with serve(slow) as server, server.socket() as socket:
        await server.say("Ada, hello")
        server.listener.should_exit = True
        await server.until(lambda: server.lobby.draining)
        assert (await server.say("too late")).status_code == 503
        reply = (await server.read(socket, "response"))[-1]
        assert (reply["text"], reply["cut"]) == ("This is the whole reply.", False)
        with pytest.raises(ConnectionClosed, match="1012"):
            await socket.recv()


async def test_a_room_is_freed_without_waiting_for_the_garbage_collector(serve, request):
    request.addfinalizer(gc.enable)
    gc.disable()
    async with serve(engine=ScriptedEngine([Output("</response> " + "And then. " * 600, 60, 10)])) as server:
        async with server.socket() as socket:
            await server.say("Ada, what happened?")
            await server.read(socket, "delta")
            room = weakref.ref(server.lobby.open["den"].room)
        await server.until(lambda: not server.lobby.sockets)
        await server.lobby.erase("den")
        await anyio.wait_all_tasks_blocked()
        assert room() is None
