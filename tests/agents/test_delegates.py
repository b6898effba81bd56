import threading
from contextlib import suppress
from functools import partial

import anyio
import pytest

from chimein import Agent, Answer, Delegate, Job, ScriptedEngine, calculator
from chimein.agents import calling, tool
from chimein.agents.calling import ask as ask_delegate
from chimein.errors import DelegateError, InputError

pytestmark = pytest.mark.anyio
JOB = Job("job-1", "shop", "Sam", (), ScriptedEngine([]), print)


def test_a_delegate_takes_its_name_and_description_from_the_function():
    def weather(city, question):
        """Current weather
        and forecasts.

        Details for programmers."""

    delegate = Delegate(partial(weather, "Oslo"))
    assert (delegate.name, delegate.description) == ("weather", "Current weather and forecasts.")
    with pytest.raises(InputError, match="one question"):
        Agent("Ada", delegates=[weather])
    with pytest.raises(InputError, match="docstring"):
        Agent("Ada", delegates=[lambda question: ""])


def count(question):
    """Yields."""
    yield question


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: Delegate(str.upper, examples="Is it loud?"), "list of questions"),
        (lambda: Delegate(str.upper, rephrasings=("hi", "HI")), "pairs"),
        (lambda: Delegate(partial(count)), "'count' must return its answer"),
        (lambda: Answer("Rain.", media="https://example.com/radar.png"), "list of URLs"),
        (lambda: Agent("Ada", delegates=calculator), "must be a list"),
    ],
)
def test_bad_settings_are_named(make, problem):
    with pytest.raises(InputError, match=problem):
        make()


def ask_as_delegate(function):
    return ask_delegate(Delegate(function), "Well?", JOB)


def ask_as_tool(function):
    return tool(function).run({"question": "Well?"}, JOB)


@pytest.mark.parametrize("ask", [ask_as_delegate, ask_as_tool])
async def test_hung_calls_hold_a_bounded_number_of_threads_and_stop_nothing_else(ask, monkeypatch):
    monkeypatch.setattr(calling, "MAX_THREADS", 2)
    release = threading.Event()

    def archive(on_start, question):
        """Hangs."""
        anyio.from_thread.run_sync(on_start)
        release.wait(60)
        return "Found."

    try:
        for _ in range(2):
            with anyio.CancelScope() as job:
                await ask(partial(archive, job.cancel))
        with pytest.raises(DelegateError, match="archive has 2 calls that have not returned"):
            await ask(partial(archive, list))
        assert (await ask_delegate(calculator, "2 + 2", JOB)).text == "2 + 2 = 4"
    finally:
        release.set()
    answer = None
    with anyio.fail_after(60):
        while answer is None:
            with suppress(DelegateError):
                answer = await ask(partial(archive, list))
    assert answer.text == "Found."


def test_a_delegate_may_have_hints_that_only_type_checkers_can_read():
    def weather(question: str, job: NotImported) -> str:  # noqa: F821
        """Forecasts."""

    assert Delegate(weather).takes_job
