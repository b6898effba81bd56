"""What goes over the wire to a model server."""

import asyncio
import ssl
from contextlib import aclosing, asynccontextmanager

import anyio
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from chimein.engines import http
from chimein.errors import EngineError, InputError

pytestmark = pytest.mark.anyio

WORD = b'data: {"choices": [{"text": "hi"}]}\n\n'
DONE = b"data: [DONE]\n\n"


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    monkeypatch.setattr(http, "RETRY_WAITS", ())
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@asynccontextmanager
async def listening(handler, **options):
    await (site := RawTestServer(handler)).start_server(**options)
    try:
        yield str(site.make_url("/v1"))
    finally:
        await site.close()


def sends(body, kind="text/event-stream", seen=None, **options):
    async def handler(request):
        if seen is not None:
            seen.append(request)
        return web.Response(body=body, content_type=kind, **options)

    return handler


async def choices(url, **options):
    taken = []
    async with aclosing(http.Server(url, **options)) as server:
        await server.stream("completions", {}, lambda choice: not taken.append(choice))
    return taken


async def begin(request):
    await (reply := web.StreamResponse(headers={"content-type": "text/event-stream"})).prepare(request)
    await reply.write(WORD)
    return reply


async def cancel_at_first_word(server, then=lambda: None):
    with anyio.CancelScope() as turn:
        await server.stream("completions", {}, lambda choice: turn.cancel() or then() or True)
    assert turn.cancelled_caught


async def test_a_cancelled_reply_that_is_about_to_end_keeps_its_connection(monkeypatch):
    monkeypatch.setattr(http, "LINGER_SECONDS", 30)
    connections, cancellations = set(), asyncio.Semaphore(0)

    async def ends_soon(request):
        connections.add(request.transport)
        reply = await begin(request)
        await cancellations.acquire()
        await anyio.sleep(0.01)
        await reply.write(DONE)
        return reply

    async with listening(ends_soon) as url, aclosing(http.Server(url)) as server:
        for _ in range(3):
            await cancel_at_first_word(server, cancellations.release)
    assert len(connections) == 1


async def test_cancelling_hangs_up_on_a_model_that_goes_on_writing():
    stopped = anyio.Event()

    async def endless(request):
        try:
            reply = await begin(request)
            while True:
                await anyio.sleep(0.005)
                await reply.write(WORD)
        finally:
            stopped.set()

    async with listening(endless) as url, aclosing(http.Server(url)) as server:
        await cancel_at_first_word(server)
        with anyio.fail_after(10):
            await stopped.wait()


async def test_a_kept_connection_that_the_server_has_closed_costs_no_attempt():
    async def one_reply_each(request):
        if request.transport in used:
            request.transport.abort()
        used.add(request.transport)
        return await sends(WORD + DONE)(request)

    used = set()
    async with listening(one_reply_each) as url, aclosing(http.Server(url)) as server:
        assert [await server.stream("completions", {}, bool) for _ in range(3)] == ["stop"] * 3


async def test_events_may_have_comments_several_lines_and_crlf():
    body = ': ping\r\n\r\nevent: x\r\ndata:{"choices":\r\ndata: [{"text": "é\u2028"}]}\r\n\r\ndata:\n\n'
    async with listening(sends(body.encode() + DONE)) as url:
        assert await choices(url) == [{"text": "é\u2028"}]


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (sends(b"data: " + b"x" * 2000), "over 1,000 bytes"),
        (sends(b"data: x\n" * 2000), "over 1,000 bytes"),
        (sends(b" " * 2000, "application/json"), "over 1,000 bytes"),
        (sends(b"<p>Sign in", "text/html"), "its type is text/html"),
        (sends(b"", status=307, headers={"location": "/elsewhere"}), "HTTP 307"),
    ],
)
async def test_a_strange_reply_is_named(handler, cause, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1000)
    async with listening(handler) as url:
        with pytest.raises(EngineError, match=cause):
            await choices(url)


async def test_the_key_password_and_query_reach_the_server():
    async with listening(sends(WORD + DONE, seen=(seen := []))) as url:
        await choices(f"{url}/?version=2", api_key=" k\n")
        await choices(url.replace("//", "//sam:pw@"), api_key="k")
        with pytest.raises(InputError, match="one line of ASCII"):
            await choices(url, api_key="k\nk")
    assert [(request.path_qs, request.headers["authorization"]) for request in seen] == [
        ("/v1/completions?version=2", "Bearer k"),
        ("/v1/completions", "Basic c2FtOnB3"),
    ]


async def test_proxy_variables_are_followed(monkeypatch):
    async with (
        listening(sends(WORD + DONE)) as url,
        listening(sends(b"", seen=(seen := []), status=407)) as proxy,
    ):
        monkeypatch.setenv("ALL_PROXY", proxy.replace("http://", "sam:hunter2@").removesuffix("/v1"))
        with pytest.raises(EngineError, match="HTTP 407"):
            await choices(url)
        with pytest.raises(EngineError, match=r"through the proxy \(Proxy Authentication Required\)\.$"):
            await choices(url.replace("http", "https"), api_key="k")
        assert [request.method for request in seen] == ["POST", "CONNECT"]
        assert all("proxy-authorization" in each.headers for each in seen)
        assert "authorization" not in seen[1].headers
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await choices(url) == [{"text": "hi"}]


async def test_a_certificate_is_checked(monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with listening(sends(WORD + DONE), ssl=context) as url:
        with pytest.raises(EngineError, match="certificate verify failed"):
            await choices(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert await choices(url) == [{"text": "hi"}]
