"""Every release must open the journals beside this file. Never rewrite one: a new format adds another."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from chimein import Agent, Runtime, ScriptedEngine
from chimein.core.events import FACT, Fact
from chimein.errors import StoreError
from chimein.stores.sqlite import FORMAT_VERSION, Journal

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("format-1.journal"), tmp_path))


def holds(read, stored):
    """Later releases may add fields."""
    if isinstance(stored, dict):
        return all(holds(read[field], value) for field, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(read, stored, strict=True))
    return read == stored


async def test_every_kind_of_fact_reads_back_with_all_its_fields(store):
    with closing(sqlite3.connect(store)) as db:
        stored = [json.loads(body) for (body,) in db.execute("SELECT body FROM facts ORDER BY seq")]
    async with Journal(store) as journal:
        facts = await journal.read("kitchen")
    assert holds([FACT.dump_python(fact, mode="json") for fact in facts], stored)
    assert set(map(type, facts)) == set(get_args(Fact))


async def test_the_room_goes_on_from_its_summary_its_open_job_and_its_open_question(store):
    engine = ScriptedEngine(["</response> Under the mat.", "</response> I lost track of the glass."])
    async with Runtime(engine, store=store, stale_after=math.inf) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada", prompt="Talk.")])
        await room.say("lee", "Ada, where is the key?", id="m19")
        await room.settled()
        result, *responses = await runtime.journal.read("kitchen", after=19)
    assert (result.job, result.outcome) == ("job-6", "unknown")
    assert [each.text for each in responses] == ["Under the mat.", "I lost track of the glass."]
    prompt = [message["content"] for message in engine.requests[0].messages]
    assert "The key is under the mat." in prompt[1]
    assert "call me Captain" in prompt[1]
    assert "</response> The paper" in prompt
    assert prompt[-1] == "lee: Ada, where is the key?"


async def test_a_journal_from_a_newer_release_is_refused_untouched(store):
    with closing(sqlite3.connect(store)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = store.read_bytes()
    with pytest.raises(StoreError, match="Upgrade chimein"):
        async with Journal(store):
            pass
    assert list(store.parent.iterdir()) == [store]
    assert store.read_bytes() == before
