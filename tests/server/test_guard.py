import pytest
from websockets.exceptions import InvalidStatus

from chimein.errors import InputError
from chimein.server import Access
from chimein.server.listener import bind

pytestmark = pytest.mark.anyio

MESSAGE = {"speaker": "sam", "text": "hi"}


async def test_a_foreign_page_can_use_neither_http_nor_the_socket(serve):
    async with serve() as server:
        for headers in [
            {"origin": "https://other.example"},
            {"origin": "null"},
            {"origin": "http://127.0.0.1:1"},
            {"sec-fetch-site": "cross-site"},
            {"host": "other.example", "origin": "http://other.example"},
            {"host": "127.0.0.1.other.example"},
            {"host": "["},
        ]:
            for path in ("/v1/rooms/den/messages", "/reset"):
                assert (await server.http.post(path, json=MESSAGE, headers=headers)).status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            await server.socket(origin="https://other.example")
        assert await server.events() == []
        async with server.socket(origin=server.url):
            assert (await server.http.get("/v1/rooms", headers={"host": "[::1]:80"})).status_code == 200


async def test_a_named_origin_is_let_in(serve):
    async with serve(access=Access(origins=["https://app.example"])) as server:
        reply = await server.http.get("/v1/rooms", headers={"origin": "https://app.example"})
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (
            200,
            "https://app.example",
        )


def test_an_origin_is_read_as_a_browser_would_send_it():
    typed = ["HTTPS://App.Example:443/", "http://bücher.example:8080"]
    assert Access(origins=typed).origins == ["https://app.example", "http://xn--bcher-kva.example:8080"]


async def test_a_key_may_be_in_any_script(serve):
    async with serve(access=Access("ключ à")) as server:
        reply = await server.http.get("/v1/rooms", headers={"authorization": "Bearer ключ à".encode()})
        assert reply.status_code == 200


async def test_a_key_guards_all_but_the_page_and_health(serve):
    async with serve(access=Access("s3cret")) as server:
        for path in ("/v1/rooms", "/v1/rooms/den/events", "/v1/models", "/metrics"):
            for offered, status in [(b"", 401), (b"Bearer \xe9", 401), (b"Bearer s3cret", 200)]:
                headers = {"authorization": offered, "host": "chat.example"}
                assert (await server.http.get(path, headers=headers)).status_code == status
        for path in ("/", "/page/room.js", "/health", "/docs", "/openapi.json"):
            assert (await server.http.get(path)).status_code == 200
        with pytest.raises(InvalidStatus, match="401"):
            await server.socket(subprotocols=["chimein", "key.00"])
        async with (
            server.socket(additional_headers={"authorization": "Bearer s3cret"}),
            server.socket(subprotocols=["chimein", f"key.{b's3cret'.hex()}"]) as socket,
        ):
            assert socket.subprotocol == "chimein"


def test_another_address_needs_a_key():
    with pytest.raises(InputError, match="CHIMEIN_API_KEY"):
        bind("0.0.0.0", 0, Access())


def test_a_port_in_use_is_named():
    with bind("127.0.0.1", 0, Access()) as taken:
        taken.listen()
        with pytest.raises(InputError, match=str(port := taken.getsockname()[1])):
            bind("127.0.0.1", port, Access())


@pytest.mark.parametrize("origin", ["*", "example.com", "https://example.com/app", "null"])
def test_an_origin_must_be_one_site(origin):
    with pytest.raises(InputError, match="origin"):
        Access(origins=[origin])
