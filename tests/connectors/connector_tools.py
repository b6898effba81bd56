"""What the connector tests share."""

from contextlib import asynccontextmanager

import anyio

from chimein import Agent, Runtime, ScriptedEngine
from chimein.connectors import connect

PATIENCE = 30


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not (value := condition()):  # noqa: ASYNC110
            await anyio.sleep(0.01)
    return value


def when_called(situation):
    """A policy that does not depend on the cues' weights."""
    return situation.cue.direct


@asynccontextmanager
async def running(network, outputs=(), *, agents=None, store=None, decide=when_called):
    async with (
        Runtime(ScriptedEngine(outputs), store=store, decide=decide) as runtime,
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(connect, network, runtime, agents or [Agent("Ada")])
        yield runtime
        tasks.cancel_scope.cancel()


async def stored(runtime, room, count, type="message"):
    """The room's stored events of one type, once there are `count` of them."""
    with anyio.fail_after(PATIENCE):
        while True:
            facts = [fact for fact in await runtime.journal.read_recent(room) if fact.type == type]
            if len(facts) >= count:
                return facts
            await anyio.sleep(0.01)
