"""The page, as people use it. Each step waits for what it expects, so the machine's speed does not matter."""

import re
from datetime import UTC, datetime

import anyio
import pytest
from playwright.async_api import expect

from chimein import Agent, Output, ScriptedEngine
from chimein.core.events import Message, Silence, Summary
from chimein.server import Access
from chimein.stores.sqlite import Journal

pytestmark = pytest.mark.anyio

QUIET = {"decide": lambda situation: False}
MARKUP = "<script>document.title='ran'</script><img src=x>"
PAUSE = "⏸"
MARKDOWN = f"""**Bold**, and a [link](https://example.com/a).

```python
def total(prices):
    return sum(price.amount for price in prices if price.currency == "EUR")  # {"long " * 14}
```

| Item | Price |
|---|--:|
| Tea | 3 |

![tracker](https://example.com/pixel.png) {MARKUP} [run](javascript:alert(1))"""


class Halting(ScriptedEngine):
    """Stops at each PAUSE in its script, until it is told to go on."""

    def __init__(self, *texts):
        super().__init__(Output(text, chunk=1) for text in texts)
        self.gate = anyio.Semaphore(0)

    async def generate(self, request, emit):
        events = []
        complete = await super().generate(request, events.append)
        for event in events:
            if getattr(event, "text", "") == PAUSE:
                await self.gate.acquire()
            else:
                emit(event)
        return complete


async def weather(question: str, job) -> str:
    """The weather."""
    job.progress("looking outside")
    await anyio.sleep_forever()


async def store_lines(path, count):
    """`count` messages from March 2021, each passed over, as a room that has been summarised holds them."""
    at, facts = datetime(2021, 3, 14, 9, 30, tzinfo=UTC).timestamp(), []
    for number in range(1, count + 1):
        seq = len(facts) + 1
        facts.append(Message("den", at, seq, id=str(number), speaker="kim", text=f"line {number}"))
        facts.append(Silence("den", at, seq + 1, agent="Ada", upto=seq, cause="addressed to someone else"))
    facts.append(Summary("den", at, len(facts) + 1, upto=len(facts), memory=()))
    async with Journal(path) as journal:
        await journal.append(facts)
    return path


def lines(tab):
    return tab.locator("#log .bubble")


def box(tab):
    return tab.get_by_role("textbox", name="Message")


async def said(server, room="den"):
    return [event["text"] for event in await server.events(room) if event["type"] == "message"]


async def scroll_until(tab, text, direction):
    """Scroll to one end again and again, as a reader would, until a line is there."""
    script = """([text, direction]) => {
        const scroller = document.querySelector("main");
        scroller.scrollTop = direction < 0 ? -scroller.scrollHeight : 0;
        return [...scroller.querySelectorAll(".bubble")].some((bubble) => bubble.textContent === text);
    }"""
    await tab.wait_for_function(script, arg=[text, direction])


# History


async def test_scrolling_reaches_the_first_line_and_comes_back(site, tmp_path):
    async with site.serve(store=await store_lines(tmp_path / "rooms.db", 650), **QUIET) as server:
        tab = await site.join()
        await expect(tab.get_by_text("line 650")).to_be_in_viewport()
        await scroll_until(tab, "line 1", -1)
        await expect(tab.get_by_text("This is the start of the room.")).to_be_attached()
        assert await lines(tab).all_text_contents() == [f"line {number}" for number in range(1, 501)]
        await server.say("line 651")
        await scroll_until(tab, "line 651", 1)
        shown = await lines(tab).all_text_contents()
        assert shown == [f"line {number}" for number in range(652 - len(shown), 652)]


async def test_a_long_room_loads_only_what_is_read_and_dates_its_lines(site, tmp_path):
    async with site.serve(store=await store_lines(tmp_path / "rooms.db", 5000), **QUIET) as server:
        tab = await site.join()
        await expect(lines(tab)).to_have_count(99)
        await expect(tab.locator("#log time").last).to_have_text(re.compile(r"14 Mar 2021, 0?9:30"))

        reading = tab.get_by_text("line 4950")
        await reading.scroll_into_view_if_needed()
        await expect(tab.get_by_role("button", name="Latest")).to_be_visible()
        place = (await reading.bounding_box())["y"]
        await server.say("one more")
        await expect(lines(tab).last).to_have_text("one more")
        assert (await reading.bounding_box())["y"] == pytest.approx(place, abs=2)

        await tab.get_by_role("button", name="First message").click()
        await expect(tab.get_by_text("line 1", exact=True)).to_be_in_viewport()
        await expect(lines(tab)).to_have_count(100)
        await site.send(tab, "back at the end")
        await expect(lines(tab).filter(has_text="back at the end")).to_be_in_viewport()


async def test_a_room_that_was_erased_and_reused_shows_only_the_new_one(site):
    async with site.serve(**QUIET) as server:
        tab = await site.join()
        await site.send(tab, "a secret")
        await expect(lines(tab)).to_have_text(["a secret"])
        site.network.cut()
        await expect(tab.get_by_role("status")).to_have_text("Reconnecting…")
        await server.lobby.erase("den")
        for text in ("new one", "new two", "new three"):
            await server.say(text)
        site.network.connect(server)
        await expect(lines(tab)).to_have_text(["new one", "new two", "new three"])
        await site.connected(tab)
        await server.lobby.erase("den")
        await expect(lines(tab)).to_have_count(0)


# Nothing typed is lost


@pytest.mark.parametrize("way_out", ["reload", "close"])
async def test_an_outage_loses_neither_message_nor_draft(site, tmp_path, way_out):
    options = {"store": tmp_path / "rooms.db", **QUIET}
    async with site.serve(**options):
        tab = await site.join()
    for text in ("first", "second"):
        await site.send(tab, text)
    await box(tab).fill("half a thou")
    await expect(tab.get_by_text("Not sent yet")).to_have_count(2)
    await (tab.goto("about:blank") if way_out == "reload" else tab.close())
    async with site.serve(**options) as server:
        if way_out == "reload":
            await tab.go_back()
        else:
            tab = await site.open()
            await tab.get_by_role("link", name="den 2 not sent yet").click()
        await expect(lines(tab)).to_have_text(["first", "second"])
        await expect(box(tab)).to_have_value("half a thou")
        await expect(tab.get_by_role("article")).to_have_count(2)
        assert await said(server) == ["first", "second"]


async def test_a_changed_key_is_asked_for_and_nothing_is_lost(site):
    async with site.serve(access=Access("old/+= ключ"), **QUIET):
        tab = await site.join(key="old/+= ключ")
    async with site.serve(access=Access("new"), **QUIET):
        await site.send(tab, "still here")
        await box(tab).fill("a draft")
        await tab.reload()
        await expect(tab.get_by_text("Not sent yet")).to_be_visible()
        await tab.get_by_label("The server’s key").fill("new")
        await tab.get_by_role("button", name="Unlock").click()
        await expect(lines(tab)).to_have_text(["still here"])
        await expect(box(tab)).to_have_value("a draft")


async def test_the_notice_of_a_shutdown_clears_after_the_restart(site):
    async with site.serve(**QUIET) as server:
        tab = await site.join()
        server.lobby.draining = True
        await site.send(tab, "too late?")
        await expect(tab.get_by_text("Not sent yet. The server is shutting down.")).to_be_visible()
    async with site.serve(**QUIET):
        await expect(lines(tab)).to_have_text(["too late?"])
        await expect(tab.get_by_text("shutting down")).to_have_count(0)


async def test_a_frozen_server_is_noticed_and_gets_the_message_once(site):
    await site.context.clock.install()
    async with site.serve(**QUIET) as server:
        tab = await site.join()
        site.network.freeze()
        await site.send(tab, "anyone there?")
        await expect(tab.get_by_text("Not sent yet")).to_be_visible()
        await site.context.clock.fast_forward(9000)
        await expect(tab.get_by_role("status")).to_have_text("Reconnecting…")
        site.network.thaw()
        await expect(lines(tab)).to_have_text(["anyone there?"])
        await expect(tab.get_by_role("article")).to_have_count(1)
        assert await said(server) == ["anyone there?"]


async def test_a_refused_message_goes_back_in_the_box(site, monkeypatch):
    monkeypatch.setattr("chimein.runtime.messages.MAX_MESSAGE_CHARACTERS", 5)
    async with site.serve(**QUIET):
        tab = await site.join()
        await site.send(tab, "too long")
        await expect(tab.get_by_text("A message holds up to 5 characters")).to_be_visible()
        await expect(box(tab)).to_have_value("too long")
        await expect(tab.get_by_role("article")).to_have_count(0)


# Rooms and people


async def test_rooms_are_listed_and_the_name_and_key_are_remembered(site):
    async with site.serve(access=Access("s3cret"), **QUIET) as server:
        server.http.headers["authorization"] = "Bearer s3cret"
        for room in ("kitchen", "attic"):
            await server.say(f"in the {room}", room)
        await (await site.join(room="attic", key="s3cret")).close()

        tab = await site.open()
        await expect(tab.get_by_label("Your name")).to_have_value("sam")
        await expect(tab.get_by_role("link")).to_have_text(["attic", "kitchen"])
        await tab.get_by_label("Room", exact=True).fill("Cellar")
        await expect(tab.get_by_role("button", name="Start a new room")).to_be_visible()
        await tab.get_by_label("Room", exact=True).fill("Kitchen")
        await tab.get_by_role("button", name="Join “kitchen”").click()
        await expect(lines(tab)).to_have_text(["in the kitchen"])
        await tab.get_by_role("link", name="Rooms").click()
        await tab.get_by_role("link", name="attic").click()
        await expect(lines(tab)).to_have_text(["in the attic"])
        await tab.go_back()
        await expect(tab.get_by_role("link", name="kitchen")).to_be_visible()
        await tab.go_back()
        await expect(lines(tab)).to_have_text(["in the kitchen"])

        await tab.goto(f"{site.network.url}/?room=KITCHEN")
        await expect(tab.get_by_text("This is a new room. Did you mean kitchen?")).to_be_visible()
        await tab.get_by_role("link", name="Rooms").click()
        await tab.get_by_role("button", name="Forget my name and key").click()
        await expect(tab.get_by_text("This server needs its key.")).to_be_visible()
        await expect(tab.get_by_label("Your name")).to_have_value("")

        await tab.goto(f"{site.network.url}/?room=attic")  # As someone who was sent the room's link.
        await tab.get_by_label("Your name").fill("kim")
        await tab.get_by_label("Server key").fill("s3cret")
        await tab.keyboard.press("Enter")
        await expect(lines(tab)).to_have_text(["in the attic"])


async def test_a_guest_joins_by_a_link_and_never_holds_the_key(site):
    async with site.serve(access=Access("s3cret"), **QUIET):
        host = await site.join(key="s3cret")
        await host.get_by_role("button", name="Share").click()
        link = host.get_by_label("Link to this room")
        await expect(link).to_have_value(f"{site.network.url}/?room=den")
        await host.get_by_label("Invite someone").fill("Zoë")
        await host.get_by_role("button", name="Make their link").click()
        await expect(link).to_have_value(re.compile("#token="))
        address = await link.input_value()
        await host.evaluate("localStorage.clear()")
        await host.close()

        guest = await site.open(address.removeprefix(site.network.url))
        await site.connected(guest)
        assert guest.url == f"{site.network.url}/?room=den"
        await site.send(guest, "hello")
        await expect(guest.locator("#log .mine bdi")).to_have_text(["Zoë"])
        await site.connected(await site.open("/?room=den"))
    async with site.serve(access=Access("another"), **QUIET):
        await expect(guest.get_by_text("Your link no longer works.")).to_be_visible()


# How things look


async def test_a_reply_is_rendered_and_runs_and_fetches_nothing(site):
    async with site.serve() as server:
        await server.http.post("/v1/rooms/den/announcements", json={"text": MARKDOWN})
        await server.say(MARKUP, speaker=MARKUP, mentions=["kim"])
        tab = await site.join()
        reply = tab.locator("#log .agent")
        await expect(reply.locator("strong")).to_have_text("Bold")
        await expect(reply.get_by_role("link")).to_have_attribute("href", "https://example.com/a")
        await expect(reply.get_by_role("cell")).to_have_text(["Tea", "3"])
        await expect(reply).to_contain_text(f"![tracker](https://example.com/pixel.png) {MARKUP}")
        await expect(tab.get_by_text(MARKUP, exact=True)).to_have_count(2)
        assert await tab.locator("main script, main img").count() == 0

        code = reply.locator("pre")
        assert "\n    return sum(" in await code.inner_text()
        await expect(code).to_have_css("white-space", "pre")
        await expect(code.locator("code")).to_have_css("font-family", re.compile("monospace"))
        overflows = "element => element.scrollWidth > element.clientWidth"
        assert await code.evaluate(overflows)
        assert not await tab.get_by_role("main").evaluate(overflows)


async def test_lines_appear_as_typed(site):
    async with site.serve(**QUIET):
        tab = await site.join()
        await site.send(tab, "مرحبا بالجميع\nEnglish second line!")
        await site.send(tab, "\n    indented\n**not bold**  \n")
        await expect(lines(tab)).to_have_count(2)
        assert await lines(tab).last.inner_text() == "    indented\n**not bold**"
        left_of_each = """(bubble) => ["E", "!"].map((letter) => {
            const [range, at] = [new Range(), bubble.textContent.indexOf(letter)];
            range.setStart(bubble.firstChild, at);
            range.setEnd(bubble.firstChild, at + 1);
            return range.getBoundingClientRect().left;
        })"""
        first, last = await lines(tab).first.evaluate(left_of_each)
        assert first < last


async def test_the_keyboard_has_few_stops_and_can_start_a_line(site, tmp_path):
    async with site.serve(store=await store_lines(tmp_path / "rooms.db", 150), **QUIET):
        tab = await site.join()
        await expect(box(tab)).to_be_focused()
        for key in ("a", "Enter" if site.is_phone else "Shift+Enter", "b"):
            await tab.keyboard.press(key)
        await expect(box(tab)).to_have_value("a\nb")
        for _ in range(3):
            await tab.keyboard.press("Shift+Tab")
        await expect(tab.get_by_role("link", name="Rooms")).to_be_focused()

        await tab.get_by_role("main").focus()
        for key in ("ArrowUp", "ArrowUp", "Enter"):
            await tab.keyboard.press(key)
        await expect(tab.get_by_text("That was addressed to someone else.").last).to_be_visible()


# The agent at work


async def test_a_slow_reply_shows_work_then_words_and_keeps_its_place(site):
    engine = Halting(
        f"<think>Easy.</think></response> {PAUSE}Take **two** eggs.\nWhisk them, and then {PAUSE}fry them."
    )
    async with site.serve(engine=engine) as server:
        tab = await site.join()
        await site.send(tab, "Ada, how do I make an omelette?")
        await expect(tab.get_by_text("Ada is working…")).to_be_visible()
        await expect(tab.get_by_text("Easy.")).to_be_attached()
        await expect(tab.get_by_text("Easy.")).to_be_hidden()
        await tab.get_by_role("button", name="Share").click()
        await tab.get_by_label("Show reasoning").check()
        await tab.get_by_role("button", name="Done").click()
        await expect(tab.get_by_text("Easy.")).to_be_visible()

        engine.gate.release()
        await expect(tab.locator(".draft strong")).to_have_text("two")
        await server.say("sam, I am late", speaker="kim")
        order = [re.compile(start) for start in ("^Ada, how", "^sam, I am", "^Take two eggs")]
        await expect(tab.locator("main .bubble")).to_have_text(order)
        engine.gate.release()
        await expect(lines(tab)).to_have_text(order)
        await expect(tab.get_by_text("Ada is working…")).to_have_count(0)
        await tab.reload()
        await expect(lines(tab)).to_have_text(order)


async def test_a_failed_turn_is_told_in_plain_words(site):
    async with site.serve(Output(fails="http://10.0.0.7:8000/v1 answered 400: {bad template}")):
        tab = await site.join()
        await site.send(tab, "Ada, hello")
        await expect(tab.get_by_text("Ada could not answer")).to_be_visible()
        assert "10.0.0.7" not in await tab.locator("body").inner_text()


async def test_a_job_shows_progress_is_cancelled_and_loses_its_deleted_question(site):
    script = ("</response> One moment. </delegation> Is it raining?", "</response> I gave up.")
    async with site.serve(*script, agent=Agent("Ada", delegates=[weather])) as server:
        tab = await site.join()
        await server.say("Ada, is it raining?", id="m1")
        await expect(tab.get_by_role("listitem")).to_contain_text("looking outside")
        await tab.get_by_role("button", name="Cancel").click()
        await expect(tab.get_by_text("weather was cancelled")).to_be_visible()
        await expect(tab.get_by_role("listitem")).to_have_count(0)

        await expect(tab.get_by_text("is it raining?")).not_to_have_count(0)
        await server.http.delete("/v1/rooms/den/messages/m1")
        await expect(tab.get_by_text("is it raining?")).to_have_count(0)


async def test_only_an_approver_gets_the_buttons_and_they_outlast_a_reload(site, deployer):
    script = [f"</response> </delegation> deploy {what}" for what in ("payments", "search")]
    script.append("</response> Deployed.")
    async with site.serve(*script, agent=deployer):
        kim, sam = await site.join("kim"), await site.join("sam")
        await site.send(sam, "Ada, deploy payments")
        await expect(kim.get_by_role("listitem")).to_contain_text("Waiting for sam")
        await expect(kim.get_by_role("button", name="Approve")).to_have_count(0)
        await sam.get_by_role("button", name="Refuse").click()
        await expect(kim.get_by_text("deploy was cancelled: deploy payments")).to_be_attached()

        await site.send(sam, "Ada, deploy search")
        await expect(sam.get_by_role("listitem")).to_contain_text("deploy search")
        await sam.reload()
        await sam.get_by_role("button", name="Approve").click()
        await expect(kim.get_by_text("sam approved it.")).to_be_attached()
        await expect(lines(kim).last).to_contain_text("Deployed.")


async def test_a_reminder_is_listed_and_can_be_cancelled(site):
    async with site.serve() as server:
        tab = await site.join()
        await server.http.post("/v1/rooms/den/schedules", json={"text": "Check the oven.", "after": 3600})
        await tab.get_by_text("1 reminder").click()
        await expect(tab.get_by_role("listitem")).to_contain_text("Check the oven.")
        await tab.get_by_role("button", name="Cancel").click()
        await expect(tab.get_by_text("A reminder was cancelled.")).to_be_visible()
        await expect(tab.get_by_text("1 reminder")).to_be_hidden()


async def test_people_edit_and_delete_their_own_messages(site):
    async def press(text, action):
        message = sam.get_by_role("article").filter(has_text=text)
        await (message.locator(".bubble").tap() if site.is_phone else message.hover())
        await message.get_by_role("button", name=action).click()

    async with site.serve(**QUIET):
        kim, sam = await site.join("kim"), await site.join("sam")
        for text in ("lunch at 12", "my PIN is 1234"):
            await site.send(sam, text)
        await expect(lines(sam)).to_have_count(2)
        await box(sam).fill("a draft")
        await press("lunch at 12", "Edit")
        await expect(box(sam)).to_have_value("lunch at 12")
        await site.send(sam, "lunch at 1")
        await expect(box(sam)).to_have_value("a draft")
        sam.on("dialog", lambda dialog: dialog.accept())
        await press("my PIN", "Delete")
        for _ in ("as it happens", "after a reload"):
            await expect(lines(kim)).to_have_text(["lunch at 1"])
            await expect(kim.get_by_text("edited")).to_be_attached()
            await expect(kim.get_by_text("A message was deleted.")).to_be_attached()
            assert await kim.locator("main button").count() == 0
            await kim.reload()


async def test_the_example_in_the_api_docs_makes_a_message_each_time(site):
    async with site.serve(**QUIET) as server:
        tab = await site.open("/docs")
        await tab.get_by_text("Post Message").click()
        await tab.get_by_role("button", name="Try it out").click()
        await tab.get_by_placeholder("room").fill("den")
        for _ in range(2):
            async with tab.expect_response("**/messages"):
                await tab.get_by_role("button", name="Execute").click()
        assert await said(server) == ["Ada, what is 48 times 137?"] * 2
