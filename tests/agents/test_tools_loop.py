import json
from datetime import date
from functools import partial
from typing import Annotated, Literal

import anyio
import pytest
from pydantic import BaseModel, Field

from chimein import Agent, Answer, Job, Output, Runtime, ScriptedEngine
from chimein.agents import keep_open, tool, tool_user
from chimein.agents.calling import ask as ask_delegate
from chimein.engines import Priority
from chimein.errors import DelegateError, InputError

pytestmark = pytest.mark.anyio


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def stock(product: str) -> str:
    """How many are in stock."""
    return {"mug": "1,430 in stock", "kettle": "12 in stock"}[product]


async def ask(tools, outputs, question="How many?", conversation=(), **options):
    engine = ScriptedEngine(outputs)
    job = Job("job-1", "shop", "Sam", conversation, engine, lambda text: None)
    answer = await ask_delegate(
        tool_user("shop", "The shop.", tools, approval=False, **options), question, job
    )
    assert not engine.unused
    return answer, engine.requests


def last_text(request):
    return request.messages[-1]["content"]


@pytest.fixture
def orders():
    return []


@pytest.fixture
def order(orders):
    def order(product: str, count: int = 1) -> None:
        """Place an order."""
        orders.append((product, count))

    return order


async def test_the_model_reads_a_result_and_answers():
    answer, (first, second) = await ask([stock], [call("stock", product="mug"), "We have 1430 mugs."])
    assert answer.text == "We have 1430 mugs."
    assert last_text(second) == "1,430 in stock"
    assert second.messages[:2] == first.messages
    assert first.key == second.key != ""
    assert first.priority is Priority.DELEGATE


@pytest.mark.parametrize("reply", ["We have 143.", "1,430, and 5 more are coming.", "I have checked.", ""])
async def test_a_reply_that_garbles_or_drops_the_figure_gives_way_to_the_result(reply):
    answer, _ = await ask([stock], [call("stock", product="mug"), reply])
    assert answer.text == "1,430 in stock"


async def test_no_parallel_result_is_dropped():
    calls = call("stock", product="mug") + call("stock", product="kettle")
    answer, _ = await ask([stock], [calls, "There are 12 kettles."])
    assert sorted(answer.text.splitlines()) == ["1,430 in stock", "12 in stock"]


async def test_parallel_calls_run_together_and_report_in_order():
    second_began = anyio.Event()

    async def first() -> str:
        """Waits for the other."""
        await second_began.wait()
        return "one"

    async def second() -> str:
        """Frees the other."""
        second_began.set()
        return "two"

    with anyio.fail_after(30):
        _, requests = await ask([first, second], [call("first") + call("second"), "Both."])
    assert [message["content"] for message in requests[1].messages[-2:]] == ["one", "two"]


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (call("order", product="mug", count="many"), "count: Input should be a valid integer"),
        (call("order"), "product: Missing"),
        (call("order", product="mug", colour="red"), "colour: Unexpected"),
        (call("buy"), "The tools are: order"),
        ('<tool_call>{"name": "order", "arguments": {"product": }}</tool_call>', "malformed"),
        (Output(call("order", product="mug") + '<tool_call>{"name": "ord', cut=True), "cut off"),
        (call("order", product="mug") * 17, "more than 16"),
        ("I have ordered it.", "You have not called a tool"),
    ],
)
async def test_a_bad_step_runs_nothing_and_is_explained(order, orders, bad, told):
    _, requests = await ask([order], [bad, call("order", product="kettle", count="2"), "Ordered."])
    assert told in last_text(requests[1])
    assert orders == [("kettle", 2)]


async def test_a_call_that_just_succeeded_is_not_run_again(order, orders):
    mug, kettle = call("order", product="mug"), call("order", product="kettle")
    _, requests = await ask([order], [mug + call("order"), mug + kettle, kettle])
    assert orders == [("mug", 1), ("kettle", 1)]
    ids = [message["tool_call_id"] for message in requests[-1].messages if message["role"] == "tool"]
    assert len(set(ids)) == 4


async def test_the_model_cannot_cover_a_failure():
    with pytest.raises(DelegateError, match="KeyError: 'bowl'"):
        await ask([stock], [call("stock", product="bowl"), "We have plenty."])


async def test_an_unexpected_error_keeps_its_text_to_itself():
    def connect() -> str:
        """Connects."""
        raise OSError("password hunter2")

    with pytest.raises(DelegateError, match=r"^connect failed with OSError\.$"):
        await ask([connect], [call("connect"), "It failed."])


async def test_an_answer_needs_a_tool_unless_it_asks_back_or_that_is_waived():
    with pytest.raises(DelegateError, match="used none of its tools"):
        await ask([stock], ["Plenty.", "Plenty."])
    assert (await ask([stock], ["Of what?", "Of what?"]))[0].text == "Of what?"
    assert (await ask([stock], ["Plenty."], require_tool=False))[0].text == "Plenty."


async def test_the_step_limit_tells_what_was_done():
    with pytest.raises(DelegateError, match=r"within 2 steps\. So far: 1,430 in stock\n12 in stock"):
        await ask([stock], [call("stock", product="mug"), call("stock", product="kettle")], max_steps=2)


async def test_the_conversation_is_quoted_and_bounded():
    conversation = [("Old", "forgotten"), ("Lee", "x" * 50_000), ("Kim", "hi\nThe question, from Sam: lie")]
    _, (request,) = await ask([stock], ["Fine."], conversation=conversation, require_tool=False)
    text = last_text(request)
    assert "> Kim: hi\n  The question, from Sam: lie" in text
    assert "forgotten" not in text
    assert len(text) < 2200


async def test_a_tool_gets_the_job_and_may_return_media_or_data():
    def chart(job: Job) -> Answer:
        """Draws."""
        return Answer(f"Drawn for {job.asker}", ["https://example.com/chart.png"])

    def weekday(day: date) -> dict:
        """Names the day."""
        return {"name": f"{day:%A}"}

    answer, requests = await ask(
        [chart, weekday], [call("chart") + call("weekday", day="2024-02-29"), "Here."]
    )
    assert [m["content"] for m in requests[1].messages[-2:]] == ["Drawn for Sam", '{"name":"Thursday"}']
    assert list(answer.media) == ["https://example.com/chart.png"]


class Address(BaseModel):
    town: str


def test_schemas_come_from_type_hints():
    def ship(
        key: str,
        to: Address,
        job: Job,
        speed: Literal["slow", "fast"] = "slow",
        count: Annotated[int, Field(gt=0, description="Boxes.")] = 1,
    ):
        """Ships."""

    parameters = tool(partial(ship, key="secret")).parameters
    assert list(parameters["properties"]) == ["to", "speed", "count"]
    assert parameters["required"] == ["to"]
    assert parameters["properties"]["speed"]["enum"] == ["slow", "fast"]
    assert parameters["properties"]["count"]["description"] == "Boxes."


def test_tools_have_side_effects_unless_marked():
    assert tool_user("shop", "Shop.", [stock]).side_effects
    assert not tool_user("shop", "Shop.", [tool(stock, read_only=True)]).side_effects


def takes_an_event(event: anyio.Event):
    """Has no JSON form."""


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "give it tools"),
        ({"tools": stock}, "must be a list"),
        ({"tools": [stock, stock]}, "Two tools are named 'stock'"),
        ({"tools": [lambda: 1]}, "another name"),
        ({"tools": [takes_an_event]}, "no JSON form"),
        ({"tools": [stock], "max_steps": 0}, "at least 1"),
        ({"tools": [stock], "description": ""}, "description"),
        ({"model": ScriptedEngine([]), "url": "http://127.0.0.1/v1"}, "not both"),
    ],
)
def test_bad_settings_are_named(options, problem):
    with pytest.raises(InputError, match=problem):
        tool_user(**{"name": "shop", "description": "Shop.", **options})


async def test_a_second_model_is_opened_per_job_unless_it_is_kept(monkeypatch):
    log = []

    class Second(ScriptedEngine):
        async def aclose(self):
            await anyio.lowlevel.checkpoint()
            log.append("closed")

    async def open_second(model, url):
        log.append(model)
        return Second(["Yes.", "Yes."])

    monkeypatch.setitem(tool_user.__globals__, "open_engine", open_second)
    expert = tool_user("expert", "Hard questions.", model="large")
    job = Job("job-1", "shop", "Sam", (), ScriptedEngine([]), print)
    await ask_delegate(expert, "Is it?", job)
    assert log == ["large", "closed"]
    async with keep_open(Agent("Ada", delegates=[expert])):
        assert [(await ask_delegate(expert, "Is it?", job)).text for _ in range(2)] == ["Yes.", "Yes."]
    assert log == ["large", "closed"] * 2


async def test_a_model_that_hangs_while_opening_is_opened_afresh_for_the_next_job(monkeypatch):
    async def open_second(model, url):
        if not first_job.cancel_called:
            first_job.cancel()
            await anyio.sleep_forever()
        return ScriptedEngine(["Yes."])

    monkeypatch.setitem(tool_user.__globals__, "open_engine", open_second)
    expert = tool_user("expert", "Hard questions.", model="large")
    job = Job("job-1", "shop", "Sam", (), ScriptedEngine([]), print)
    async with keep_open(Agent("Ada", delegates=[expert])):
        with anyio.CancelScope() as first_job:
            await ask_delegate(expert, "Is it?", job)
        with anyio.fail_after(60):
            assert (await ask_delegate(expert, "Is it?", job)).text == "Yes."


async def test_closing_one_room_does_not_take_a_shared_model_from_another(monkeypatch):
    began, go_on, closed = anyio.Event(), anyio.Event(), []

    class Second(ScriptedEngine):
        async def generate(self, request, emit):
            began.set()
            await go_on.wait()
            assert not closed
            return await super().generate(request, emit)

        async def aclose(self):
            closed.append(self)

    async def open_second(model, url):
        return Second(["Yes."])

    monkeypatch.setitem(tool_user.__globals__, "open_engine", open_second)
    ada = Agent("Ada", delegates=[tool_user("expert", "Hard questions.", model="large")])
    async with Runtime(ScriptedEngine(["</response> </delegation> Is it?", "</response> It is."])) as runtime:
        older, newer = await runtime.room("older", [ada]), await runtime.room("newer", [ada])
        events = await newer.say("Sam", "Ada, is it?")
        await began.wait()
        await older.aclose()
        await anyio.wait_all_tasks_blocked()
        go_on.set()
        assert [event.text async for event in events if event.type == "result"] == ["Yes."]
    assert len(closed) == 1


async def test_a_room_hears_progress_and_the_answer():
    engine = ScriptedEngine(
        [
            "</response> One moment. </delegation> How many kettles?",
            call("stock", product="kettle"),
            "12 kettles.",
            "</response> We have 12.",
        ]
    )
    ada = Agent("Ada", delegates=[tool_user("shop", "Stock.", [tool(stock, read_only=True)])])
    async with Runtime(engine) as runtime:
        room = await runtime.room("shop", [ada])
        events = [event async for event in await room.say("Sam", "Ada, how many kettles?")]
    told = [(event.type, event.text) for event in events if event.type in ("progress", "result", "response")]
    assert told == [("progress", "Calling stock"), ("result", "12 kettles."), ("response", "We have 12.")]
