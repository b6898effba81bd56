"""What the connector tests share."""

from base64 import b64decode, b64encode
from collections import deque
from contextlib import asynccontextmanager

import anyio

from chimein import Agent, Runtime, ScriptedEngine
from chimein.connectors import connect

PATIENCE = 30
PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
FRAME = f"data:image/png;base64,{b64encode(PNG).decode()}"


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not (value := condition()):  # noqa: ASYNC110
            await anyio.sleep(0.01)
    return value


def when_called(situation):
    """A policy that does not depend on the cues' weights."""
    return situation.cue.direct


def never(_):
    return False


def slow_agent():
    """An agent whose answer waits for the event, and the model's outputs for it."""
    go_on = anyio.Event()

    async def weather(question: str) -> str:
        """Forecasts."""
        await go_on.wait()
        return "Rain."

    outputs = ["</response> Checking. </delegation> Rain today?", "</response> Rain."]
    return [Agent("Ada", delegates=[weather])], outputs, go_on


@asynccontextmanager
async def running(network, outputs=(), *, agents=None, store=None, decide=when_called):
    async with (
        Runtime(ScriptedEngine(outputs), store=store, decide=decide) as runtime,
        anyio.create_task_group() as tasks,
    ):
        await tasks.start(connect, network, runtime, agents or [Agent("Ada")])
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


class RecordedApi:
    """What the stand-ins for Slack and Telegram share."""

    def __init__(self):
        self.calls = []
        """Each call that succeeded, as its method and arguments."""
        self.failures = {}
        """By method, a queue of answers to give in place of success."""

    def fail(self, method, *answers):
        self.failures[method] = deque(answers)

    async def called(self, method, count=1):
        def made():
            return [arguments for name, arguments in self.calls if name == method]

        await until(lambda: len(made()) >= count)
        return made()
