from contextlib import asynccontextmanager

import pytest

from chimein import Agent, Runtime, ScriptedEngine


@pytest.fixture
def open_room():
    """Opens a room on a script. `room.engine` is the engine, and `await room.log()` the stored events."""

    @asynccontextmanager
    async def opener(script, *agents, **settings):
        engine = ScriptedEngine(script) if isinstance(script, list) else script
        async with Runtime(engine, **settings) as runtime:
            room = await runtime.room("kitchen", agents or [Agent("Ada")])

            async def log(*types):
                await room.settled()
                facts = await runtime.journal.read("kitchen", limit=-1)
                return [fact for fact in facts if not types or fact.type in types]

            room.engine, room.log = engine, log
            yield room

    return opener
