import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from chimein.core.events import Message
from chimein.errors import StoreError
from chimein.stores import erasing, open_journal

pytestmark = pytest.mark.anyio


def line(room, seq, size):
    """The room's name is all through it, so that any piece that is left over shows."""
    return Message(room, 0.0, seq, id=f"{room}{seq}", speaker=room, text=(room * size)[:size])


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


async def test_no_trace_stays_however_rooms_are_mixed_and_erased(tmp_path):
    chance, rooms = random.Random(0), {f"<{number}>": [] for number in range(100, 108)}
    async with open_journal(tmp_path / "rooms.db") as journal:
        for number in range(108, 128):
            for room in chance.choices(list(rooms), k=30):
                sizes = chance.choices([20, 900, 4100, 9000, 300_000], [20, 5, 5, 2, 0.5], k=3)
                new = [
                    line(room, len(rooms[room]) + n, chance.randrange(size))
                    for n, size in enumerate(sizes, 1)
                ]
                await journal.append(new)
                rooms[room] += new
            erased = chance.choice([room for room in rooms if rooms[room]])
            assert erased.encode() in on_disk(tmp_path)
            await journal.delete(erased)
            await journal.scrub()
            assert erased.encode() not in on_disk(tmp_path)
            del rooms[erased]
            rooms[f"<{number}>"] = []
        assert {room: await journal.read(room, limit=-1) for room in rooms} == rooms


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="it counts writes as Linux reports them")
async def test_erasing_a_small_room_writes_little_of_a_large_store(tmp_path):
    def written():
        return int(Path("/proc/self/io").read_text().split()[3])

    async with open_journal(tmp_path / "rooms.db") as journal:
        for seq in range(1, 31):
            await journal.append([line("small", seq, 200)])
            await journal.append([line("large", seq, 1_000_000)])
        await journal.scrub()
        before = written()
        await journal.delete("small")
        await journal.scrub()
        assert written() - before < 500_000


async def test_an_erasure_that_is_cut_short_hides_the_room_and_is_finished_on_opening(tmp_path, monkeypatch):
    def fail(db, size):
        raise sqlite3.OperationalError

    async with open_journal(tmp_path / "rooms.db") as journal:
        await journal.append([line("secret", seq, 500) for seq in range(1, 200)])
        with monkeypatch.context() as patch:
            patch.setattr(erasing, "clear_some", fail)
            with pytest.raises(StoreError):
                await journal.delete("secret")
        assert (await journal.rooms(), await journal.read("secret")) == ([], [])
    async with open_journal(tmp_path / "rooms.db"):
        assert b"secret" not in on_disk(tmp_path)


async def test_a_damaged_event_is_reported_without_its_text_or_the_path(tmp_path, caplog):
    async with open_journal(tmp_path / "rooms.db") as journal:
        await journal.append([line("secret", 1, 500)])
        with closing(sqlite3.connect(tmp_path / "rooms.db", isolation_level=None)) as db:
            db.execute("UPDATE places SET size = size - 1 WHERE seq = 1")
        with pytest.raises(StoreError, match=r"^The store holds a damaged event\.$"):
            await journal.read("secret")
    assert "rooms.db" in caplog.text
    assert "secret" not in caplog.text
