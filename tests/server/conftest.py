import json
from contextlib import asynccontextmanager

import anyio
import httpx2
import openai
import pytest
from websockets.asyncio.client import connect

from chimein import Agent, Runtime, ScriptedEngine
from chimein.errors import ApprovalNeededError
from chimein.server import Access, Limits, Lobby
from chimein.server.listener import HttpServer, bind, url_of


class Served:
    """A real server on loopback, and clients for it."""

    def __init__(self, lobby, listener, url, http):
        self.lobby, self.listener, self.url, self.http = lobby, listener, url, http
        self.engine = lobby.runtime.engine

    async def say(self, text, room="den", speaker="sam", **fields):
        message = {"speaker": speaker, "text": text, **fields}
        return await self.http.post(f"/v1/rooms/{room}/messages", json=message)

    async def events(self, room="den"):
        """All of a room's events, once it has settled."""
        if room in self.lobby.open:
            await self.lobby.open[room].room.settled()
        events, after = [], 0
        while page := (await self.http.get(f"/v1/rooms/{room}/events?after={after}")).json()["events"]:
            events += page
            after = page[-1]["seq"]
        return events

    def socket(self, query="", room="den", **options):
        return connect(f"ws{self.url[4:]}/v1/rooms/{room}/ws?{query}", proxy=None, **options)

    def openai(self):
        http = httpx2.AsyncClient(trust_env=False)
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="none", http_client=http)

    @staticmethod
    async def read(socket, until):
        """A socket's events, up to the first of the type `until`."""
        events = [json.loads(await socket.recv())]
        while events[-1]["type"] != until:
            events.append(json.loads(await socket.recv()))
        return events

    @staticmethod
    async def until(condition):
        while not condition():  # noqa: ASYNC110
            await anyio.sleep(0.005)


@asynccontextmanager
async def serving(*outputs, engine=None, agent=None, access=None, limits=None, port=0, **options):
    access = access or Access()
    async with (
        Runtime(engine or ScriptedEngine(outputs), **options) as runtime,
        Lobby(runtime, [agent or Agent("Ada")], Limits(**limits or {})) as lobby,
        anyio.create_task_group() as tasks,
    ):
        bound, listener = bind("127.0.0.1", port, access), HttpServer(lobby, access)
        bound.listen()
        tasks.start_soon(listener.serve, [bound])
        try:
            async with httpx2.AsyncClient(base_url=(url := url_of(bound)), trust_env=False) as http:
                with anyio.fail_after(120):
                    yield Served(lobby, listener, url, http)
        finally:
            listener.should_exit = True


async def deploy(question: str, job) -> str:
    """Deploys."""
    if not job.approved_plan:
        raise ApprovalNeededError(question, "go on")
    return "Deployed."


@pytest.fixture
def deployer():
    """It asks for approval itself, since `side_effects` would have the router's model loaded."""
    return Agent("Ada", delegates=[deploy])


@pytest.fixture
def serve():
    return serving
