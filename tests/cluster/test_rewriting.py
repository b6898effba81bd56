"""Taking a message's text out of a store."""

import random

import pytest
from test_store_contract import quiet, said

from chimein import Agent, Runtime, ScriptedEngine, reminders
from chimein.core.events import Deleted
from chimein.errors import StoreError
from chimein.stores import open_journal
from chimein.stores.archive import export_lines
from chimein.stores.jetstream.connection import Stream

pytestmark = pytest.mark.anyio


@pytest.fixture
def on_disk(request, store, tmp_path):
    folder = request.getfixturevalue("nats").folder if "://" in store else tmp_path
    return lambda: b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


async def test_rewritten_text_leaves_the_files_and_all_else_stays(store, on_disk):
    dice, facts = random.Random(7), []
    async with open_journal(store) as one, open_journal(store) as two:
        for seq in range(1, 121):
            facts.append(said(seq, text=f"<secret {seq}>" * dice.choice([2, 2, 2, 2, 2, 2, 9, 40])))
        facts[50] = said(51, text="<secret 51>" * 70_000)
        start = 0
        while start < len(facts):
            await one.append(facts[start : (start := start + dice.randint(1, 3))])
        assert await two.read("den") == facts
        gone = [1, 51, 120, *dice.sample(range(2, 120), 20)]
        for turn, seq in enumerate(gone):
            writer = (one, two)[turn // 5 % 2]
            facts.append(quiet(len(facts) + 1))
            await writer.append(facts[-1:])
            facts[seq - 1] = said(seq, text=dice.choice(["", "", "longer than before " * 300]))
            await writer.rewrite([facts[seq - 1]])
            await writer.scrub()
            assert await (two, one)[turn // 5 % 2].find_message("den", f"m{seq}") == facts[seq - 1]
        for seq in range(len(facts) + 1, len(facts) + 20):
            facts.append(said(seq))
            await one.append(facts[-1:])
        async with open_journal(store) as fresh:
            for reader in (one, two, fresh):
                assert await reader.read("den", limit=-1) == facts
        files = on_disk()
        assert [seq for seq in range(1, 121) if b"<secret %d>" % seq not in files] == sorted(set(gone))
        await one.delete("den")
        await one.scrub()
        assert b"<secret" not in on_disk()


async def test_the_last_append_can_be_rewritten(store, on_disk):
    facts = [said(1, text=""), Deleted("den", 3, 2, id="m1", of=1), quiet(3)]
    async with open_journal(store) as one, open_journal(store) as two:
        await one.append([said(1, text="the vault's code"), facts[1]])
        await one.rewrite(facts[:1])
        assert await two.read("den") == facts[:2]
        await one.append(facts[2:])
        assert await two.read_recent("den") == facts
        await two.scrub()
    assert b"vault" not in on_disk()


async def test_a_former_writer_does_not_store_its_own_copy_of_deleted_text(store, on_disk):
    async with open_journal(store) as one, open_journal(store) as two:
        await one.append([said(1, text="the vault's code")])
        await two.append([quiet(2)])
        await two.rewrite([said(1, text="")])
        for seq in range(3, 40):
            await one.append([quiet(seq)])
        await one.scrub()
    assert b"vault" not in on_disk()


async def test_a_rewrite_on_nats_that_is_cut_short_is_finished_by_whoever_opens_the_room(nats, monkeypatch):
    async def fail(*_):
        raise StoreError("Cut short.")

    facts = [
        said(1, text="the vault's code"),
        *map(quiet, range(2, 20)),
        Deleted("den", 3, 20, id="m1", of=1),
    ]
    async with open_journal(nats.url) as one, open_journal(nats.url) as two:
        for fact in facts:
            await one.append([fact])
        with monkeypatch.context() as patch:
            patch.setattr(Stream, "erase", fail)
            with pytest.raises(StoreError):
                await one.rewrite([said(1, text="")])
        assert await two.read_recent("den") == await one.read("den") == [said(1, text=""), *facts[1:]]
    assert not any(b"vault" in file.read_bytes() for file in nats.folder.rglob("*") if file.is_file())


async def test_deleting_the_request_for_a_reminder_cancels_it_and_leaves_no_word_of_it(
    store, on_disk, monkeypatch
):
    async def choose_delegate(agent, question):
        return "reminders"

    monkeypatch.setattr("chimein.runtime.effects.choose_delegate", choose_delegate)
    request = "remind me in 2 hours to change the vault code"
    script = [
        f"</response> </delegation> {request}",
        "</response> I will remind you to change the vault code.",
    ]
    async with Runtime(ScriptedEngine(script), store=store) as runtime:
        room = await runtime.room("den", [Agent("Ada", delegates=[reminders])])
        await room.say("sam", f"Ada, {request}", id="m1")
        await room.settled()
        assert (len(room.schedules()), b"vault" in on_disk()) == (1, True)
        await room.delete("m1")
        await room.settled()
        assert (room.schedules(), await runtime.journal.next_due("den")) == ([], None)
        assert b"vault" not in on_disk()
        assert not any([b"vault" in line async for line in export_lines(runtime.journal, ["den"])])
