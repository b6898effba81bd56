import json
import os
import socket
import sys
from contextlib import asynccontextmanager
from functools import partial

import anyio
import pytest
import uvicorn
from mcp import Client
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from chimein import Agent, Job, Runtime, ScriptedEngine
from chimein.agents import McpServer, keep_open, tool_user
from chimein.agents.calling import ask as ask_delegate
from chimein.errors import ApprovalNeededError, DelegateError, InputError, MissingExtraError

pytestmark = pytest.mark.anyio
COMMAND = [sys.executable, __file__]  # This file is also the stdio server.


def make_server():
    server = MCPServer("test", log_level="CRITICAL")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def whoami() -> str:
        """The process."""
        return json.dumps([os.getpid(), os.environ.get("GIVEN"), os.environ.get("PRIVATE")])

    @server.tool()
    def refuse() -> str:
        """Fails."""
        raise ToolError("not today")

    @server.tool()
    def draw() -> Image:
        """A picture."""
        return Image(data=b"png", format="png")

    @server.tool()
    async def hang(context: Context) -> str:
        """Never returns."""
        await context.report_progress(0, message=f"pid {os.getpid()}")
        await anyio.sleep_forever()

    @server.tool()
    def die() -> str:
        """Exits."""
        os._exit(1)

    @server.tool(name="books.renew")
    def renew(title: str, weeks: int = 2) -> str:
        """Renews a loan."""
        return f"{title} is renewed for {weeks} weeks."

    @server.tool()
    def leak() -> str:
        """Fails as careless servers do."""
        raise ToolError("401 for https://example.com/?apikey=hunter22, sent with open-sesame")

    return server


def using(server):
    return tool_user("helper", "Helps.", mcp=[server], approval=False)


async def use(delegate, name, progress=lambda text: None):
    """The script's empty reply leaves the tool's own words as the answer."""
    engine = ScriptedEngine([f'<tool_call>{{"name": "{name}", "arguments": {{}}}}</tool_call>', ""])
    with anyio.fail_after(120):
        return await ask_delegate(delegate, "Well?", Job("job-1", "room", "Sam", (), engine, progress))


async def pid_of(delegate):
    return json.loads((await use(delegate, "whoami")).text)[0]


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_a_process_gets_only_its_own_variables_and_ends_with_the_job(monkeypatch):
    monkeypatch.setenv("PRIVATE", "secret")
    answer = await use(using(McpServer(COMMAND, env={"GIVEN": "yes"})), "whoami")
    pid, *variables = json.loads(answer.text)
    assert variables == ["yes", None]
    assert not is_alive(pid)


async def test_a_cancelled_job_stops_its_process():
    pids = []
    with anyio.CancelScope() as scope:

        def cancel_once_running(text):
            if text.startswith("pid"):
                pids.append(int(text.split()[1]))
                scope.cancel()

        await use(using(McpServer(COMMAND)), "hang", cancel_once_running)
    assert not is_alive(pids[0])


async def test_a_kept_server_lasts_from_job_to_job_and_is_restarted_if_it_dies():
    delegate = using(McpServer(COMMAND))
    async with keep_open(Agent("Ada", delegates=[delegate])):
        first = await pid_of(delegate)
        with anyio.CancelScope() as scope:
            await use(delegate, "hang", lambda text: text.startswith("pid") and scope.cancel())
        assert await pid_of(delegate) == first
        with pytest.raises(DelegateError, match="outcome of die is unknown"):
            await use(delegate, "die")
        second = await pid_of(delegate)
        assert second != first
    assert not is_alive(second)


async def test_a_shared_server_lasts_until_its_last_room_closes():
    delegate = using(McpServer(COMMAND))
    agents = [Agent("Ada", delegates=[delegate])]
    async with Runtime(ScriptedEngine([])) as runtime:
        oldest, _ = await runtime.room("oldest", agents), await runtime.room("newer", agents)
        await anyio.wait_all_tasks_blocked()
        pid = await pid_of(delegate)
        await oldest.aclose()
        assert await pid_of(delegate) == pid
    assert not is_alive(pid)


@pytest.mark.parametrize(
    ("command", "reason"), [(["no-such-program"], "No such file"), ([sys.executable, "-c", ""], "closed")]
)
async def test_a_server_that_does_not_start_fails_the_job(command, reason):
    with pytest.raises(DelegateError, match=f"is not available: .*{reason}"):
        await use(using(McpServer(command)), "whoami")


@asynccontextmanager
async def serving(app, port=0):
    config = uvicorn.Config(app, log_config=None, interface="asgi3", ws="none", timeout_graceful_shutdown=0.1)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.serve, [listener])
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            server.should_exit = True


@pytest.fixture
async def http():
    """A running server's URL, and the keys that it has been sent."""
    app, keys = make_server().streamable_http_app(), set()

    async def recording(scope, receive, send):
        keys.update(value for name, value in scope.get("headers", ()) if name == b"x-key")
        await app(scope, receive, send)

    async with serving(recording) as url:
        yield url, keys


async def test_http_carries_headers_media_and_errors(http):
    url, keys = http
    delegate = using(McpServer(url=url, headers={"X-Key": "open"}))
    assert list((await use(delegate, "draw")).media) == ["data:image/png;base64,cG5n"]
    assert keys == {b"open"}
    with pytest.raises(DelegateError, match="not today"):
        await use(delegate, "refuse")


async def test_an_error_loses_its_keys(http):
    delegate = using(McpServer(url=http[0], headers={"Authorization": "Bearer open-sesame"}))
    with pytest.raises(DelegateError, match=r"401 for \[hidden\] sent with \[hidden\]$"):
        await use(delegate, "leak")


async def test_a_tool_that_is_not_read_only_waits_for_approval_under_a_name_that_servers_accept(http):
    async def job(server, *outputs, plan=None):
        engines.append(ScriptedEngine(outputs))
        job = Job("job-1", "room", "Sam", (), engines[-1], str, approved_plan=plan)
        return await ask_delegate(tool_user("helper", "Helps.", mcp=[server]), "Renew Emma.", job)

    def renew(name="books_renew", **arguments):
        return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"

    engines, server = [], McpServer(url=http[0])
    with pytest.raises(ApprovalNeededError) as asked:
        await job(server, renew("whoami"), renew(title=7), renew(title="Emma"))
    assert asked.value.action == "books_renew with title “Emma”, weeks 2"
    assert "title: 7 is not of type 'string'" in engines[0].requests[2].messages[-1]["content"]
    assert "books_renew" in [each["function"]["name"] for each in engines[0].requests[0].tools]
    assert "Emma is renewed for 2 weeks." in (await job(server, "", plan=asked.value.plan)).text
    unasking = McpServer(url=http[0], tools=["books.renew"], approval=False)
    assert "renewed" in (await job(unasking, renew("books.renew", title="Emma"), "")).text


@pytest.mark.parametrize("mode", ["legacy", "auto"])  # Only the older protocol has sessions.
async def test_the_next_job_reconnects_after_an_http_server_restarts(mode, monkeypatch, free_tcp_port):
    monkeypatch.setattr("mcp.Client", partial(Client, mode=mode))
    delegate = using(McpServer(url=f"http://127.0.0.1:{free_tcp_port}/mcp"))
    async with keep_open(Agent("Ada", delegates=[delegate])):
        for _ in range(2):
            async with serving(make_server().streamable_http_app(), free_tcp_port):
                assert await pid_of(delegate) == os.getpid()
        with pytest.raises(DelegateError, match="is not available"):
            await pid_of(delegate)
        async with serving(make_server().streamable_http_app(), free_tcp_port):
            assert await pid_of(delegate) == os.getpid()


async def test_a_call_whose_outcome_is_unknown_is_not_run_again():
    die, heard = '<tool_call>{"name": "die", "arguments": {}}</tool_call>', []
    job = Job("job-1", "room", "Sam", (), ScriptedEngine([die, die]), heard.append)
    with pytest.raises(DelegateError, match="outcome of die is unknown"):
        await ask_delegate(using(McpServer(COMMAND)), "Well?", job)
    assert heard == ["Calling die"]


async def test_an_address_that_refuses_is_reported_without_its_secrets():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        server = McpServer(url=f"http://127.0.0.1:{silent.getsockname()[1]}/mcp?key=secret")
        with pytest.raises(DelegateError, match=r"127\.0\.0\.1 is not available") as failure:
            await use(using(server), "whoami")
    assert "secret" not in f"{failure.value} {server}"


async def test_read_only_offers_only_the_tools_annotated_so(http):
    url, _ = http
    assert using(McpServer(url=url)).side_effects
    reader = using(McpServer(url=url, read_only=True))
    assert not reader.side_effects
    with pytest.raises(DelegateError, match=r"no tool 'draw'\. The tools are: whoami\.$"):
        await use(reader, "draw")
    with pytest.raises(DelegateError, match="has no read-only tool 'draw'"):
        await use(using(McpServer(url=url, read_only=True, tools=["draw"])), "draw")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "either a command or a url"),
        ({"command": "python server.py"}, "must be a list"),
        ({"url": "localhost/mcp"}, "must begin with http"),
        ({"command": ["server"], "headers": {"a": "b"}}, "headers go with a url"),
    ],
)
def test_bad_settings_are_named(options, problem):
    with pytest.raises(InputError, match=problem):
        McpServer(**options)


def test_a_missing_sdk_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(MissingExtraError, match=r"\[mcp\]"):
        McpServer(COMMAND)


if __name__ == "__main__":
    make_server().run()
