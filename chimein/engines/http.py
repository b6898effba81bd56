"""Calls to a model server: bounded retries, and errors that anyone may be shown."""

import json
import os
import random
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
import anyio
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong
from pydantic_core import to_json
from yarl import URL

from chimein.engines.complaints import FILTERED, Complaint, NotFoundError
from chimein.errors import EngineError, EngineUnavailableError, InputError, RefusedRequestError
from chimein.log import log

Count = Callable[[int, int, int], None]
"""Takes a call's prompt, cached and output tokens."""

RETRY_WAITS = (0.1, 0.5)
# If a server asks for a longer wait, the caller is told, and can do something else meanwhile.
MAX_WAIT_SECONDS = 5.0
CONNECT_SECONDS = 5.0
LIST_SECONDS = 10.0
LINGER_SECONDS = 0.05
MAX_REPLY_BYTES = 16_000_000
_LOST = (aiohttp.ClientError, HttpProcessingError)
_MISREAD = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_FINISHED = ("stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "end_turn")
_CUT = ("length", "model_length", "max_tokens")


class _StrangeReplyError(ValueError):
    """Its text is ours, unlike that of the errors which reading a strange reply may raise."""


class _TimedOutError(EngineUnavailableError):
    """The caller has waited long enough, so no other attempt is made."""


class Server:
    """An OpenAI-style `/v1` base. `timeout` bounds each wait for the server's next piece of output."""

    def __init__(self, url: str, *, api_key: str | None = None, timeout: float = 120.0) -> None:
        if (base := _web_address(url)) is None:
            raise InputError("The server's URL must look like http://127.0.0.1:8000/v1.")
        self._base = base.with_path("/v1", keep_query=True) if base.path == "/" else base
        self.host = str(base.host_port_subcomponent)
        self._address: str | None = str(self._base.with_user(None).with_query(None))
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

    def hide_address(self) -> None:
        """Errors at start-up are for whoever gave the URL. Later ones are shown to everyone in a room."""
        self._address = None

    @property
    def label(self) -> str:
        return self._address or "The model's server"

    async def models(self) -> list[dict[str, Any]]:
        """What the server lists, which is nothing if it has no such call."""
        listing = await self.get("models")
        try:
            return [{**model, "id": str(model["id"])} for model in listing["data"]]
        except LookupError, TypeError:
            return []

    async def get(self, path: str) -> Any:
        """The JSON at `path`, or None if there is none."""
        seconds = min(self._timeout, LIST_SECONDS)

        async def attempt() -> str:
            with anyio.fail_after(seconds):
                async with self._request(path) as reply:
                    return await _whole(reply)

        try:
            return json.loads(await self._retry(attempt, seconds))
        except NotFoundError, ValueError:
            return None

    async def post[T](self, path: str, body: dict[str, Any], read: Callable[[Any], T], count: Count) -> T:
        """Send `body`, and give the JSON reply to `read`."""
        data = to_json(body)

        async def attempt() -> T:
            with anyio.fail_after(self._timeout):
                async with self._request(path, data) as reply:
                    whole = json.loads(await _whole(reply))
            _count(whole.get("usage"), count)
            return read(whole)

        return await self._retry(attempt, self._timeout)

    async def stream(
        self, path: str, body: dict[str, Any], take: Callable[[Any], bool], count: Count | None = None
    ) -> str:
        """Give each streamed choice to `take`, until it returns False. Returns "stop" or "length"."""
        data, began = to_json({"stream": True, **body}), False

        async def attempt() -> str:
            nonlocal began
            reason = counts = None
            # A read timeout is not enough: a hung server's proxy may go on sending keep-alives.
            with anyio.fail_after(self._timeout) as wait:
                async with self._request(path, data) as reply, aclosing(_chunks(reply)) as chunks:
                    async for chunk in chunks:
                        if chunk is None:
                            reason = reason or "stop"
                            continue
                        groq = chunk.get("x_groq") or {}
                        if chunk.get("error") or chunk.get("object") == "error" or groq.get("error"):
                            raise replace(Complaint.read(200, json.dumps(chunk), {}), after_output=began)
                        counts = chunk.get("usage") or groq.get("usage") or counts  # Each is a running total.
                        if choice := next(iter(chunk.get("choices") or ()), None):
                            began, wait.deadline = True, anyio.current_time() + self._timeout
                            if not take(choice):
                                return "length"
                            reason = choice.get("finish_reason") or reason
            _count(counts, count)
            return self._ending(str(reason).lower())

        # Once output has been passed on, another attempt would repeat it.
        return await self._retry(attempt, self._timeout, allowed=lambda: not began)

    async def aclose(self) -> None:
        await self._client.close()

    @asynccontextmanager
    async def _request(self, path: str, data: bytes | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving the block before the reply has ended hangs up, which stops the model."""
        url = self._base / path if path[0] != "/" else self._base.parent / path[1:]  # Beside /v1.
        url = url.with_query(self._base.query)
        method = "POST" if data else "GET"
        send = partial(
            self._client.request, method, url, data=data, headers=self._headers, allow_redirects=False
        )
        try:
            reply = await send()
        except aiohttp.ClientConnectorError:
            raise
        except aiohttp.ClientOSError, aiohttp.ServerDisconnectedError:
            reply = await send()  # llama.cpp closes the connection after each stream, without saying so.
        async with reply:
            if reply.status >= 300:
                raise Complaint.read(reply.status, await _whole(reply), reply.headers)
            try:
                yield reply
            except anyio.get_cancelled_exc_class():
                # A silence is cancelled one token before its end, and a new connection costs a handshake.
                with anyio.move_on_after(LINGER_SECONDS, shield=True), suppress(*_LOST):
                    await reply.content.wait_eof()
                raise

    async def _retry[T](
        self, attempt: Callable[[], Awaitable[T]], seconds: float, allowed: Callable[[], bool] = lambda: True
    ) -> T:
        for wait in RETRY_WAITS:
            try:
                return await self._explained(attempt, seconds)
            except EngineUnavailableError as error:
                asked = error.retry_after or 0
                if isinstance(error, _TimedOutError) or asked > MAX_WAIT_SECONDS or not allowed():
                    raise
            await anyio.sleep(asked + wait * random.uniform(1, 1.5))
        return await self._explained(attempt, seconds)

    async def _explained[T](self, attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
        try:
            return await attempt()
        except Complaint as complaint:
            self._log(status=complaint.status, **complaint.labels)
            raise complaint.as_error(self.label) from complaint
        except (*_LOST, *_MISREAD, TimeoutError) as error:
            self._log(error=type(error).__name__)
            # The error's own text may hold the URL, a proxy's password or part of the reply.
            raise self._explain(error, seconds) from None

    def _log(self, **fields: object) -> None:
        """At start-up the error itself reaches the operator."""
        (log.info if self._address else log.warning)("server_error", host=self.host, **fields)

    def _explain(self, error: BaseException, seconds: float) -> EngineError:
        where = self._address or "the model's server"
        cause = error.message if isinstance(error, aiohttp.ClientHttpProxyError) else error.__cause__
        why = f" ({str(cause or '') or 'no answer'})" if self._address else ""  # It names the address too.
        match error:
            case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
                return EngineUnavailableError(f"Cannot reach {where} through the proxy{why}.")
            case aiohttp.ClientConnectorError() | aiohttp.ConnectionTimeoutError():
                return EngineUnavailableError(f"Cannot connect to {where}{why}. Is it running?")
            case TimeoutError():
                return _TimedOutError(f"{self.label} timed out: no reply for {seconds:g} seconds.")
            case aiohttp.ClientResponseError():
                return EngineError(f"{self.label} sent a reply that is not HTTP.")
            case aiohttp.ClientError() | HttpProcessingError():
                return EngineUnavailableError(f"The connection to {where} was lost.")
        detail = f": {error}" if isinstance(error, _StrangeReplyError) else ""
        return EngineError(f"{self.label} sent a reply that is not OpenAI's shape{detail}.")

    def _ending(self, reason: str) -> str:
        if reason in _FINISHED or reason in _CUT:
            return "length" if reason in _CUT else "stop"
        if reason.startswith("content_filter"):
            raise RefusedRequestError(FILTERED)
        self._log(error="broke off")
        raise EngineUnavailableError(f"{self.label} broke off its reply.")


def _count(counts: Any, count: Count | None) -> None:
    """vLLM reports cached tokens only if it was started with --enable-prompt-tokens-details."""
    if counts and count:
        cached = (counts.get("prompt_tokens_details") or {}).get("cached_tokens")
        count(counts.get("prompt_tokens") or 0, cached or 0, counts.get("completion_tokens") or 0)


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
            raise _StrangeReplyError(f"it is over {MAX_REPLY_BYTES:,} bytes")
    return body.decode(errors="replace")


async def _chunks(reply: aiohttp.ClientResponse) -> AsyncGenerator[Any]:
    """Each server-sent event's JSON, and None for the end. A server that does not stream sends one."""
    if reply.content_type == "application/json":
        whole = json.loads(await _whole(reply))
        if not whole.get("error") and not whole.get("choices"):
            raise _StrangeReplyError("it has no choices")
        yield whole
        yield None
        return
    if reply.content_type != "text/event-stream":
        raise _StrangeReplyError(f"its type is {reply.content_type[:40]}")
    event = bytearray()
    try:
        while line := await reply.content.readuntil(max_size=max(MAX_REPLY_BYTES - len(event), 1)):
            if line.startswith(b"data:"):
                event += line.removeprefix(b"data:")
            elif line.isspace() and (data := event.decode(errors="replace").strip()):
                event.clear()
                yield None if data == "[DONE]" else json.loads(data)
    except LineTooLong as error:
        raise _StrangeReplyError(f"an event is over {MAX_REPLY_BYTES:,} bytes") from error
