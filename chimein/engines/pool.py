"""Several servers of one model, as one engine."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Self
from uuid import uuid4

import anyio

from chimein import parsers
from chimein.engines.base import Emit, Engine, Request
from chimein.errors import EngineError, EngineUnavailableError, RefusedRequestError
from chimein.log import log

REST_SECONDS = 30.0


def affinity(key: str, member: str) -> bytes:
    """Give each key to the member with the highest. If a member leaves, only its own keys move."""
    return sha256(f"{member}\n{key}".encode()).digest()


@dataclass(slots=True)
class _Member:
    url: str = field(repr=False)
    engine: Engine | None = None
    rests_until: float = 0.0
    connecting: anyio.Lock = field(default_factory=anyio.Lock)


class EnginePool(Engine):
    """A room sticks to one server, which has its cache, and uses another while that one is failing."""

    def __init__(self, urls: Sequence[str], connect: Callable[[str], Awaitable[Engine]]) -> None:
        self.name = ""
        self._members = [_Member(url) for url in dict.fromkeys(urls)]
        self._connect = connect

    async def open(self) -> Self:
        """One server must be up. The others join when they are."""
        try:
            engines = await self._reachable()
            if len(names := {engine.name for engine in engines}) > 1:
                raise EngineError(f"The servers must serve one model, not {' and '.join(sorted(names))}.")
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self.aclose()
            raise
        self.name, self.context = engines[0].name, min(engine.context for engine in engines)
        self.keeps_cache = all(engine.keeps_cache for engine in engines)
        return self

    async def generate(self, request: Request, emit: Emit) -> bool:
        began = False

        def pass_on(event: parsers.Event) -> None:
            nonlocal began
            began = True
            emit(event)

        # Once output has been passed on, another server would repeat it.
        return await self._fail_over(request, lambda each: each.generate(request, pass_on), lambda: not began)

    async def score(self, request: Request, choices: Sequence[str]) -> list[float] | None:
        return await self._fail_over(request, lambda each: each.score(request, choices))

    async def p_end(self, request: Request, marks: Sequence[str] = ()) -> float | None:
        return await self._fail_over(request, lambda each: each.p_end(request, marks))

    def render(self, request: Request) -> str | None:
        return next((member.engine.render(request) for member in self._members if member.engine), None)

    async def warm(self, request: Request) -> None:
        await self._fail_over(request, lambda each: each.warm(request))

    async def check(self) -> None:
        """One server is enough. All are asked at once, so that a hung one cannot hide the rest."""
        failures: list[EngineError] = []

        async def ask(member: _Member) -> None:
            try:
                await (await self._engine(member)).check()
                asking.cancel_scope.cancel()
            except EngineError as error:
                failures.append(error)

        async with anyio.create_task_group() as asking:
            for member in self._members:
                asking.start_soon(ask, member)
        if len(failures) == len(self._members):
            raise _combined(failures)

    async def aclose(self) -> None:
        for member in self._members:
            if member.engine:
                await member.engine.aclose()

    async def _reachable(self) -> list[Engine]:
        engines: list[Engine] = []
        failures: list[EngineError] = []
        for member in self._members:
            try:
                engines.append(await self._engine(member))
            except EngineError as error:
                failures.append(error)
                self._rest(member)
        if not engines:
            raise _combined(failures)
        return engines

    async def _engine(self, member: _Member) -> Engine:
        async with member.connecting:
            if member.engine is None:
                try:
                    engine = await self._connect(member.url)
                except EngineError as error:
                    if not self.name:
                        raise
                    # Errors at start-up name the server, and these are shown to everyone in a room.
                    log.warning("server_not_joined", because=str(error))
                    raise EngineUnavailableError("One of the model's servers is not up yet.") from None
                if self.name not in ("", engine.name):
                    await engine.aclose()
                    raise EngineError(f"A server has come up with {engine.name}, and not {self.name}.")
                engine.usage, member.engine = self.usage, engine
            return member.engine

    async def _fail_over[T](
        self,
        request: Request,
        call: Callable[[Engine], Awaitable[T]],
        allowed: Callable[[], bool] = lambda: True,
    ) -> T:
        room, now = request.key.partition("\n")[0] or uuid4().hex, time.monotonic()
        order = sorted(self._members, key=lambda each: (each.rests_until <= now, affinity(room, each.url)))
        failures: list[EngineError] = []
        for member in reversed(order):
            try:
                result = await call(await self._engine(member))
            except RefusedRequestError:
                raise
            except EngineError as error:
                if not allowed():
                    self._rest(member)
                    raise
                failures.append(error)
            else:
                for each in order[len(order) - len(failures) :]:  # So the request was not at fault.
                    self._rest(each)
                return result
        raise _combined(failures)

    def _rest(self, member: _Member) -> None:
        member.rests_until = time.monotonic() + REST_SECONDS
        log.warning("engine_passed_over", number=self._members.index(member) + 1, seconds=REST_SECONDS)


def _combined(failures: Sequence[EngineError]) -> EngineError:
    """It is worth asking again as soon as any one server may be back."""
    text = " ".join(dict.fromkeys(map(str, failures)))
    waits = [each.retry_after for each in failures if isinstance(each, EngineUnavailableError)]
    if not waits:
        return EngineError(text)
    return EngineUnavailableError(text, min(waits, key=lambda wait: wait or 0))
