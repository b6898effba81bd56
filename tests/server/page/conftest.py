"""Chromium, at a desktop's width and a phone's, and a network that the tests can break."""

import shutil
from contextlib import asynccontextmanager, suppress
from urllib.parse import quote

import anyio
import pytest
from anyio.abc import SocketAttribute
from playwright.async_api import async_playwright, expect

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
SCREENS = {
    "desktop": {"viewport": {"width": 1100, "height": 760}},
    "phone": {"viewport": {"width": 390, "height": 760}, "is_mobile": True, "has_touch": True},
}
# This replaces Playwright's own list, so the features that use the network are named again. The first two
# are the address bar's pop-ups, which cost more to load than the page does.
UNWANTED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AimEnabled,HttpsUpgrades,MediaRouter,NetworkTimeServiceQuerying,"
    "OptimizationHints,PaintHolding,PreconnectToSearch"
)
# Only a failing test waits this long.
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
async def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        flags = [
            "--disable-gpu",
            "--disable-quic",
            "--no-proxy-server",
            f"--disable-features={UNWANTED_FEATURES}",
        ]
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        await browser.close()


class Network:
    """The one address that the browser knows. It passes bytes to whichever server is running."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self.server = None
        self._connections = set()
        self._thawed = anyio.Event()
        self._thawed.set()

    def connect(self, server):
        self.server = server

    def cut(self):
        self.server = None
        for scope in self._connections:
            scope.cancel()

    def freeze(self):
        """Connections stay open, and nothing passes."""
        self._thawed = anyio.Event()

    def thaw(self):
        self._thawed.set()

    async def carry(self, near):
        async with near:
            if self.server is None:
                return
            with anyio.CancelScope() as scope, suppress(OSError):
                self._connections.add(scope)
                port = int(self.server.url.rpartition(":")[2])
                async with (
                    await anyio.connect_tcp("127.0.0.1", port) as far,
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(self._copy, near, far, scope)
                    tasks.start_soon(self._copy, far, near, scope)

    async def _copy(self, source, sink, scope):
        with suppress(anyio.BrokenResourceError):
            async for data in source:
                await self._thawed.wait()
                await sink.send(data)
        scope.cancel()


class Site:
    """One browser profile, and the servers that it meets."""

    def __init__(self, context, network, serve, is_phone):
        self.context, self.network, self.is_phone = context, network, is_phone
        self._serve = serve

    @asynccontextmanager
    async def serve(self, *outputs, **options):
        async with self._serve(*outputs, **options) as server:
            self.network.connect(server)
            try:
                yield server
            finally:
                self.network.cut()

    async def open(self, path="/"):
        tab = await self.context.new_page()
        await tab.goto(self.network.url + path)
        return tab

    async def join(self, name="sam", room="den", key=None):
        tab = await self.open()
        await tab.get_by_label("Your name").fill(name)
        if key:
            await tab.get_by_label("Server key").fill(key)
        await tab.get_by_label("Room", exact=True).fill(room)
        await tab.keyboard.press("Enter")
        await tab.wait_for_url(f"**/?room={quote(room)}")
        await self.connected(tab)
        return tab

    @staticmethod
    async def connected(tab):
        await expect(tab.get_by_role("status")).to_have_text("Connected")

    async def send(self, tab, text):
        await tab.get_by_role("textbox", name="Message").fill(text)
        await (tab.locator("#send").click() if self.is_phone else tab.keyboard.press("Enter"))


@pytest.fixture(params=SCREENS)
async def site(request, browser, serve):
    """A test also fails if a script does, or if the page asks any other site for anything."""
    faults = []
    context = await browser.new_context(
        **SCREENS[request.param], locale="en-GB", timezone_id="UTC", reduced_motion="reduce"
    )
    context.set_default_timeout(PATIENCE_MS)
    async with (
        await anyio.create_tcp_listener(local_host="127.0.0.1") as listener,
        anyio.create_task_group() as tasks,
    ):
        network = Network(listener.extra(SocketAttribute.local_port))
        own = (network.url, "data:", "blob:")
        context.on("weberror", lambda fault: faults.append(fault.error.stack))
        context.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        context.on(
            "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
        )
        tasks.start_soon(listener.serve, network.carry)
        yield Site(context, network, serve, request.param == "phone")
        await context.close()
        tasks.cancel_scope.cancel()
    assert faults == []
