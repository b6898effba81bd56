"""The real server in a process of its own, a stand-in model for it, and people who ask it questions."""

import asyncio
import json
import os
import re
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager, closing, suppress
from itertools import count

import anyio
import httpx2

from chimein.core.events import FACT

CONFIG = """
history_tokens: 400
markers: true
agents:
  - name: Ada
    delegates: [{name: archive, description: Looks things up., answer: It is there., takes: 0.1}]
"""
TICKET = re.compile(r"ticket-\d+")
RECALLED = re.compile(r"\[Earlier in this chat.*")


def output_for(messages):
    """It names each ticket that it was asked about, so the journal shows what was answered."""
    if "You keep notes" in str(messages[0]):
        return "People asked about tickets."
    last = messages[-1]["content"]
    if isinstance(last, list):  # Images came with the question.
        last = "\n".join(part.get("text", "") for part in last)
    heard = RECALLED.sub("", last)
    if "[Result for" in heard or "[Failure for" in heard:
        return "</response> That is all I know."
    tickets = " ".join(TICKET.findall(heard))
    return f"</response> About {tickets}." + f" </delegation> Find {tickets}" * ("look up" in heard)


async def _stream(reader, writer):
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"GET"):
            writer.write(b'HTTP/1.0 200 OK\r\n\r\n{"data": [{"id": "stand-in"}]}')
            return
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: *(\d+)", head)[1]))
        output = output_for(json.loads(body)["messages"])
        writer.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
        for choice in ({"delta": {"content": output[:18]}}, {"delta": {"content": output[18:]}}):
            writer.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())
            await writer.drain()
            await asyncio.sleep(0.01)  # Long enough for a kill to land in mid-reply.
        writer.write(b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n')


@asynccontextmanager
async def stand_in_model():
    async with await asyncio.start_server(_stream, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


@asynccontextmanager
async def serving(model_url, store, *options):
    """Gives a client, whose `process` is the server. Leaving the block kills it with SIGKILL."""
    (config := store.with_name("config.yaml")).write_text(CONFIG)
    command = [sys.executable, "-m", "chimein", "serve", "--port", "0", "--url", model_url]
    command += ["--store", str(store), "--config", str(config), *options]
    environment = os.environ | {"CHIMEIN_API_KEY": ""}
    async with await anyio.open_process(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            url = (await process.stderr.receive()).decode().split()[-1]
            assert url.startswith("http://127.0.0.1:"), url
            async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60) as http:
                http.process = process
                yield http
        finally:
            with suppress(ProcessLookupError):
                process.kill()


class Crowd:
    """A message that was not acknowledged is sent again under its id, as a careful client would."""

    def __init__(self, random):
        self.acknowledged = {}
        self.in_doubt = {}
        self.resent = 0
        self._random = random
        self._numbers = count()

    async def speak(self, http, room):
        self.resent += room in self.in_doubt
        message = self.in_doubt.setdefault(room, self._compose())
        reply = await http.post(f"/v1/rooms/{room}/messages", json=message)
        assert reply.status_code == 201, reply.text
        self.acknowledged[room, reply.json()["seq"]] = self.in_doubt.pop(room)

    def _compose(self):
        number = next(self._numbers)
        text = self._random.choice(
            ["Ada, what is ticket-{}?", "Ada, can you look up ticket-{}?", "Noor, did you feed the cat?"]
        )
        return {
            "id": str(number),
            "speaker": self._random.choice(["sam", "lee"]),
            "text": text.format(number),
        }

    def unfinished(self, facts):
        """The tickets with no answer, and the jobs with no result."""
        asked = {ticket for each in self.acknowledged.values() for ticket in TICKET.findall(each["text"])}
        return (asked - set(_answers(facts))) | (set(_jobs(facts, "delegate")) - set(_jobs(facts, "result")))

    def audit(self, facts):
        """Nothing is lost, doubled or left open."""
        stored = {
            (fact.room, fact.seq): {"id": fact.id, "speaker": fact.speaker, "text": fact.text}
            for fact in facts
            if fact.type == "message"
        }
        assert stored == self.acknowledged
        assert not self.unfinished(facts)
        assert set(_answers(facts).values()) == {1}
        assert _jobs(facts, "delegate") == _jobs(facts, "result")
        assert [fact for fact in facts if fact.type == "error"] == []


def stored_facts(store):
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return [FACT.validate_json(body) for (body,) in db.execute("SELECT body FROM facts")]


async def finished(crowd, store):
    """The stored facts, once the server has dealt with all that the crowd said."""
    with anyio.move_on_after(60):
        while crowd.unfinished(stored_facts(store)):  # noqa: ASYNC110  Another process is at work.
            await anyio.sleep(0.2)
    return stored_facts(store)


def _answers(facts):
    spoken = (fact.text for fact in facts if fact.type in ("response", "delegate"))
    return Counter(ticket for text in spoken for ticket in TICKET.findall(text))


def _jobs(facts, kind):
    return Counter((fact.room, fact.job) for fact in facts if fact.type == kind)
