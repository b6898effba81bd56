"""Testing a bot without a model: `pytest examples/scripted_test.py`."""

import pytest

from chimein import Agent, Runtime, ScriptedEngine, calculator


@pytest.mark.anyio
async def test_ada_passes_on_the_exact_figure() -> None:
    engine = ScriptedEngine(
        ["</response> One moment. </delegation> 17.5% of 2340", "</response> 409.5, Sam."]
    )
    async with Runtime(engine) as runtime:
        room = await runtime.room("shop", agents=[Agent("Ada", delegates=[calculator])])
        events = [event async for event in await room.say("sam", "Ada, what is the VAT on 2340?")]
    assert [event.text for event in events if event.type == "response"] == ["409.5, Sam."]
    assert not engine.unused
