import re

import anyio
import openai
import pytest

from chimein import Agent, Answer, Output, open_engine
from chimein.core.settings import Settings
from chimein.engines import Engine
from chimein.parsers import Content
from chimein.server import joyai

pytestmark = pytest.mark.anyio

FRAME = "data:image/png;base64,AAAA"
QUERY = "Tell me when the kettle boils."
ASKS = "</response> One moment. </delegation> What make is it?"


def user(text=None, frames=1, **fields):
    parts = [{"type": "image_url", "image_url": {"url": FRAME}}] * frames
    return {"role": "user", "content": parts + [{"type": "text", "text": text}] * bool(text), **fields}


async def step(server, *messages, stream=False, **options):
    """The content and the `interaction` of one reply, through the official client."""
    async with server.openai() as client:
        reply = await client.chat.completions.create(model="any", messages=messages, stream=stream, **options)
        if not stream:
            return reply.choices[0].message.content, reply.interaction
        chunks = [chunk async for chunk in reply]
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), chunks[-1].interaction


@pytest.mark.parametrize("stream", [False, True])
async def test_a_standing_query_is_watched_for(serve, stream):
    boils = Output("</response> It is boiling.", chunk=3)
    async with serve("</silence>", boils, boils) as server:
        requests = [user(frames=2), user(QUERY), user(), user(QUERY)]
        replies = [await step(server, request, stream=stream) for request in requests]
        assert [(text, i["inference_skipped"], i["frame_index"]) for text, i in replies] == [
            ("</silence>", True, 2),
            ("</silence>", False, 3),
            (boils.text, False, 4),
            ("</silence>", False, 5),  # It would only repeat itself.
        ]
        prompt = str(server.engine.requests[-1].messages)
        assert (prompt.count(QUERY), prompt.count(FRAME), "<4.0 seconds>" in prompt) == (1, 5, True)


async def test_text_alone_is_taken_with_its_names_and_without_old_history(serve):
    async with serve("</response> Hello, Kim.") as server:
        old = [{"role": "user", "content": "old"}, {"role": "assistant", "content": "</silence>"}]
        new = [user("kim, come in", 0, name="sam"), {"role": "user", "name": "kim", "content": "Ada, hello"}]
        assert (await step(server, *old, *new, user="den"))[0] == "</response> Hello, Kim."
        assert [e["speaker"] for e in await server.events() if e["type"] == "message"] == ["sam", "kim"]


async def test_refused_frames_are_not_counted(serve, monkeypatch):
    async with serve() as server:
        await step(server, user())
        with monkeypatch.context() as patch:
            patch.setattr("chimein.server.limits.Allowance.take", lambda _: False)
            reply = await server.http.post("/v1/chat/completions", json={"messages": [user(frames=3)]})
        assert reply.status_code == 429
        assert (await step(server, user()))[1]["frame_index"] == 2


async def test_the_session_is_the_first_that_is_named(serve):
    async with serve() as server:
        headers, body = {"x-streaming-session": "a", "x-session-id": "b"}, {"session_id": "c", "user": "d"}
        for expected in ["a", "b", "c", "d", "default"]:
            await step(server, user(), extra_headers=headers, extra_body=body)
            assert (await server.lobby.runtime.rooms())[-1] == expected
            headers, body = ({k: v for k, v in each.items() if v != expected} for each in (headers, body))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("restart", [False, True])
async def test_what_is_said_between_requests_comes_with_the_next(serve, tmp_path, stream, restart):
    async def expert(question: str, job) -> Answer:
        """Knows kettles."""
        return Answer("An Acme.", media=job.frames)

    outputs = [ASKS, "</response> It is an Acme.", "</response> It boils."]
    options = {"agent": Agent("Ada", delegates=[expert]), "store": tmp_path / "rooms.db"}
    async with serve(*outputs, **options) as server:
        content, asked = await step(server, user("What make is it?"), stream=stream)
        assert (content, asked["delegation"]["status"]) == (ASKS, "submitted")
        await server.events("default")
        if not restart:
            content, told = await step(server, user(), stream=stream)
    if restart:
        async with serve(outputs[2], **options) as server:
            content, told = await step(server, user(), stream=stream)
    assert (content, told["frame_index"]) == ("</response> It is an Acme. It boils.", 2)
    assert told["delegation"] == asked["delegation"] | {
        "status": "ready",
        "digest": "An Acme.",
        "media": [FRAME],
    }


async def test_frames_in_the_prompt_are_bounded_and_the_query_outlives_them(serve):
    async with serve(*["</silence>"] * 40, max_frames=8) as server:
        async with server.openai() as client:
            for request in [user("Count the cars."), *[user()] * 39]:
                reply = await client.chat.completions.create(model="any", messages=[request])
        prompts = [str(request.messages) for request in server.engine.requests]
        assert max(prompt.count(FRAME) for prompt in prompts) <= 8
        assert all("Count the cars." in prompt for prompt in prompts)
        assert reply.interaction["chunk_index"] > 1


async def test_a_hung_turn_blocks_neither_its_session_nor_a_reset(serve):
    hangs = Output("</silence>", takes=600)
    async with serve(hangs, "</response> Boiling.", hangs) as server:
        replies = []

        async def ask(message):
            replies.append(await server.http.post("/v1/chat/completions", json={"messages": [message]}))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask, user(QUERY))
            await server.until(lambda: server.engine.requests)
            await ask(user())
        assert sorted(reply.json()["interaction"]["action"] for reply in replies) == ["response", "silence"]
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask, user())
            await server.until(lambda: len(server.engine.requests) == 3)
            assert (await server.http.post("/reset")).json() == {"status": "reset"}
        assert replies[-1].status_code == 410
        _, fresh = await step(server, user())
        assert (fresh["frame_index"], fresh["inference_skipped"]) == (1, True)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_failed_turn_is_an_error_and_is_not_sent_again(serve, stream):
    async with serve(Output(fails="on fire"), "</silence>") as server:
        with pytest.raises(openai.InternalServerError, match="on fire"):
            await step(server, user(QUERY), stream=stream)
        assert (await step(server, user(), stream=stream))[1]["frame_index"] == 2


async def test_a_request_with_one_bad_part_stores_nothing(serve):
    named = {
        "role": "user",
        "name": "kim",
        "content": [{"type": "image_url", "image_url": {"url": "cat.png"}}],
    }
    async with serve() as server:
        for messages, status in [([user("hi"), named], 422), ([], 400), ([user(frames=33)], 413)]:
            reply = await server.http.post("/v1/chat/completions", json={"messages": messages})
            assert reply.status_code == status
        assert await server.lobby.runtime.rooms() == []


async def test_a_persona_changes_the_prompt_and_keeps_the_session(serve):
    async with serve("</silence>", "</silence>") as server:
        await step(server, user(QUERY))
        for persona, status in [("pirate", "unknown_persona"), ("talkative", "ok")]:
            reply = await server.http.post("/v1/streaming/persona", json={"persona": persona})
            assert reply.json() == {"status": status}
        assert (await step(server, user()))[1]["frame_index"] == 2
        assert ["unasked" in each.messages[0]["content"] for each in server.engine.requests] == [False, True]


async def test_the_preset_sends_timed_frames_and_keeps_silences(serve, model_server):
    model_server.says("</silence>")
    model_server.says("</response> Now.")
    async with (
        await open_engine(url=model_server.url) as engine,
        serve(engine=engine, agent=joyai.adapt(Agent("Ada")), **joyai.settings(Settings())) as server,
    ):
        await step(server, user(QUERY))
        assert (await step(server, user()))[0] == "</response> Now."
    system, _, silence, latest = model_server.requests[-1]["messages"]
    assert "</delegation>" not in system["content"]
    assert silence == {"role": "assistant", "content": "</silence>"}
    assert latest["content"] == [{"type": "text", "text": "<1.0 seconds>"}, *user()["content"]]


def test_the_preset_leaves_what_the_user_chose():
    assert "max_frames" not in joyai.settings(Settings(max_frames=5))
    assert joyai.adapt(Agent("Ada", prompt="Mine.")).prompt == "Mine."


class Echo(Engine):
    name = "echo"
    scripted = True

    async def generate(self, request, emit):
        await anyio.sleep(0.05)
        *_, last = re.findall(r"ticket-\d", str(request.messages))
        emit(Content(f"</response> That is {last}."))
        return True


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("frames", [0, 1])
async def test_overlapping_requests_each_get_their_own_answer(serve, stream, frames):
    replies = {}

    async def ask(number):
        replies[number], _ = await step(server, user(f"Ada, what is ticket-{number}?", frames), stream=stream)

    async with serve(engine=Echo()) as server, anyio.create_task_group() as tasks:
        for number in range(3):
            tasks.start_soon(ask, number)
    assert replies == {number: f"</response> That is ticket-{number}." for number in range(3)}


@pytest.mark.parametrize("stream", [False, True])
async def test_a_hung_question_never_gets_the_answer_to_the_next(serve, monkeypatch, stream):
    monkeypatch.setattr("chimein.server.session.PATIENCE_SECONDS", 0.01)
    replies = {}

    async def ask(text):
        replies[text], _ = await step(server, user(text), stream=stream)

    async with (
        serve(Output("</silence>", takes=600), Output("</response> Blue.", chunk=3)) as server,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(ask, "What make?")
        await server.until(lambda: server.engine.requests)
        await ask("What colour?")
    assert replies == {"What make?": "</silence>", "What colour?": "</response> Blue."}


@pytest.mark.parametrize("stream", [False, True])
async def test_a_reply_that_the_model_breaks_off_is_an_error(serve, stream):
    async with serve(Output("</response> The dose is 5", fails="on fire"), "</response> Boiling.") as server:
        with pytest.raises(openai.APIError, match="on fire") as failure:
            await step(server, user("What is the dose?"), stream=stream)
        assert int(failure.value.code) == 502
        assert (await step(server, user(), stream=stream))[0] == "</response> Boiling."
