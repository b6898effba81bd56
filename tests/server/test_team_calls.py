"""Notices, announcements, schedules, edits, settings and earlier history, over HTTP and on a socket."""

import json
from urllib.parse import quote

import anyio
import pytest

from chimein import Output
from chimein.server import markdown

pytestmark = pytest.mark.anyio

QUIET = {"decide": lambda situation: False}
DEN = "/v1/rooms/den"


def texts(events, kind):
    return [event["text"] for event in events if event["type"] == kind]


async def test_a_notice_gets_a_turn_and_an_announcement_is_said_as_it_is(serve):
    async with serve("The build is red.") as server:
        notice = await server.http.post(f"{DEN}/notices", json={"text": "The build failed."})
        assert (notice.status_code, notice.json()) == (201, {"seq": 1})
        await server.events()
        announced = await server.http.post(f"{DEN}/announcements", json={"text": "Lunch is here."})
        events = await server.events()
        assert events[announced.json()["seq"] - 1]["type"] == "announcement"
        assert texts(events, "response") == ["The build is red.", "Lunch is here."]


async def test_schedules_are_set_listed_and_cancelled(serve):
    async def listed():
        return [each["text"] for each in (await server.http.get(f"{DEN}/schedules")).json()["schedules"]]

    async with serve() as server:
        assert await listed() == []
        late = await server.http.post(f"{DEN}/schedules", json={"text": "late", "after": 7200})
        await server.http.post(f"{DEN}/schedules", json={"text": "soon", "after": 600, "every": "day"})
        assert (late.status_code, await listed()) == (201, ["soon", "late"])
        for status in (204, 404):
            assert (await server.http.delete(f"{DEN}/schedules/{late.json()['id']}")).status_code == status
        assert await listed() == ["soon"]


async def test_a_schedule_wakes_its_room_after_a_restart_with_nobody_asking(serve, tmp_path):
    async with serve(store=tmp_path / "rooms.db") as server:
        await server.http.post(f"{DEN}/schedules", json={"text": "Oven.", "after": 1, "exact": True})
    async with serve(store=tmp_path / "rooms.db") as server:
        while "response" not in [fact.type for fact in await server.lobby.runtime.journal.read("den")]:  # noqa: ASYNC110
            await anyio.sleep(0.02)
        assert texts(await server.events(), "response") == ["Oven."]


async def test_a_message_is_edited_and_deleted_by_any_id(serve):
    async with serve(**QUIET) as server, server.socket() as socket:
        await server.say("my PIN is 1234", id="a/b %2F?")
        path = f"{DEN}/messages/{quote('a/b %2F?', safe='')}"
        edited = await server.http.patch(path, json={"text": "my PIN is 4321"})
        assert (edited.status_code, edited.json()["text"]) == (200, "my PIN is 4321")
        assert (await server.read(socket, "edited"))[-1]["of"] == 1
        assert (await server.http.delete(path)).status_code == 204
        assert (await server.read(socket, "deleted"))[-1]["id"] == "a/b %2F?"
        assert "PIN" not in str(await server.events())
        assert (await server.http.delete(path)).status_code == 404


async def test_settings_make_the_room_and_outlast_a_restart(serve, tmp_path):
    async with serve(store=tmp_path / "rooms.db") as server:
        await server.http.put("/v1/rooms/bare")
        await server.http.put(DEN, json={"instructions": "Answer in French.", "talkativeness": 0})
        changed = await server.http.put(DEN, json={"talkativeness": None, "timezone": "Europe/Paris"})
    async with serve("Bonjour.", store=tmp_path / "rooms.db") as server:
        assert [room["name"] for room in (await server.http.get("/v1/rooms")).json()["rooms"]] == [
            "bare",
            "den",
        ]
        wanted = {"instructions": "Answer in French.", "talkativeness": None, "timezone": "Europe/Paris"}
        assert changed.json().items() >= wanted.items()
        assert (await server.http.get(DEN)).json().items() >= (wanted | {"open": False}).items()
        await server.say("Ada, hello")
        await server.events()
        assert "Answer in French." in str(server.engine.requests[0].messages)


BAD_CALLS = [
    ("DELETE", "/messages/m1", None, 404, "no room"),
    ("POST", "/notices", {"text": " "}, 422, "text"),
    ("POST", "/announcements", {"text": "hi", "agent": "Bob"}, 422, "Bob"),
    ("POST", "/announcements", {"text": "x" * 100_001}, 413, "100000"),
    ("POST", "/schedules", {"text": "hi"}, 422, "after"),
    ("POST", "/schedules", {"text": "hi", "after": True}, 422, "after"),
    ("POST", "/schedules", {"text": "hi", "at": "2001-01-01T09:00Z"}, 422, "past"),
    ("POST", "/schedules", {"text": "hi", "every": "so often"}, 422, "so often"),
    ("POST", "/messages", {"speaker": "sam", "text": "hi", "user": ""}, 422, "user"),
    ("POST", "/messages", {"speaker": "sam", "text": "hi", "metadata": [1]}, 422, "metadata"),
    ("PUT", "", {"talkativeness": 2}, 422, "talkativeness"),
    ("PUT", "", {"timezone": "Mars/Olympus"}, 422, "Mars/Olympus"),
    ("PUT", "", {"instruction": "hi"}, 422, "instruction"),
    ("PATCH", "/messages/m1", {"text": "hi"}, 404, "m1"),
    ("DELETE", "/schedules/s1", None, 404, "s1"),
]


async def test_bad_input_names_its_cause_and_makes_no_room(serve):
    async with serve(limits={"max_rooms": 1}, **QUIET) as server:
        for method, path, body, status, cause in BAD_CALLS:
            refused = await server.http.request(method, f"/v1/rooms/bad{path}", json=body)
            assert refused.status_code == status, cause
            assert cause in refused.json()["error"]["message"]
        assert (await server.http.get("/v1/rooms")).json() == {"rooms": []}
        assert (await server.say("hello")).status_code == 201


@pytest.mark.parametrize(
    "frames", [[], ["data:image/png;base64," + "AAAA" * 700_000]], ids=["small", "large"]
)
async def test_paging_backwards_meets_every_event_once(serve, frames):
    async def page(query):
        return (await server.http.get(f"{DEN}/events?{query}")).json()["events"]

    async with serve(**QUIET) as server:
        for number in range(8):
            await server.say(f"line {number}", frames=frames)
        everything, seen = await server.events(), []
        while earlier := await page(f"before={seen[0]['seq'] if seen else 10**9}&limit=7"):
            assert len(earlier) <= 7
            seen = earlier + seen
        assert seen == everything
        assert await page("after=2&before=5") == everything[2:4]


async def test_a_socket_does_what_http_does(serve):
    async def event_for(kind, **command):
        await socket.send(json.dumps(command))
        return (await server.read(socket, kind))[-1]

    async with serve("Noted.", **QUIET) as server, server.socket() as socket:
        assert (await event_for("message", speaker="sam", text="hi", id="m1", user="u1"))["user"] == "u1"
        assert (await event_for("edited", type="edit", id="m1", text="hello"))["text"] == "hello"
        assert (await event_for("deleted", type="delete", id="m1"))["of"] == 1
        assert (await event_for("error", type="delete", id="m1")).items() >= {"code": 404, "id": "m1"}.items()
        assert (await event_for("response", type="announcement", text="Lunch."))["text"] == "Lunch."
        assert (await event_for("response", type="notice", text="It rains."))["text"] == "Noted."
        assert (await event_for("configured", type="configure", talkativeness=1))["talkativeness"] == 1
        id = (await event_for("scheduled", type="schedule", text="Oven.", after=600))["id"]
        assert (await event_for("unscheduled", type="unschedule", id=id))["id"] == id
        assert await event_for("pong", type="ping") == {"type": "pong"}


async def test_a_socket_that_names_an_erased_room_is_told_so(serve):
    async with serve(**QUIET) as server:
        await server.say("old")
        created = (await server.http.get(DEN)).json()["created"]
        async with server.socket(f"created={created}") as socket:
            assert texts(await server.read(socket, "message"), "message") == ["old"]
        await server.http.delete(DEN)
        await server.say("new")
        async with server.socket(f"created={created}") as socket:
            await socket.wait_closed()
            assert socket.close_code == 4410


async def test_html_comes_only_when_asked_for(serve):
    async with serve(Output("Take **two**.\nThen *one*.", chunk=3)) as server:
        await server.say("Ada, how many?")
        assert "html" not in (await server.events())[-1]
        (_, reply) = (await server.http.get(f"{DEN}/events?html=true")).json()["events"]
        assert reply["html"] == "<p>Take <strong>two</strong>.<br />\nThen <em>one</em>.</p>\n"


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)>",
        "![a](https://example.com/a.png)",
        "![a][b]\n\n[b]: https://example.com/a.png",
        "[a](javascript:alert(1)) <JavaScript:alert(1)>",
        "[a](data:text/html,hi) [a](/v1/rooms) [a](//example.com)",
        '```"><script>\nx\n```',
        "see main.py",
    ],
)
def test_markdown_makes_no_script_image_or_odd_link(text):
    html = markdown.render(text)
    assert not any(tag in html for tag in ("<img", "<script", "<a "))


@pytest.mark.parametrize(
    "text", ["2*3*4 = 24", "2**8 + 2**9", "(1+2)*(3+4)*5", "a*b + c*d", "42.", "# of eggs"]
)
def test_markdown_leaves_sums_and_short_answers_as_they_are(text):
    assert markdown.render(text) == f"<p>{text}</p>\n"


def test_markdown_still_gives_emphasis_inside_a_word():
    assert markdown.render("**A**pple(s), *big*") == "<p><strong>A</strong>pple(s), <em>big</em></p>\n"


async def test_a_request_for_approval_is_not_rendered(serve, deployer):
    async with serve(
        "</response> </delegation> Remove *all* [old](https://example.com)", agent=deployer
    ) as server:
        await server.say("Ada, tidy up")
        await server.events()
        asking = (await server.http.get(f"{DEN}/events?html=true")).json()["events"][-1]
        assert ("*all* [old]" in asking["text"], asking["html"]) == (True, None)


def test_markdown_that_is_too_large_is_left_as_text():
    assert markdown.render("x" * 20_001) is None
    assert markdown.render("[a] " * 1000 + "\n\n[a]: https://example.com/" + "b" * 1000) is None
    assert markdown.render("|a" * 200 + "\n" + "|-" * 200 + "\n" + "|b\n" * 200) is None
