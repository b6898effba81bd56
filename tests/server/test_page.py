import shutil

import anyio
import pytest
from playwright.async_api import async_playwright, expect

from chimein import Agent, Output, ScriptedEngine
from chimein.server import Access

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = [pytest.mark.anyio, pytest.mark.live, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

MARKUP = "<script>document.title='ran'</script><img src=x>"
KEY = "s3cret/+="


async def weather(question: str, job) -> str:
    """The weather."""
    job.progress("looking outside")
    await anyio.sleep_forever()


async def join(browser, url, name):
    """From the keyboard alone."""
    tab = await browser.new_page()
    await tab.goto(f"{url}/?room=den")
    await expect(tab.get_by_label("Your name")).to_be_focused()
    await write(tab, name)
    await expect(tab.get_by_label("Server key")).to_be_focused()
    await write(tab, KEY)
    await expect(tab.get_by_role("status")).to_have_text("Connected")
    return tab


async def write(tab, text):
    await tab.keyboard.insert_text(text)
    await tab.keyboard.press("Enter")


async def test_two_tabs_talk_through_a_job_and_a_restart(serve, tmp_path):
    asks = Output(
        "<think>Ask the helper.</think></response> One moment. </delegation> Is it raining?", chunk=5
    )
    engine = ScriptedEngine([asks, "</response> I gave up.", "</response> Still here."])
    agent = Agent("Ada", delegates=[weather])
    options = {"engine": engine, "agent": agent, "store": tmp_path / "rooms.db", "access": Access(KEY)}
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        async with serve(**options) as server:
            sam, other = await join(browser, server.url, "sam"), await join(browser, server.url, MARKUP)
            await write(sam, "Ada, is it raining?")
            await expect(other.get_by_role("listitem")).to_contain_text("looking outside")
            await expect(other.get_by_text("Ask the helper.")).to_be_hidden()
            await other.get_by_label("Reasoning").check()
            await expect(other.get_by_text("Ask the helper.")).to_be_visible()
            await other.get_by_role("button", name="Cancel").click()
            await expect(sam.get_by_text("I gave up.")).to_be_visible()

            await other.get_by_label("Message").focus()
            await write(other, f"sam, look: {MARKUP}")
            await expect(sam.get_by_text(MARKUP)).to_have_count(2)
            assert await sam.locator("main script, main img").count() == 0
            await sam.get_by_text("Ada stayed quiet").press("Enter")
            await expect(sam.get_by_text("addressed to someone else")).to_be_visible()

        await expect(sam.get_by_role("status")).to_have_text("Reconnecting…")
        await sam.get_by_label("Message").focus()
        await write(sam, "Ada, are you there?")
        async with serve(**options, port=int(server.url.rpartition(":")[2])) as server:
            for tab in (sam, other):
                await expect(tab.get_by_text("Still here.")).to_be_visible(timeout=20_000)
                await expect(tab.get_by_role("article")).to_have_count(6)
            await server.lobby.erase("den")
            await expect(sam.get_by_role("article")).to_have_count(0)
