"""MCP servers as a source of tools, through the official SDK."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit
from zlib import crc32

import anyio
from pydantic_core import to_json

from chimein.agents.delegate import Answer, Job
from chimein.agents.redaction import redact
from chimein.agents.resource import Resource
from chimein.agents.tools import (
    MAX_NAME_CHARACTERS,
    Arguments,
    Tool,
    UnknownOutcomeError,
    portable_name,
    wrong_arguments,
)
from chimein.errors import DelegateError, InputError, MissingExtraError, first_cause

if TYPE_CHECKING:
    from mcp import Client, types

MAX_PAGES = 100


class McpRefusalError(ValueError):
    """A protocol error. Some servers put an exception's own text in these, so only the model reads it."""


@dataclass(frozen=True, slots=True)
class _Session:
    client: Client
    discard: Callable[[], None]
    """Ends it, so that the next use connects again."""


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
    approval: bool = True
    """False lets the tools that are not annotated as read-only run without asking first."""
    connection: Resource[_Session] = field(init=False, repr=False)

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
    async def open_tools(self) -> AsyncIterator[list[Tool]]:
        """The tools for one job.

        Listing them is safe to repeat, unlike a call, so it is also how a restarted server is noticed.
        """
        async with self.connection.kept():
            try:
                listed = await self._list()
            except UnknownOutcomeError:
                listed = await self._list()
            offered = self._offered(listed)
            yield list(
                map(self._as_tool, offered, _portable_names([each.name for each in offered]), strict=True)
            )

    async def _list(self) -> list[types.Tool]:
        async with self.connection.use() as session:
            from mcp import MCPError

            try:
                return await _list_tools(session.client)
            except MCPError as error:
                session.discard()
                raise UnknownOutcomeError(self._unavailable(error)) from error

    def _as_tool(self, listed: types.Tool, name: str) -> Tool:
        schema, run = listed.input_schema, partial(self._call, listed.name)
        description, check = listed.description or "", partial(_checked, schema)
        if not self.approval or _is_read_only(listed):  # Nobody is asked, so the server alone may judge.
            return Tool(name, description, schema, run, _is_read_only(listed), self.approval)
        return Tool(name, description, schema, run, check=check)

    @asynccontextmanager
    async def _connect(self, discard: Callable[[], None]) -> AsyncIterator[_Session]:
        try:
            async with AsyncExitStack() as stack:
                yield _Session(await self._open_client(stack), discard)
        except Exception as error:
            raise DelegateError(self._unavailable(first_cause(error))) from error

    def _unavailable(self, error: BaseException) -> str:
        """An exception's own text may hold the URL or a header."""
        from mcp import ConnectionClosedError

        reason = error.strerror if isinstance(error, OSError) else None
        if isinstance(error, ConnectionClosedError):
            reason = "the connection failed or was closed"
        return f"{self.label} is not available: {reason or type(error).__name__}."

    def _redact(self, text: str) -> str:
        url = urlsplit(self.url or "")
        values = [*(self.env or {}).values(), *(self.headers or {}).values(), url.password or ""]
        values += [value for _, value in parse_qsl(url.query)]
        return redact(text, [*values, *(value.rpartition(" ")[2] for value in values)])

    async def _open_client(self, stack: AsyncExitStack) -> Client:
        await anyio.to_thread.run_sync(__import__, "mcp")  # It takes about a second, and rooms must go on.
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        if self.url:
            # Reading has no limit of its own, since the job has one.
            http = httpx2.AsyncClient(headers=self.headers, timeout=httpx2.Timeout(30, read=None))
            await stack.enter_async_context(http)
            transport = streamable_http_client(self.url, http_client=http, keep_open_on_network_error=True)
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

    async def _call(self, name: str, arguments: Arguments, job: Job) -> Answer:
        from mcp import MCPError, SessionNotFoundError, types

        async def relay(progress: float, total: float | None, message: str | None) -> None:
            if message or total:
                job.progress(message or f"{name}: {progress:g} of {total:g}")

        async with self.connection.use() as session:
            try:
                result = await session.client.call_tool(name, arguments, progress_callback=relay)
            except SessionNotFoundError as error:
                session.discard()
                raise DelegateError(f"{self.label} has restarted, so {name} was not run.") from error
            except MCPError as error:
                if error.code != types.CONNECTION_CLOSED:
                    raise McpRefusalError(self._redact(error.message)) from error
                session.discard()
                text = f"{self.label} went away, so the outcome of {name} is unknown."
                raise UnknownOutcomeError(text) from error
        answer = _as_answer(result)
        if result.is_error:
            raise DelegateError(self._redact(answer.text))
        return answer


def _checked(schema: dict[str, Any], arguments: Arguments) -> Arguments:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    dialect = validator_for(schema, default=Draft202012Validator)
    try:
        dialect.check_schema(schema)
        # With a registry of its own, the validator never fetches a URL that the schema names.
        errors = list(dialect(schema, registry=Registry()).iter_errors(arguments))
    except SchemaError, Unresolvable:
        return arguments  # Only the server can judge them.
    if errors:
        raise wrong_arguments((error.absolute_path, error.message) for error in errors)
    left_out = {name: each for name, each in schema.get("properties", {}).items() if name not in arguments}
    return arguments | {
        name: each["default"]
        for name, each in left_out.items()
        if isinstance(each, dict) and each.get("default") is not None
    }


def _portable_names(names: list[str]) -> list[str]:
    """MCP allows dots and long names, which chat servers refuse. Names that would then clash get a digest."""
    portable = list(map(portable_name, names))
    return [
        new
        if new == name or portable.count(new) == 1
        else f"{new[: MAX_NAME_CHARACTERS - 9]}_{crc32(name.encode()):08x}"
        for name, new in zip(names, portable, strict=True)
    ]


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor, cache_mode="refresh")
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
