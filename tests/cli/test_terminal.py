import io

import anyio
import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output.plain_text import PlainTextOutput

from chimein import Agent, Runtime, ScriptedEngine
from chimein.cli.terminal import Terminal


@pytest.mark.anyio
async def test_pasted_lines_are_said_and_answered_until_ctrl_c():
    screen = io.StringIO()
    with create_pipe_input() as keys, create_app_session(keys, PlainTextOutput(screen)), anyio.fail_after(30):
        async with Runtime(ScriptedEngine(["</response> Lisbon."])) as runtime:
            room = await runtime.room("kitchen", [Agent("Ada")])
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(Terminal(room, why=True).run, "scripted", [], room.events())
                keys.send_text("\x1b[200~lee: Sam, hello\nsam: Ada, the capital of Portugal?\x1b[201~\r")
                async for event in room.events():
                    if event.type == "response":
                        break
                keys.send_text("\x03")
            stored = await runtime.journal.read("kitchen")
    assert [fact.speaker for fact in stored if fact.type == "message"] == ["lee", "sam"]
    assert "Ada: Lisbon." in screen.getvalue()
    assert "to speak: addressed to the agent" in screen.getvalue()
