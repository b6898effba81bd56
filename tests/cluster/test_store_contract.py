"""What both stores must do."""

import anyio
import pytest

from chimein import Agent, Runtime, ScriptedEngine
from chimein.core.events import Message, Silence, Summary
from chimein.errors import SecondWriterError, StoreError
from chimein.stores import open_journal

pytestmark = pytest.mark.anyio


def said(seq, room="den", text="hi", **fields):
    return Message(room, 1.5, seq, **{"id": f"m{seq}", "speaker": "sam", "text": text, **fields})


def quiet(seq):
    return Silence("den", 2.5, seq, agent="Ada", upto=seq - 1, cause="not for us")


@pytest.fixture
async def journal(store):
    async with open_journal(store) as opened:
        yield opened


@pytest.fixture
async def other(store, journal):
    async with open_journal(store, create=False) as opened:
        yield opened


async def test_every_page_of_a_room_can_be_read(journal, other):
    facts = [said(1, text="a\nb\r\u2028\x00 é"), quiet(2), said(3), said(4), quiet(5), said(6)]
    for some in (facts[:1], facts[1:4], facts[4:]):
        await journal.append(some)
    for after in range(8):
        for limit in range(8):
            assert await other.read("den", after, limit) == facts[after : after + limit]
        assert await other.read("den", after, -1) == facts[after:]
    assert (await other.last_seq("den"), await other.last_seq("attic"), await other.read("attic")) == (
        6,
        0,
        [],
    )


@pytest.mark.parametrize(
    "bad",
    [[said(1)], [said(3)], [said(2), said(4)], [said(2), said(3, id="m1")], [said(2), said(3, id="m2")]],
)
async def test_an_append_is_all_or_nothing(journal, bad):
    await journal.append([said(1)])
    with pytest.raises(SecondWriterError):
        await journal.append(bad)
    await journal.append([quiet(2)])
    assert await journal.read("den") == [said(1), quiet(2)]


async def test_of_two_racing_writers_one_wins(journal, other):
    winners = []

    async def write(writer, fact):
        try:
            await writer.append([fact])
            winners.append(fact)
        except SecondWriterError:
            pass

    for seq in range(1, 21):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(write, journal, said(seq, text="one"))
            tasks.start_soon(write, other, said(seq, text="two"))
    assert await journal.read("den") == await other.read("den") == winners
    assert len(winners) == 20


async def test_a_long_room_keeps_its_ids_and_reopens_from_its_summary(journal, other):
    summary = Summary("den", 3.0, 50, upto=40, memory=("notes",))
    facts = [summary if seq == 50 else said(seq) for seq in range(1, 121)]
    for fact in facts:
        await journal.append([fact])
    assert await other.read_recent("den") == facts[40:]
    assert [await other.find_message("den", id) for id in ("m1", "m120", "m50")] == [said(1), said(120), None]
    assert await other.find_message("attic", "m1") is None


async def test_any_text_names_a_room_of_its_own(journal, other):
    names = ["a", "A", "a.b", "a.*", "*", ">", "a b", "a\r\nPUB x 0", "a/b", "$JS.API", "🦉" * 200]
    for name in names:
        await journal.append([said(1, name, name)])
    await journal.delete("*")
    await journal.delete(">")
    kept = sorted(set(names) - {"*", ">"})
    assert await other.rooms() == kept
    assert [await other.read(name) for name in kept] == [[said(1, name, name)] for name in kept]


async def test_large_messages_are_stored_and_end_a_page_early(journal, other):
    facts = [said(seq, frames=("data:image/png;base64," + "AbCd" * 1_100_000,)) for seq in (1, 2, 3)]
    for fact in facts:
        await journal.append([fact])
    assert await other.read("den") == facts[:2]
    assert await other.read("den", limit=-1) == facts


async def test_an_erased_room_leaves_no_text_and_starts_afresh(journal, other, tmp_path, request, store):
    for seq in range(1, 41):
        await journal.append([said(seq, text="the vault's code " * (70_000 if seq == 7 else 1))])
    await journal.append([said(1, "attic", "a kept line")])
    assert await other.last_seq("den") == 40
    await journal.delete("den")
    await journal.scrub()
    folder = request.getfixturevalue("nats").folder if "://" in store else tmp_path
    on_disk = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    assert b"a kept line" in on_disk
    assert b"vault" not in on_disk
    with pytest.raises(SecondWriterError):
        await other.append([said(41)])
    assert await journal.rooms() == ["attic"]
    for seq in (1, 2):
        await journal.append([said(seq, id=f"new{seq}")])
    assert await other.find_message("den", "m1") is None
    assert [fact.id for fact in await other.read("den")] == ["new1", "new2"]


async def test_a_second_server_never_uses_the_text_of_a_room_that_was_erased_and_remade(store):
    engine, ada = ScriptedEngine(["</response> Yes."] * 3), [Agent("Ada")]

    async def tell(runtime, text, **fields):
        room = await runtime.room("den", ada)
        await room.say("sam", text, **fields)
        await room.settled()

    async with Runtime(engine, store=store) as one, Runtime(engine, store=store) as two:
        await tell(two, "Ada, the vault's code is 4417")
        await one.erase("den")
        await tell(one, "Ada, good morning")  # The new room is now as long as the old one.
        with pytest.raises(SecondWriterError):
            await tell(two, "Ada, are you there?", id="again")
        await tell(two, "Ada, are you there?", id="again")
    assert ["4417" in str(request.messages) for request in engine.requests] == [True, False, False]


async def test_a_page_ends_once_it_has_the_bytes_that_were_asked_for(journal):
    facts = [said(seq, text="x" * 3000) for seq in range(1, 11)]
    for fact in facts:
        await journal.append([fact])
    assert await journal.read("den", size=8000) == facts[:3]


async def test_a_missing_store_is_not_made_by_reading_it(store):
    with pytest.raises(StoreError, match="There is no store at"):
        async with open_journal(store, create=False):
            pass


async def test_a_room_resumes_and_ignores_a_repeated_id(store):
    for reply in ("Lisbon.", "Again?"):
        async with Runtime(ScriptedEngine([f"</response> {reply}"]), store=store) as runtime:
            room = await runtime.room("den", [Agent("Ada")])
            await room.say("sam", "Ada, what is the capital of Portugal?", id="once")
            await room.settled()
            assert [fact.text for fact in await runtime.journal.read("den", after=1)] == ["Lisbon."]
