"""MCP servers as a source of tools, through the official SDK."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio
from pydantic_core import to_json

from chimein.agents.delegate import Answer, Job
from chimein.agents.resource import Resource
from chimein.agents.tools import Arguments, Tool
from chimein.errors import DelegateError, InputError, MissingExtraError, first_cause

if TYPE_CHECKING:
    from mcp import Client, types

MAX_PAGES = 100


@dataclass(frozen=True, eq=False)
class McpServer:
    """A server to start with `command` and talk to over stdio, or one at a streamable HTTP `url`."""

    command: Sequence[str] = field(default=(), repr=False)
    _: KW_ONLY
    env: Mapping[str, str] | None = field(default=None, repr=False)
    """The process gets these and a few basics such as PATH, and none of our other variables."""
    cwd: str | Path | None = None
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    tools: Sequence[str] | None = None
    """The names of the tools to offer the model. By default, all."""
    read_only: bool = False
    """Offer only the tools that the server annotates as read-only, and so have no side effects."""
    connection: Resource[list[Tool]] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        problems = {
            "give either a command or a url": bool(self.command) == bool(self.url),
            'command must be a list, such as ["python", "server.py"]': isinstance(self.command, str),
            "tools must be a list of names": isinstance(self.tools, str),
            "url must begin with http:// or https://": self.url
            and not self.url.startswith(("http://", "https://")),
            "env and cwd go with a command": self.url and (self.env or self.cwd),
            "headers go with a url": self.command and self.headers,
        }
        if found := [problem for problem, present in problems.items() if present]:
            raise InputError(f"McpServer: {'; '.join(found)}.")
        if find_spec("mcp") is None:
            raise MissingExtraError("An MCP server", "mcp")
        object.__setattr__(self, "connection", Resource(self._connect))

    @property
    def label(self) -> str:
        """A name that people may be told. The rest of a URL or a command can hold a secret."""
        return f"The MCP server {urlsplit(self.url).hostname if self.url else Path(self.command[0]).name}"

    @asynccontextmanager
    async def _connect(self, broken: Callable[[], None]) -> AsyncIterator[list[Tool]]:
        try:
            async with AsyncExitStack() as stack:
                client = await self._open_client(stack)
                yield [
                    Tool(
                        listed.name,
                        listed.description or "",
                        listed.input_schema,
                        partial(self._call, client, broken, listed.name),
                        _is_read_only(listed),
                    )
                    for listed in self._offered(await _list_tools(client))
                ]
        except Exception as error:
            if isinstance(cause := first_cause(error), DelegateError):
                raise cause from None
            raise DelegateError(f"{self.label} is not available: {_reason(cause)}") from error

    async def _open_client(self, stack: AsyncExitStack) -> Client:
        await anyio.to_thread.run_sync(__import__, "mcp")  # It takes about a second, and rooms must go on.
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        if self.url:
            # Reading has no limit of its own, since the job has one.
            http = httpx2.AsyncClient(headers=self.headers, timeout=httpx2.Timeout(30, read=None))
            transport = streamable_http_client(self.url, http_client=await stack.enter_async_context(http))
            return await stack.enter_async_context(Client(transport))
        program, *args = map(str, self.command)
        process = StdioServerParameters(command=program, args=args, env=dict(self.env or {}), cwd=self.cwd)
        return await stack.enter_async_context(Client(process))

    def _offered(self, listed: list[types.Tool]) -> list[types.Tool]:
        allowed = {each.name: each for each in listed if _is_read_only(each) or not self.read_only}
        kind = "read-only tool" if self.read_only else "tool"
        if not allowed:
            raise DelegateError(f"{self.label} has no {kind}s.")
        if missing := [name for name in self.tools or () if name not in allowed]:
            raise DelegateError(f"{self.label} has no {kind} {missing[0]!r}. It has: {', '.join(allowed)}.")
        return [allowed[name] for name in (allowed if self.tools is None else self.tools)]

    async def _call(
        self, client: Client, broken: Callable[[], None], name: str, arguments: Arguments, job: Job
    ) -> Answer:
        from mcp import MCPError, types

        async def relay(progress: float, total: float | None, message: str | None) -> None:
            if message or total:
                job.progress(message or f"{name}: {progress:g} of {total:g}")

        try:
            result = await client.call_tool(name, arguments, progress_callback=relay)
        except MCPError as error:
            if error.code != types.CONNECTION_CLOSED:
                raise DelegateError(error.message) from error
            broken()
            raise DelegateError(f"{self.label} went away, so the outcome of {name} is unknown.") from error
        answer = _as_answer(result)
        if result.is_error:
            raise DelegateError(answer.text)
        return answer


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if (cursor := page.next_cursor) is None:
            return tools
    raise DelegateError(f"An MCP server listed more than {MAX_PAGES} pages of tools.")


def _is_read_only(listed: types.Tool) -> bool:
    return bool(listed.annotations and listed.annotations.read_only_hint)


def _as_answer(result: types.CallToolResult) -> Answer:
    """Text is for the model. Images, sound and files are for clients, and the model is told of them."""
    from mcp import types

    texts, media = [], []
    for block in result.content:
        match block.resource if isinstance(block, types.EmbeddedResource) else block:
            case types.TextContent(text=text) | types.TextResourceContents(text=text):
                texts.append(text)
            case types.ResourceLink(name=name, uri=uri):
                texts.append(f"{name}: {uri}")
            case (
                types.ImageContent(data=data, mime_type=kind)
                | types.AudioContent(data=data, mime_type=kind)
                | types.BlobResourceContents(blob=data, mime_type=kind)
            ):
                texts.append("(A file is attached.)")
                media.append(f"data:{kind or 'application/octet-stream'};base64,{data}")
    if not texts and result.structured_content is not None:
        texts.append(to_json(result.structured_content).decode())
    return Answer("\n".join(texts) or "It returned nothing.", media)


def _reason(error: BaseException) -> str:
    return (error.strerror if isinstance(error, OSError) else str(error)) or type(error).__name__
