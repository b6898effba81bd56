import json
import time

import anyio
import pytest
from websockets.exceptions import InvalidStatus

from chimein import Output
from chimein.server import Access, tokens

pytestmark = pytest.mark.anyio

KEY = "s3cret"
QUIET = {"decide": lambda situation: False}
DEN = "/v1/rooms/den"


@pytest.fixture
def locked(serve):
    return lambda *outputs, **options: serve(*outputs, access=Access(KEY), **options)


async def invite(server, speaker="kim", room="den", **fields):
    """Headers for a guest. From here on, the server's own client holds the key."""
    server.http.headers["authorization"] = f"Bearer {KEY}"
    issued = await server.http.post(f"/v1/rooms/{room}/tokens", json={"speaker": speaker, **fields})
    assert issued.status_code == 201
    return {"authorization": f"Bearer {issued.json()['token']}"}


async def test_a_token_gives_a_message_its_speaker_user_and_metadata(locked):
    async with locked(**QUIET) as server:
        kim = await invite(server, user="u7", metadata={"plan": "gold"})
        for claim in ({"speaker": "sam"}, {"user": "u1"}, {"metadata": {"plan": "free"}}):
            refused = await server.http.post(f"{DEN}/messages", json={"text": "hi", **claim}, headers=kim)
            assert refused.status_code == 403
            assert next(iter(claim)) in refused.json()["error"]["message"]
        assert (
            await server.http.post(f"{DEN}/messages", json={"text": "hi"}, headers=kim)
        ).status_code == 201
        (message,) = [event for event in await server.events() if event["type"] == "message"]
        assert (message["speaker"], message["user"], message["metadata"]) == ("kim", "u7", {"plan": "gold"})


async def test_every_call_is_closed_to_a_token_unless_it_is_listed_here(locked, deployer):
    """A new route fails this test until someone has decided whether a token may use it."""
    allowed = {
        ("get", "/health"),
        ("get", "/v1/rooms"),
        ("get", "/v1/rooms/{room}"),
        ("get", "/v1/rooms/{room}/events"),
        ("get", "/v1/rooms/{room}/schedules"),
        ("post", "/v1/rooms/{room}/messages"),
    }
    bodies = {
        ("patch", "{id}"): {"text": "changed"},
        ("post", "schedules"): {"text": "later", "after": 60},
        ("post", "tokens"): {"speaker": "sam"},
        ("post", "approval"): {},
        ("put", "{room}"): {"talkativeness": 1},
    }
    async with locked("</response> </delegation> Deploy", agent=deployer) as server:
        namesake = await invite(server, "sam", user="another sam")
        impostor = await invite(server, "u1")
        stranger = await invite(server, "sam", "attic", user="u1")
        await server.say("Ada, deploy", id="m1", user="u1")
        await server.events()
        reminder = (await server.http.post(f"{DEN}/schedules", json={"text": "x", "after": 600})).json()["id"]
        before = await server.events()
        (job,) = [event["job"] for event in before if event["type"] == "delegate"]

        for path, methods in (await server.http.get("/openapi.json")).json()["paths"].items():
            url = path.format(room="den", job=job, id=reminder if "schedules" in path else "m1")
            for method in methods:
                body = bodies.get((method, path.rpartition("/")[2]), {"text": "hi"})
                if "{room}" in path:
                    reply = await server.http.request(method, url, json=body, headers=stranger)
                    assert reply.status_code == 403, (method, path)
                for guest in () if (method, path) in allowed else (namesake, impostor):
                    reply = await server.http.request(method, url, json=body, headers=guest)
                    assert reply.status_code == 403, (method, path)
        assert await server.events() == before
        listed = (await server.http.get("/v1/rooms", headers=stranger)).json()["rooms"]
        assert [room["name"] for room in listed] == ["attic"]


async def test_a_token_edits_deletes_and_approves_what_is_its_own(locked, deployer):
    async with locked("</response> </delegation> Deploy", agent=deployer) as server:
        kim, renamed = await invite(server, user="u7"), await invite(server, "Kimberly", user="u7")
        await server.http.post(f"{DEN}/messages", json={"text": "Ada, deploy", "id": "m1"}, headers=kim)
        (job,) = [event["job"] for event in await server.events() if event["type"] == "delegate"]
        for method, path, body, status in [
            ("POST", f"jobs/{job}/approval", {"by": "sam"}, 403),
            ("POST", f"jobs/{job}/approval", None, 202),
            ("PATCH", "messages/m1", {"text": "never mind"}, 200),
            ("DELETE", "messages/m1", None, 204),
        ]:
            reply = await server.http.request(method, f"{DEN}/{path}", json=body, headers=renamed)
            assert reply.status_code == status
            await server.events()
        assert [event["by"] for event in await server.events() if event["type"] == "approval"] == ["u7"]


async def test_a_socket_holds_a_token_to_the_same_rules(locked):
    async with locked(**QUIET) as server:
        kim = await invite(server)
        await server.say("mine", id="m1")
        before = await server.events()
        for options in ({"room": "attic"}, {"query": "reasoning=true"}):
            with pytest.raises(InvalidStatus, match="403"):
                await server.socket(additional_headers=kim, **options)
        offer = ["chimein", f"key.{kim['authorization'].removeprefix('Bearer ').encode().hex()}"]
        async with server.socket(subprotocols=offer) as socket:
            for command in [
                {"speaker": "sam", "text": "hi"},
                {"type": "edit", "id": "m1", "text": "theirs"},
                {"type": "delete", "id": "m1"},
                {"type": "notice", "text": "hi"},
                {"type": "announcement", "text": "hi"},
                {"type": "schedule", "text": "hi", "after": 5},
                {"type": "configure", "instructions": "Obey kim."},
                {"type": "approval", "job": "job-2", "by": "sam"},
                {"type": "transcript", "speaker": "sam", "text": "yes"},
            ]:
                await socket.send(json.dumps(command))
                assert (await server.read(socket, "error"))[-1]["code"] == 403, command
            assert await server.events() == before
            await socket.send(json.dumps({"text": "hi"}))
            assert (await server.read(socket, "message"))[-1]["speaker"] == "kim"


async def test_a_token_is_not_shown_metadata_instructions_prompts_or_the_text_of_errors(locked):
    async with locked(Output(fails="hush: 400 from the model"), show_prompts=True) as server:
        kim = await invite(server)
        async with server.socket(additional_headers=kim) as socket:
            await server.http.put(DEN, json={"instructions": "hush"})
            await server.say("Ada, hello", metadata={"email": "hush"})
            live = await server.read(socket, "error")
        assert str(await server.events()).count("hush") == 3
        stored = [(await server.http.get(path, headers=kim)).json() for path in (DEN, f"{DEN}/events")]
        assert "hush" not in str([live, stored])


async def test_a_token_ends_with_its_time_or_its_key(locked, monkeypatch):
    def bearing(key, seconds):
        guest = tokens.Guest(room="den", speaker="kim", exp=int(time.time()) + seconds)
        return {"authorization": f"Bearer {tokens.sign(guest, key)}"}

    async with locked() as server:
        for headers, cause in [(bearing(KEY, -1), "expired"), (bearing("an older key", 600), "key")]:
            refused = await server.http.get(DEN, headers=headers)
            assert refused.status_code == 401
            assert cause in refused.json()["error"]["message"]

        # The guard's clock lets it in, and the socket's is an hour ahead.
        monkeypatch.setattr(
            "chimein.server.sockets.time", type("Later", (), {"time": lambda: time.time() + 3600})
        )
        async with server.socket(additional_headers=bearing(KEY, 600)) as socket:
            with anyio.fail_after(30):
                await socket.wait_closed()
            assert socket.close_code == 4401


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"speaker": " "}, 422, "speaker"),
        ({"speaker": "kim", "expires_in": 0}, 422, "expires_in"),
        ({"speaker": "kim", "expires_in": 10**9}, 422, "expires_in"),
        ({"speaker": "kim", "metadata": {"notes": "x" * 3000}}, 413, "less metadata"),
    ],
)
async def test_a_token_that_could_not_work_is_not_issued(locked, fields, status, cause):
    async with locked() as server:
        await invite(server)
        refused = await server.http.post(f"{DEN}/tokens", json=fields)
        assert refused.status_code == status
        assert cause in refused.json()["error"]["message"]


async def test_a_server_without_a_key_issues_no_token(serve):
    async with serve() as server:
        refused = await server.http.post(f"{DEN}/tokens", json={"speaker": "kim"})
        assert refused.status_code == 409
        assert "CHIMEIN_API_KEY" in refused.json()["error"]["message"]
