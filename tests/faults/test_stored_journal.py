"""Every release must open the journals beside this file. Never rewrite one: a new format adds another."""

import json
import math
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import get_args

import anyio
import pytest

from chimein import Agent, Delegate, Runtime, ScriptedEngine
from chimein.core.events import FACT, Fact
from chimein.errors import StoreError
from chimein.stores.archive import check_file, import_file
from chimein.stores.base import FORMAT_VERSION
from chimein.stores.sqlite import Journal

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


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
async def test_every_kind_of_fact_reads_back_with_all_its_fields(tmp_path, version):
    store = shutil.copy(Path(__file__).with_name(f"format-{version}.journal"), tmp_path)
    with closing(sqlite3.connect(store)) as db:
        stored = [json.loads(body) for (body,) in db.execute("SELECT body FROM facts ORDER BY seq")]
    async with Journal(store) as journal:
        facts = await journal.read("kitchen")
    assert holds([FACT.dump_python(fact, mode="json") for fact in facts], stored)
    assert version < FORMAT_VERSION or set(map(type, facts)) == set(get_args(Fact))


async def test_a_request_for_approval_in_format_2_can_still_be_approved(tmp_path, monkeypatch):
    store = shutil.copy(Path(__file__).with_name("format-2.journal"), tmp_path)
    monkeypatch.setattr("time.time", lambda: 1_800_000_200.0)  # Before it expires.
    order = Delegate(str.upper, name="order", description="Orders things.", side_effects=True)
    async with Runtime(ScriptedEngine(["</response> Done."]), store=store) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada", delegates=[order])])
        events = [event async for event in await room.say("lee", "yes")]
    assert [event.text for event in events if event.type == "result"] == ["ORDER MILK"]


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
    assert prompt[-1].endswith("under the mat 🔑\nlee: Ada, where is the key?")


def version_of(store):
    with closing(sqlite3.connect(store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return db.execute("PRAGMA user_version").fetchone()[0]


async def contents(store, create):
    async with Journal(store, create=create) as journal:
        return (
            {room: await journal.read(room) for room in await journal.rooms()},
            await journal.read_recent("kitchen"),
            await journal.find_message("kitchen", "m19"),
            await journal.last_seq("kitchen"),
        )


async def test_format_1_is_read_untouched_and_migrated_by_a_writer(store):
    before, old = store.read_bytes(), await contents(store, create=False)
    assert store.read_bytes() == before
    assert (len(old[0]["kitchen"]), old[2].id, old[3]) == (19, "m19", 19)
    assert await contents(store, create=True) == old
    assert version_of(store) == FORMAT_VERSION


async def test_a_migrated_room_can_be_erased_without_a_trace(store):
    async with Journal(store, create=False) as journal:
        await journal.delete("kitchen")
        await journal.scrub()
        on_disk = b"".join(file.read_bytes() for file in store.parent.iterdir())
    assert [word for word in (b"kitchen", b"Captain", b"m19") if word in on_disk] == []


# Each copy's migration runs in a child that is killed after a set number of SQLite's own instructions.
KILL_MIGRATIONS = """
import itertools, os, shutil, signal, sqlite3, sys
from chimein.stores.layout import bring_up_to_date

for steps in itertools.count(1, 350):
    shutil.copy(sys.argv[1], copy := f"{sys.argv[1]}.{steps}.db")
    if not os.fork():
        db = sqlite3.connect(copy, isolation_level=None)
        taken = itertools.count()
        db.set_progress_handler(lambda: next(taken) == steps and os.kill(os.getpid(), signal.SIGKILL), 1)
        bring_up_to_date(db)
        os._exit(0)
    if (status := os.wait()[1]) != signal.SIGKILL:
        sys.exit(status)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
async def test_a_migration_that_is_killed_at_any_point_loses_nothing(store):
    whole = await contents(store, create=False)
    await anyio.run_process([sys.executable, "-c", KILL_MIGRATIONS, store])
    versions = []
    for copy in store.parent.glob("*.db"):
        versions.append(version_of(copy))
        assert await contents(copy, create=False) == await contents(copy, create=True) == whole
    assert min(versions.count(1), versions.count(FORMAT_VERSION)) > 1


async def test_a_format_1_export_is_imported_whole(store, tmp_path):
    export = Path(__file__).with_name("format-1.jsonl")
    assert check_file(export) == {"kitchen": 19}
    async with Journal(tmp_path / "new.db") as journal:
        await import_file(journal, export)
    assert await contents(tmp_path / "new.db", create=False) == await contents(store, create=False)


async def test_a_journal_from_a_newer_release_is_refused_untouched(store):
    with closing(sqlite3.connect(store)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = store.read_bytes()
    with pytest.raises(StoreError, match="Upgrade chimein"):
        async with Journal(store):
            pass
    assert list(store.parent.iterdir()) == [store]
    assert store.read_bytes() == before
