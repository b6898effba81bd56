from codecs import BOM_UTF8

import anyio
import pytest
from test_store_contract import quiet, said

from chimein.cli.transfer import export_rooms, import_rooms
from chimein.errors import InputError
from chimein.stores import open_journal

ROOMS = {
    "a.*": [said(1, "a.*", "🦉\r\n", frames=("data:image/png;base64,AAAA",))],
    "den": [said(seq) if seq % 2 else quiet(seq) for seq in range(1, 602)],
}


def contents(store, adding=()):
    async def read():
        async with open_journal(store) as journal:
            for facts in adding:
                await journal.append(facts)
            return {room: await journal.read(room, limit=-1) for room in await journal.rooms()}

    return anyio.run(read)


@pytest.fixture
def source(tmp_path):
    contents(store := str(tmp_path / "source.db"), ROOMS.values())
    return store


@pytest.fixture
def exported(tmp_path, source):
    export_rooms(file := tmp_path / "rooms.jsonl", source)
    return file


def test_rooms_go_to_a_store_and_back_whole(exported, store, tmp_path):
    import_rooms(exported, store)
    export_rooms(again := tmp_path / "again.jsonl", store)
    assert contents(store) == ROOMS
    assert again.read_bytes() == exported.read_bytes()
    assert again.stat().st_mode & 0o077 == 0


def test_an_import_goes_on_from_where_it_was_cut(exported, store):
    contents(store, [ROOMS["den"][:150]])
    import_rooms(exported, store)
    import_rooms(exported, store)
    assert contents(store) == ROOMS


def test_another_room_of_the_same_name_stops_the_whole_import(exported, store):
    before = contents(store, [[said(1, text="mine")]])
    with pytest.raises(InputError, match="already has a room 'den'"):
        import_rooms(exported, store)
    assert contents(store) == before


def test_a_file_saved_on_windows_is_read(exported, tmp_path):
    exported.write_bytes(BOM_UTF8 + exported.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    import_rooms(exported, store := str(tmp_path / "new.db"))
    assert contents(store) == ROOMS


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: [], "not a file from"),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], "UTF-8"),
        (lambda lines: [b'{"chimein_export": 99}\n', *lines[1:]], "version 99"),
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: [*lines[:9], lines[9][:20]], "cut short"),
        (lambda lines: [*lines[:9], b"\xff\n", *lines[9:]], "Line 10"),
        (lambda lines: [line.replace(b'"speaker"', b'"who"') for line in lines], "Line 2 .* speaker"),
        (lambda lines: lines[:9] + lines[10:], "event 9 where 8"),
        (lambda lines: lines[:1] + lines[2:], "should have 602"),
        (lambda lines: lines + lines, "goes on after"),
        (lambda lines: [line.replace(b'"m3"', b'"m1"') for line in lines], "'m1' twice"),
    ],
)
def test_a_damaged_file_is_refused_before_the_store_is_touched(exported, tmp_path, damage, cause):
    exported.write_bytes(b"".join(damage(exported.read_bytes().splitlines(keepends=True))))
    with pytest.raises(InputError, match=cause):
        import_rooms(exported, str(tmp_path / "new.db"))
    assert not (tmp_path / "new.db").exists()


def test_an_export_takes_the_named_rooms_and_overwrites_nothing(exported, source, tmp_path):
    before = exported.read_bytes()
    with pytest.raises(InputError, match="File exists"):
        export_rooms(exported, source)
    assert exported.read_bytes() == before
    with pytest.raises(InputError, match="no room 'attic'"):
        export_rooms(tmp_path / "one.jsonl", source, ["attic"])
    export_rooms(tmp_path / "one.jsonl", source, ["den", "den"])
    import_rooms(tmp_path / "one.jsonl", store := str(tmp_path / "new.db"))
    assert list(contents(store)) == ["den"]
