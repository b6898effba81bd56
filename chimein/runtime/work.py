"""The tasks that carry out one room's commands."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from chimein.core.commands import (
    Command,
    LogFault,
    Prefill,
    Review,
    Route,
    RunJob,
    Stop,
    Summarise,
    Think,
    Warm,
)
from chimein.core.core import Core
from chimein.core.inputs import Summarised
from chimein.core.speech.commands import JudgeEnding
from chimein.engines import Engine
from chimein.errors import StoreError
from chimein.runtime import effects, memory
from chimein.runtime.endings import judge_ending
from chimein.runtime.recall import Recall


class Work:
    def __init__(
        self, room: str, core: Core, engine: Engine, recall: Recall, tasks: TaskGroup, post: effects.Post
    ) -> None:
        self._room = room
        self._core = core
        self._engine = engine
        self._recall = recall
        self._tasks = tasks
        self._post = post
        self._running: dict[int | str, anyio.CancelScope] = {}

    def perform(self, command: Command) -> None:
        engine, post = self._engine, self._post
        match command:
            case Think():
                self._stop("warm")  # The turn takes over the cache, as far as it has been filled.
                self._spawn(id(command), lambda: effects.think(engine, command, post, self._recall.look_up))
            case Route():
                self._spawn(id(command), lambda: effects.route(command, post))
            case Review():
                self._spawn(id(command), lambda: effects.review(command, post))
            case RunJob():
                self._spawn(id(command), lambda: effects.run_job(engine, command, post))
            case Summarise():
                self._spawn(id(command), lambda: self._summarise(command))
            case Warm():
                self._spawn("warm", self.read_ahead)
            case Prefill():
                self._spawn("warm", lambda: effects.warm(engine, command.request))
            case JudgeEnding():
                self._spawn(f"ending {command.speaker}", lambda: judge_ending(engine, command, post))
            case LogFault():
                effects.log_fault("turn_failed", command.error, room=self._room)
            case Stop():
                self._stop(id(command.work))

    async def read_ahead(self, summarised: Summarised | None = None) -> None:
        for agent in self._core.agents:
            await effects.warm(self._engine, self._core.prompt_ahead(agent.name, summarised))

    def index_old_lines(self, upto: int) -> None:
        """Ahead of the first question that needs them, which meets any fault again and reports it."""

        async def index() -> None:
            with suppress(StoreError):
                await self._recall.catch_up(upto)

        self._spawn("index", index)

    def close(self) -> None:
        self._post = lambda _: None  # It leads back to the actor, which could not be freed at once.
        for key in list(self._running):
            self._stop(key)

    async def _summarise(self, work: Summarise) -> None:
        done = Summarised(work.upto, None, work.number)
        with suppress(StoreError):  # The core asks again.
            whole = await self._recall.reread(work) if work.reread else work
            done = Summarised(work.upto, await memory.remember(self._engine, whole), work.number)
        if done.memory is not None:
            await self.read_ahead(done)
        self._post(done)

    def _spawn(self, key: int | str, work: Callable[[], Awaitable[None]]) -> None:
        """It takes the place of any earlier work with that key."""

        async def run() -> None:
            with scope:
                if not scope.cancel_called:
                    await work()
            if self._running.get(key) is scope:
                del self._running[key]

        self._stop(key)
        # The task's own handle would form a reference cycle with the traceback of its cancellation.
        scope = self._running[key] = anyio.CancelScope()
        self._tasks.start_soon(run, name=self._room)

    def _stop(self, key: int | str) -> None:
        if scope := self._running.pop(key, None):
            scope.cancel()
