"""Reasoning and tools on real models of two families. Each needs about 7 GB of memory."""

import pytest

from chimein import Job, open_engine, parsers
from chimein.agents import tool, tool_user
from chimein.agents.calling import ask
from chimein.engines import Request

pytestmark = [pytest.mark.live, pytest.mark.anyio]


@pytest.fixture(scope="module", params=["HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"])
async def engine(request):
    async with await open_engine(request.param, dtype="bfloat16") as engine:
        yield engine


async def test_it_reasons_beside_a_system_message_and_says_only_the_answer(engine):
    messages = [
        {"role": "system", "content": "You are Ada, in a group chat. Answer in one short sentence."},
        {"role": "user", "content": "sam: Ada, what is 17 plus 25?"},
    ]
    events = []
    assert await engine.generate(Request(messages, thinking=True, reasoning_tokens=300), events.append)
    parsed = parsers.collect(events)
    assert parsed.reasoning
    assert "42" in parsed.content
    assert "<" not in parsed.content


@pytest.mark.parametrize("thinking", [False, True])
async def test_a_tool_runs_and_its_result_is_put_in_words(engine, thinking):
    asked = []

    def stock(product: str) -> int:
        """How many of a product are in stock."""
        asked.append(product)
        return 4817

    shop = tool_user("shop", "What is in stock.", [tool(stock, read_only=True)], thinking=thinking)
    answer = await ask(shop, "How many mugs do we have?", Job("job", "shop", "sam", (), engine, print))
    assert asked in (["mug"], ["mugs"])
    assert "4817" in answer.text.replace(",", "")
    assert "mug" in answer.text
    assert "<" not in answer.text
