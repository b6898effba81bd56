"""Reasoning and tools on real models of two families. Each needs about 7 GB of memory."""

import pytest

from chimein import Agent, Runtime, open_engine, parsers
from chimein.agents import tool, tool_user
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
