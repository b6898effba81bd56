"""Calls to a model server: bounded retries, and errors that say what went wrong."""

import json
import os
import random
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import aiohttp
import anyio
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong
from pydantic_core import to_json
from yarl import URL

from chimein.errors import ContextOverflowError, EngineError, InputError, RefusedRequestError
from chimein.log import log

T = TypeVar("T")

RETRY_WAITS = (0.1, 0.5)
CONNECT_SECONDS = 5.0
LIST_SECONDS = 10.0
LINGER_SECONDS = 0.05
MAX_REPLY_BYTES = 16_000_000
_OVERFLOW_WORDS = (
    "context length",
    "context_length",
    "context size",
    "context window",
    "maximum model length",
)
_LOST = (aiohttp.ClientError, HttpProcessingError)


class NotFoundError(EngineError):
    """The server has no such path or model."""


class _PassingError(EngineError):
    """A failure that another attempt may not meet."""


class Server:
    """An OpenAI-style `/v1` base. `timeout` bounds each wait for the server's next piece of output."""

    def __init__(self, url: str, *, api_key: str | None = None, timeout: float = 120.0) -> None:
        if (base := _web_address(url)) is None:
            raise InputError("The server's URL must look like http://127.0.0.1:8000/v1.")
        self._base = base.with_path("/v1", keep_query=True) if base.path == "/" else base
        self.label = str(self._base.with_user(None).with_query(None))  # Errors are shown and stored.
        self._timeout = timeout
        # These go with each request, since aiohttp would show a session's headers to a proxy.
        self._headers = {"Content-Type": "application/json"}
        if (key := (api_key or os.environ.get("CHIMEIN_MODEL_API_KEY", "")).strip()) and not base.user:
            if not (key.isascii() and key.isprintable()):
                raise InputError("The model's API key must be one line of ASCII.")
            self._headers["Authorization"] = f"Bearer {key}"
        self._client = aiohttp.ClientSession(
            proxy=_proxy_for(base),
            # With no limit here, requests queue at the server, which knows their priority.
            connector=aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context()),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        )

    async def models(self) -> list[dict[str, Any]]:
        """What the server lists, which is nothing if it has no such call."""
        seconds = min(self._timeout, LIST_SECONDS)

        async def attempt() -> list[dict[str, Any]]:
            with anyio.fail_after(seconds):
                async with self._request("models") as reply:
                    listing = await _whole(reply)
            try:
                return [{**model, "id": str(model["id"])} for model in json.loads(listing)["data"]]
            except (ValueError, LookupError, TypeError):
                return []

        try:
            return await self._retry(attempt, seconds)
        except NotFoundError:
            return []

    async def post(self, path: str, body: dict[str, Any], read: Callable[[Any], T]) -> T:
        """Send `body`, and give the JSON reply to `read`."""
        data = to_json(body)

        async def attempt() -> T:
            with anyio.fail_after(self._timeout):
                async with self._request(path, data) as reply:
                    return read(json.loads(await _whole(reply)))

        return await self._retry(attempt, self._timeout)

    async def stream(
        self,
        path: str,
        body: dict[str, Any],
        take: Callable[[Any], bool],
        count: Callable[[Any], None] = lambda usage: None,
    ) -> str:
        """Give each streamed choice to `take`, until it returns False. Returns the reason for finishing."""
        data, began = to_json({**body, "stream": True}), False

        async def attempt() -> str:
            nonlocal began
            reason = None
            # A read timeout is not enough: a hung server's proxy may go on sending keep-alives.
            with anyio.fail_after(self._timeout) as wait:
                async with self._request(path, data) as reply, aclosing(_chunks(reply)) as chunks:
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
        await self._client.close()

    @asynccontextmanager
    async def _request(self, path: str, data: bytes | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving the block before the reply has ended hangs up, which stops the model."""
        url = (self._base / path).with_query(self._base.query)
        async with self._client.request(
            "POST" if data else "GET", url, data=data, headers=self._headers, allow_redirects=False
        ) as reply:
            if reply.status >= 300:
                raise self._failure(reply.status, await _whole(reply))
            try:
                yield reply
            except anyio.get_cancelled_exc_class():
                # A silence is cancelled one token before its end, and a new connection costs a handshake.
                with anyio.move_on_after(LINGER_SECONDS, shield=True), suppress(*_LOST):
                    await reply.content.wait_eof()
                raise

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
        except (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError) as error:
            # The error's own text may hold the proxy's password.
            why = str(error.message if isinstance(error, aiohttp.ClientHttpProxyError) else error.__cause__)
            raise _PassingError(f"Cannot reach {self.label} through the proxy ({why}).") from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            why = str(error.__cause__ or "") or "no answer"
            raise _PassingError(f"Cannot connect to {self.label} ({why}). Is it running?") from error
        except TimeoutError as error:
            raise EngineError(f"{self.label} timed out: no reply for {seconds:g} seconds.") from error
        except aiohttp.ClientResponseError as error:
            raise EngineError(f"{self.label} sent a reply that is not HTTP.") from error
        except _LOST as error:
            raise _PassingError(f"The connection to {self.label} was lost: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise EngineError(f"{self.label} sent a reply that is not OpenAI's shape: {error}") from error

    def _choice(self, chunk: Any, count: Callable[[Any], None]) -> Any:
        count(chunk.get("usage"))
        if chunk.get("error"):
            raise self._failure(500, json.dumps(chunk["error"], ensure_ascii=False))
        return next(iter(chunk.get("choices") or ()), None)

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


def _web_address(text: str) -> URL | None:
    try:
        url = URL(text)
    except ValueError:
        return None
    return url if url.scheme in ("http", "https") and url.host else None


def _proxy_for(url: URL) -> URL | None:
    """aiohttp's own `trust_env` would look this up on a thread for every request."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(str(url.host)) or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    if found := _web_address(proxy if "://" in proxy else f"http://{proxy}"):
        return found
    raise InputError(
        f"The proxy must look like http://proxy:3128. To go without, put {url.host} in NO_PROXY."
    )


async def _whole(reply: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for piece in reply.content.iter_any():
        body += piece
        if len(body) > MAX_REPLY_BYTES:
            raise ValueError(f"it is over {MAX_REPLY_BYTES:,} bytes")
    return body.decode(errors="replace")


async def _chunks(reply: aiohttp.ClientResponse) -> AsyncGenerator[Any]:
    """Each server-sent event's JSON, and None for the end. A server that does not stream sends one."""
    if reply.content_type == "application/json":
        whole = json.loads(await _whole(reply))
        if not whole.get("error") and not whole.get("choices"):
            raise ValueError("it has no choices")
        yield whole
        yield None
        return
    if reply.content_type != "text/event-stream":
        raise ValueError(f"its type is {reply.content_type}")
    event = bytearray()
    try:
        while line := await reply.content.readuntil(max_size=max(MAX_REPLY_BYTES - len(event), 1)):
            if line.startswith(b"data:"):
                event += line.removeprefix(b"data:")
            elif line.isspace() and (data := event.decode(errors="replace").strip()):
                event.clear()
                yield None if data == "[DONE]" else json.loads(data)
    except LineTooLong as error:
        raise ValueError(f"an event is over {MAX_REPLY_BYTES:,} bytes") from error
