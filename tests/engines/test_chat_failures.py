"""Which failures may pass, and what their errors and log entries give away."""

import logging
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from chimein import Job, ScriptedEngine, open_engine
from chimein.agents import tool, tool_user
from chimein.agents.calling import ask
from chimein.engines import Request
from chimein.errors import (
    ContextOverflowError,
    DelegateError,
    EngineError,
    EngineUnavailableError,
    RefusedRequestError,
)

pytestmark = pytest.mark.anyio

HELLO = Request([{"role": "user", "content": "my diagnosis"}])
TELLING = {"message": "Key hunter2 sent 'my diagnosis'", "type": "some_error", "param": "my diagnosis"}


async def failure_of(server, *replies, **options):
    server.replies += replies
    url = server.url.replace("//", "//sam:hunter2@") + "?key=hunter2"
    async with await open_engine(url=url, **options) as engine:
        with pytest.raises(EngineError) as failure:
            await engine.generate(HELLO, [].append)
    assert not server.replies
    return failure.value


@pytest.fixture
def waits(monkeypatch):
    async def sleep(seconds):
        waited.append(seconds)

    waited = []
    monkeypatch.setattr("anyio.sleep", sleep)
    return waited


@pytest.mark.parametrize(
    ("replies", "kind", "cause"),
    [
        ([(500, {"error": TELLING})] * 3, EngineUnavailableError, "HTTP 500"),
        ([(429, [{"error": TELLING}])] * 3, EngineUnavailableError, "rate limit"),
        ([[{"choices": [], "error": TELLING}]] * 3, EngineUnavailableError, "HTTP 500"),
        (["hang"], EngineUnavailableError, "timed out"),
        (["ping"], EngineUnavailableError, "timed out"),
        ([[{"delta": {"reasoning": "Hm"}}, None]], EngineUnavailableError, "broke off"),
        ([[{"delta": {"content": "</response> It is"}}, None]], EngineError, "broke off"),
        (
            [[{"delta": {"content": "</response> It is"}, "finish_reason": "hunter2"}]],
            EngineError,
            "broke off",
        ),
        ([(400, {"error": TELLING})], RefusedRequestError, "HTTP 400"),
        ([(422, {"detail": [{"input": "my diagnosis, context window"}]})], RefusedRequestError, "HTTP 422"),
        ([(401, {"error": TELLING})], EngineError, "CHIMEIN_MODEL_API_KEY"),
        ([(429, {"error": {"code": "insufficient_quota"}})], EngineError, "no credit"),
        ([[{"delta": {}, "finish_reason": "content_filter"}]], RefusedRequestError, "content filter"),
        ([(400, {"error": {"code": "content_filter"}})], RefusedRequestError, "content filter"),
        ([{"choices": "my diagnosis"}], EngineError, "not OpenAI's shape"),
    ],
)
async def test_a_failure_has_its_kind_and_a_cause_that_anyone_may_see(
    model_server, caplog, replies, kind, cause
):
    caplog.set_level(logging.DEBUG, "chimein")
    error = await failure_of(model_server, *replies, timeout=0.3 if isinstance(replies[0], str) else 30)
    assert next(each for each in type(error).mro() if each.__module__ == "chimein.errors") is kind
    assert cause in str(error)
    assert "127.0.0.1" not in str(error)
    everything = caplog.text + "".join(traceback.format_exception(error)) + repr(error.__cause__)
    assert "hunter2" not in everything
    assert "diagnosis" not in everything


async def test_the_log_has_the_status_the_type_and_the_host(model_server, caplog):
    await failure_of(
        model_server, (400, {"error": {**TELLING, "code": "bad_thing", "param": "messages[2].role"}})
    )
    assert all(
        each in caplog.text for each in ("400", "some_error", "bad_thing", "messages[2].role", "127.0.0.1")
    )


async def test_a_server_that_goes_down_is_unavailable_and_is_not_named(model_server):
    async with await open_engine(url=model_server.url) as engine:
        model_server.shutdown()
        model_server.server_close()
        with pytest.raises(EngineUnavailableError, match=r"^Cannot connect to the model's server\. Is it"):
            await engine.generate(HELLO, [].append)
    job = Job("job-1", "room", "Sam", (), ScriptedEngine([]), str)
    with pytest.raises(DelegateError, match=r"^expert failed\. Its model could not be reached\.$"):
        await ask(tool_user("expert", "Hard questions.", url=model_server.url), "Is it?", job)


async def test_a_short_retry_after_is_waited_out(model_server, waits):
    model_server.replies.append((429, {}, {"Retry-After": "2"}))
    model_server.says("Hi.")
    async with await open_engine(url=model_server.url) as engine:
        assert await engine.generate(HELLO, [].append)
    assert waits == [2]


async def test_a_long_retry_after_is_passed_on_in_seconds_or_as_a_date(model_server):
    assert (await failure_of(model_server, (429, {}, {"Retry-After": "40"}))).retry_after == 40
    date = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
    assert 3600 < (await failure_of(model_server, (503, {}, {"retry-after": date}))).retry_after <= 7200
    for nonsense in ("soon", "nan"):
        assert (
            await failure_of(model_server, *[(429, {}, {"Retry-After": nonsense})] * 3)
        ).retry_after is None


async def test_a_tool_loop_waits_out_a_rate_limit(model_server, waits):
    model_server.says({"tool_calls": [{"function": {"name": "count"}}]})
    model_server.replies.append((429, {}, {"Retry-After": "40"}))
    model_server.says("There are 3.")
    counter = tool_user(
        "counter", "Counts.", [tool(lambda: 3, name="count", description="Counts.", read_only=True)]
    )
    async with await open_engine(url=model_server.url) as engine:
        assert (
            await ask(counter, "How many?", Job("j", "room", "Sam", (), engine, str))
        ).text == "There are 3."
    assert waits == [40]


@pytest.mark.parametrize(
    "error",
    [
        {
            "object": "error",
            "message": "Input length (9 tokens) exceeds the maximum allowed length (8 tokens).",
        },
        {"error": {"message": "request (9 tokens) exceeds the available context size (8 tokens)"}},
        {"error": {"message": "Please reduce it.", "code": "context_length_exceeded"}},
        [
            {
                "error": {
                    "message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."
                }
            }
        ],
    ],
    ids=["SGLang", "llama.cpp", "OpenAI", "Gemini"],
)
async def test_an_overflow_is_known_in_each_servers_words(model_server, error):
    assert isinstance(await failure_of(model_server, (400, error)), ContextOverflowError)
    streamed = {"choices": [], **(error[0] if isinstance(error, list) else error)}
    assert isinstance(await failure_of(model_server, [streamed]), ContextOverflowError)
