"""Tokens, timings, prompts and spans."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from stand_ins import Plain, kinds, play

from chimein import Agent, Delegate, Runtime
from chimein.core import inputs
from chimein.core.core import Core
from chimein.core.events import Message, Timings, Tokens
from chimein.core.settings import Settings
from chimein.runtime import tracing

pytestmark = pytest.mark.anyio


class Counting(Plain):
    async def generate(self, request, emit):
        complete = await super().generate(request, emit)
        self.count(request, 100, 60, 5)
        return complete


@pytest.fixture
def spans(monkeypatch):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    monkeypatch.setattr(tracing, "_tracer", provider.get_tracer("test"))
    monkeypatch.delenv(tracing.CAPTURE_CONTENT, raising=False)
    return exporter.get_finished_spans


async def test_a_decision_carries_the_tokens_of_all_its_own_calls():
    async with Runtime(Counting(""), group=True) as runtime:
        first, second = [await runtime.room(name, [Agent("Ada")]) for name in "ab"]
        (retried,) = await play(first, "sam: Ada, hello")
        (plain,) = await play(second, "sam: Ada, hello")
        (silence,) = await play(second, "sam: Lee, hello")
    assert [each.tokens for each in (retried, plain, silence)] == [
        Tokens(200, 120, 10),
        Tokens(100, 60, 5),
        Tokens(),
    ]
    assert plain.to_dict()["tokens"] == {"prompt": 100, "cached": 60, "output": 5}


def test_timings_count_from_the_question():
    core = Core("room", [Agent("Ada")], Settings(markers=True))
    core.hear(Message("room", 10.0, 1, id="m1", speaker="sam", text="Ada, hello"))
    (think,) = core.advance(10.5)
    core.handle(inputs.Generated(think.turn, "</response> Hello to you, and good morning. It is"), 12.0)
    core.handle(inputs.Finished(think.turn), 13.0)
    assert core.advance(13.0)[-1].timings == Timings(started=0.5, first_word=2.0, ended=3.0)


@pytest.mark.parametrize("shown", [False, True])
async def test_one_option_shows_each_prompt_as_the_engine_renders_it(open_room, shown):
    async with open_room(Plain(), show_prompts=shown) as room:
        room.engine.render = lambda request: f"<s>{request.messages}"
        prompts = [event async for event in await room.say("sam", "Ada, hello") if event.type == "prompt"]
        assert "prompt" not in kinds(await room.log())
        assert bool(prompts) is shown
        for last in prompts[-1:]:
            assert last.to_dict()["messages"] == room.engine.turns[-1].messages
            assert last.text == f"<s>{room.engine.turns[-1].messages}"


@pytest.mark.parametrize("captures", [False, True])
async def test_spans_follow_the_conventions_and_hold_text_only_if_asked(
    open_room, spans, monkeypatch, captures
):
    def search(question):
        raise ValueError(question)

    if captures:
        monkeypatch.setenv(tracing.CAPTURE_CONTENT, "true")
    engine = Counting("</response> OK. </delegation> zebra", "</response> No zebra.")
    async with open_room(
        engine, Agent("Ada", delegates=[Delegate(search, description="Searches.")]), markers=True
    ) as room:
        await play(room, "sam: Ada, find the zebra")
    by_name = {span.name: span for span in spans()}
    turn, chat, job = map(by_name.pop, ["invoke_agent Ada", "chat plain", "execute_tool search"])
    assert (chat.parent.span_id, turn.parent, by_name) == (turn.context.span_id, None, {})
    assert chat.attributes["gen_ai.usage.input_tokens"] == turn.attributes["gen_ai.usage.input_tokens"] == 100
    assert (job.attributes["error.type"], job.status.is_ok) == ("ValueError", False)
    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}
    assert {name for span in spans() for name in span.attributes} - known == {"error.type"}
    assert any("zebra" in span.to_json() for span in spans()) is captures
