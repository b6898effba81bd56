import subprocess
import sys
import threading

import anyio
import pytest

from chimein import Agent, Delegate, Runtime, ScriptedEngine, calculator
from chimein.agents import Router, embedding, routing, warm_router
from chimein.agents.routing import Match
from chimein.errors import EngineError, InputError

pytestmark = pytest.mark.anyio
OFFICE = {"tickets": "Bug tracker.", "deploy": "Ships releases.", "hr": "Leave and payroll."}


@pytest.mark.parametrize(
    ("question", "to"),
    [
        ("how many open bugs do we have", "tickets"),
        ("roll back the last release", "deploy"),
        ("why was my salary lower this month", "hr"),
        ("write me a haiku about autumn", None),
        ("good morning everyone", None),
        (" ", None),
    ],
)
async def test_descriptions_alone_route_a_question(question, to):
    assert await Router(OFFICE).route(question) == to


async def test_examples_teach_what_a_description_does_not_say():
    descriptions, question = {**OFFICE, "zed": "Our in-house system."}, "which train goes to the airport"
    assert await Router(descriptions).route(question) != "zed"
    assert await Router(descriptions, examples={"zed": ["when is the next train"]}).route(question) == "zed"


async def test_a_delegate_with_side_effects_is_never_a_guess():
    twins = {"north": "Lights in the north wing.", "south": "Lights in the south wing."}
    assert await Router(twins).route("turn off the lights") in twins
    careful = Router(twins, side_effects=set(twins))
    assert await careful.route("turn off the lights", delegated=True) is None
    assert await careful.route("turn off the lights in the south wing") == "south"


async def test_a_question_that_was_delegated_needs_only_a_loose_match():
    router = Router(OFFICE)
    vague = [
        "who is on it",
        "is it out yet",
        "how many do I get",
        "who owns PROJ-231",
        "is Friday free",
        "undo",
    ]
    strict = {question for question in vague if await router.route(question)}
    loose = {question for question in vague if await router.route(question, delegated=True)}
    assert strict < loose


async def test_odd_questions_are_taken():
    assert await Router(OFFICE).route("open bugs \ud800 " * 100_000) == "tickets"
    assert await Router({}).route("open bugs") is None


async def test_the_model_loads_once_and_off_the_event_loop(monkeypatch):
    threads = set()

    def watched(model, texts):
        threads.add(threading.current_thread())
        return embedding.embed(model, texts)

    await Router(OFFICE).warm()
    loads = embedding._load.cache_info().misses
    monkeypatch.setattr(routing, "embed", watched)
    await Router(OFFICE).route("open bugs")
    assert threads
    assert threading.current_thread() not in threads
    assert embedding._load.cache_info().misses == loads


async def test_questions_that_wait_for_the_model_leave_threads_for_other_work(monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(Router, "_score", lambda self, question, chat: loaded.wait(60) and Match({"hr": 1.0}))
    pool = anyio.to_thread.current_default_thread_limiter()
    async with anyio.create_task_group() as tasks:
        routes = [tasks.start_soon(Router(OFFICE).route, "payday") for _ in range(int(pool.total_tokens))]
        await anyio.wait_all_tasks_blocked()
        taken = pool.borrowed_tokens
        loaded.set()
    assert taken == 0
    assert {route.return_value for route in routes} == {"hr"}


def test_making_a_router_imports_nothing_heavy():
    code = (
        "import sys; from chimein.agents import Router; Router({'a': 'b'});"
        "print({'torch', 'transformers', 'mcp'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


async def test_a_model_that_cannot_load_is_named_and_a_lone_delegate_needs_none(monkeypatch, tmp_path):
    monkeypatch.setenv("CHIMEIN_ROUTER_MODEL", str(tmp_path))
    await warm_router(Agent("Ada", delegates=[calculator]))
    with pytest.raises(EngineError, match="Cannot load the model"):
        await Router(OFFICE).route("open bugs")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"descriptions": {"hr": " "}}, "needs a description"),
        ({"descriptions": OFFICE, "side_effects": {"deplo"}}, "'deplo' is not one of"),
        ({"descriptions": OFFICE, "examples": {"hr": "when is payday"}}, "must be lists"),
    ],
)
def test_bad_settings_are_named(options, problem):
    with pytest.raises(InputError, match=problem):
        Router(**options)


@pytest.mark.parametrize(
    ("question", "to"),
    [("What is 48 times 129?", "calculator"), ("Ship the release", "deploy"), ("Tell me a joke", None)],
)
async def test_a_room_routes_what_the_agent_delegates(question, to):
    deploy = Delegate(
        lambda question: "Shipped.", name="deploy", description="Ships releases.", side_effects=True
    )
    engine = ScriptedEngine([f"</response> One moment. </delegation> {question}", "</response> There."])
    async with Runtime(engine) as runtime:
        room = await runtime.room("office", [Agent("Ada", delegates=[calculator, deploy])])
        events = [event async for event in await room.say("Sam", f"Ada, {question}")]
    assert [event.to for event in events if event.type == "delegate"] == [to]
