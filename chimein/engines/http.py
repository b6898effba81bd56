"""Calls to a model server: bounded retries, and errors that say what went wrong."""

import json
import os
import random
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import Any, TypeVar

import anyio
import httpx2

from chimein.errors import ContextOverflowError, EngineError, InputError, RefusedRequestError
from chimein.log import log

T = TypeVar("T")

RETRY_WAITS = (0.1, 0.5)
CONNECT_SECONDS = 5.0
LIST_SECONDS = 10.0
_OVERFLOW_WORDS = (
    "context length",
    "context_length",
    "context size",
    "context window",
    "maximum model length",
)


class NotFoundError(EngineError):
    """The server has no such path or model."""


class _PassingError(EngineError):
    """A failure that another attempt may not meet."""


class Server:
    """An OpenAI-style `/v1` base. `timeout` bounds each wait for the server's next piece of output."""

    def __init__(self, url: str, *, api_key: str | None = None, timeout: float = 120.0) -> None:
        try:
            base = httpx2.URL(url)
        except httpx2.InvalidURL:
            base = httpx2.URL()
        if base.scheme not in ("http", "https") or not base.host:
            raise InputError("The server's URL must look like http://127.0.0.1:8000/v1.")
        if base.path == "/":
            base = base.copy_with(path="/v1")
        self.label = str(base.copy_with(userinfo=b"", query=None))  # Errors are shown and stored.
        key = api_key or os.environ.get("CHIMEIN_MODEL_API_KEY")
        self._timeout = timeout
        self._client = httpx2.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {key.strip()}"} if key else None,
            timeout=httpx2.Timeout(timeout, connect=CONNECT_SECONDS, pool=None),
        )

    async def models(self) -> list[dict[str, Any]]:
        """What the server lists, which is nothing if it has no such call."""
        seconds = min(self._timeout, LIST_SECONDS)

        async def attempt() -> list[dict[str, Any]]:
            reply = await self._checked(await self._client.get("models", timeout=seconds))
            try:
                return [{**model, "id": str(model["id"])} for model in reply.json()["data"]]
            except (ValueError, LookupError, TypeError):
                return []

        try:
            return await self._retry(attempt, seconds)
        except NotFoundError:
            return []

    async def post(self, path: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        """Send `body`, and give the JSON reply to `read`."""

        async def attempt() -> T:
            return read((await self._checked(await self._client.post(path, json=body))).json())

        return await self._retry(attempt, self._timeout)

    async def stream(
        self,
        path: str,
        body: dict[str, Any],
        take: Callable[[Any], bool],
        count: Callable[[Any], None] = lambda usage: None,
    ) -> str:
        """Give each streamed choice to `take`, until it returns False. Returns the reason for finishing."""
        began = False

        async def attempt() -> str:
            nonlocal began
            reason = None
            # A read timeout is not enough: a hung server's proxy may go on sending keep-alives.
            with anyio.fail_after(self._timeout) as wait:
                async with (
                    self._client.sse(path, method="POST", json={**body, "stream": True}) as source,
                    aclosing(self._chunks(source)) as chunks,
                ):
                    async for chunk in chunks:
                        if chunk is None:
                            reason = reason or "stop"
                        elif choice := self._choice(chunk, count):
                            began, wait.deadline = True, anyio.current_time() + self._timeout
                            if not take(choice):
                                return "length"
                            reason = choice.get("finish_reason") or reason
            if reason not in ("stop", "length", "tool_calls", "eos", "eos_token", "stop_sequence"):
                raise _PassingError(f"{self.label} broke off its reply ({reason or 'no reason given'}).")
            return str(reason)

        # Once output has been passed on, another attempt would repeat it.
        return await self._retry(attempt, self._timeout, allowed=lambda: not began)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _chunks(self, source: httpx2.EventSource) -> AsyncGenerator[Any]:
        """Each JSON chunk, and None for the end. A server that does not stream sends one."""
        reply = await self._checked(source.response)
        if reply.headers.get("content-type", "").startswith("application/json"):
            whole = json.loads(await reply.aread())
            if not whole.get("error") and not whole.get("choices"):
                raise ValueError("it has no choices")
            yield whole
            yield None
            return
        async with aclosing(aiter(source)) as events:  # type: ignore[type-var]
            async for event in events:
                if event.data:
                    yield None if event.data == "[DONE]" else json.loads(event.data)

    async def _retry(
        self, attempt: Callable[[], Awaitable[T]], seconds: float, allowed: Callable[[], bool] = lambda: True
    ) -> T:
        for wait in RETRY_WAITS:
            try:
                return await self._explained(attempt, seconds)
            except _PassingError:
                if not allowed():
                    raise
                log.info("retrying", server=self.label, after=wait)
                await anyio.sleep(wait * random.uniform(1, 1.5))
        return await self._explained(attempt, seconds)

    async def _explained(self, attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
        try:
            return await attempt()
        except (TimeoutError, httpx2.ReadTimeout, httpx2.WriteTimeout) as error:
            raise EngineError(f"{self.label} timed out: no reply for {seconds:g} seconds.") from error
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise _PassingError(f"Cannot connect to {self.label} ({error}). Is it running?") from error
        except (httpx2.SSEError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise EngineError(f"{self.label} sent a reply that is not OpenAI's shape: {error}") from error
        except httpx2.RequestError as error:
            raise _PassingError(f"The connection to {self.label} was lost: {error!r}") from error

    def _choice(self, chunk: Any, count: Callable[[Any], None]) -> Any:
        count(chunk.get("usage"))
        if chunk.get("error"):
            raise self._failure(500, json.dumps(chunk["error"], ensure_ascii=False))
        return next(iter(chunk.get("choices") or ()), None)

    async def _checked(self, reply: httpx2.Response) -> httpx2.Response:
        if reply.is_success:
            return reply
        await reply.aread()
        raise self._failure(reply.status_code, reply.text)

    def _failure(self, status: int, body: str) -> EngineError:
        text = f"{self.label} answered HTTP {status}: {' '.join(body[:400].split())}"
        if any(words in body.lower() for words in _OVERFLOW_WORDS):
            return ContextOverflowError(text)
        if status in (401, 403):  # The body may quote the key.
            return EngineError(f"{self.label} answered HTTP {status}. Put its key in CHIMEIN_MODEL_API_KEY.")
        if status in (404, 405, 501):
            return NotFoundError(text)
        if status in (400, 413, 422):
            return RefusedRequestError(text)
        return _PassingError(text) if status in (408, 429) or status >= 500 else EngineError(text)
