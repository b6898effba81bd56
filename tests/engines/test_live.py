"""Real models and servers. CHIMEIN_TEST_URL names a server, and CHIMEIN_TEST_ENGINE the backend."""

import os

import anyio
import pytest

from chimein import Agent, Runtime, calculator, open_engine, parsers
from chimein.engines import Request

pytestmark = [pytest.mark.live, pytest.mark.anyio]


@pytest.fixture(scope="module")
async def engine():
    url, backend = os.environ.get("CHIMEIN_TEST_URL"), os.environ.get("CHIMEIN_TEST_ENGINE", "auto")
    async with await open_engine(os.environ.get("CHIMEIN_TEST_MODEL"), url=url, backend=backend) as engine:
        yield engine


async def test_the_agent_stays_quiet_answers_and_delegates(engine):
    conversation = [
        ("sam", "Lee, did you feed the cat?", ["silence"], None),
        ("lee", "Yes, this morning.", ["silence"], None),
        ("sam", "Ada, what is the capital of Portugal?", ["response"], "Lisbon"),
        ("lee", "Ada, what is 48213 times 9931?", ["delegate", "result", "response"], "478803303"),
    ]
    async with Runtime(engine) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada", delegates=[calculator])])
        for speaker, text, kinds, answer in conversation:
            events = [event async for event in await room.say(speaker, text) if event.seq][1:]
            assert [event.type for event in events] == kinds
            assert answer is None or answer in events[-1].text


async def test_a_cancelled_turn_changes_neither_scores_nor_text(engine):
    story = {"role": "user", "content": "Tell me a long story about a lighthouse and its keeper. " * 8}
    request = Request([story], key="story", max_tokens=10)

    async def run():
        events = []
        scores = await engine.score(request, ["</response>", "</silence>"])
        await engine.generate(request, events.append)
        return scores, parsers.collect(events).content

    cold_scores, cold_text = await run()
    with anyio.CancelScope() as turn:
        await engine.generate(Request([story], key="story"), lambda event: turn.cancel())
    scores, text = await run()
    assert text == cold_text != ""
    # In 8 or 16 bits, rounding depends a little on how the prompt was divided between passes.
    assert scores == (cold_scores and pytest.approx(cold_scores, abs=0.05))
