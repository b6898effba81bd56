from contextlib import asynccontextmanager

import anyio
import pytest

from chimein import Agent, Runtime, ScriptedEngine
from chimein.voice import VoiceSettings

QUICK = {"short_wait": 0.02, "wait": 0.02, "long_wait": 0.1}


@pytest.fixture
def voice_room():
    """Opens a room on a script, with short waits. `await room.next(type)` reads up to such an event."""

    @asynccontextmanager
    async def opener(script, agent=None, **voice):
        engine = ScriptedEngine(script)
        async with Runtime(engine, voice=VoiceSettings(**QUICK | voice)) as runtime:
            room = await runtime.room("kitchen", [agent or Agent("Ada")])
            events = room.events()

            async def read_up_to(type):
                with anyio.fail_after(30):
                    while (event := await anext(events)).type != type:
                        room.passed.append(event.type)
                return event

            room.next, room.passed = read_up_to, []
            yield room

    return opener
