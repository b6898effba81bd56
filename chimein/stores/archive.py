"""Rooms in a file: a line with the format, a line for each fact, and a line with their count."""

import json
from codecs import BOM_UTF8
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path

from pydantic import ValidationError

from chimein.agents.agent import check_name
from chimein.core.events import FACT, Fact, Message
from chimein.errors import InputError, StoreError
from chimein.stores import Store
from chimein.stores.base import FORMAT_VERSION

FACTS_PER_APPEND = 100

_FIRST, _LAST = "chimein_export", "events"


async def export_lines(store: Store, rooms: Sequence[str]) -> AsyncIterator[bytes]:
    """Each room as it stands when its turn comes."""
    yield b'{"%b": %d}\n' % (_FIRST.encode(), FORMAT_VERSION)
    total = 0
    for room in rooms:
        after, last = 0, await store.last_seq(room)
        while after < last:
            if not (page := await store.read(room, after)):
                raise StoreError(f"The room {room!r} was erased during the export. Export again.")
            for fact in page:
                yield FACT.dump_json(fact) + b"\n"
            after = page[-1].seq
        total += after
    yield b'{"%b": %d}\n' % (_LAST.encode(), total)


def check_file(path: Path) -> dict[str, int]:
    """Read an export to its end, and return how many facts each room has."""
    counts: dict[str, int] = {}
    for room, facts in groupby(_facts(path), attrgetter("room")):
        check_name(f"A room's name in {path}", room)
        if room in counts:
            raise InputError(f"{path} has the room {room!r} in two places.")
        ids = set()
        for seq, fact in enumerate(facts, 1):
            if fact.seq != seq:
                raise InputError(f"In {path}, the room {room!r} has event {fact.seq} where {seq} should be.")
            if isinstance(fact, Message):
                if fact.id in ids:
                    raise InputError(f"In {path}, the room {room!r} has the message id {fact.id!r} twice.")
                ids.add(fact.id)
        counts[room] = seq
    return counts


async def import_file(store: Store, path: Path) -> int:
    """Store what the store lacks of a checked file, and return how many facts that was.

    A stored room must be the beginning of the file's. So an import that was cut short can be run again.
    """
    stored: dict[str, int] = {}
    for room, facts in groupby(_facts(path), attrgetter("room")):
        stored[room], wanted = 0, iter(facts)
        while page := await store.read(room, stored[room]):
            if page != list(islice(wanted, len(page))):
                raise InputError(
                    f"The store already has a room {room!r}, with other events. Nothing was imported. "
                    "Erase that room, or export without it."
                )
            stored[room] = page[-1].seq
    added = 0
    for room, facts in groupby(_facts(path), attrgetter("room")):
        new = islice(facts, stored[room], None)
        while some := list(islice(new, FACTS_PER_APPEND)):
            await store.append(some)
            added += len(some)
    return added


def _facts(path: Path) -> Iterator[Fact]:
    with path.open("rb") as file:
        if (version := _number(file.readline(1000).removeprefix(BOM_UTF8), _FIRST)) is None:
            raise InputError(f"{path} is not a file from `chimein export`, or is no longer in UTF-8.")
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, which is too new. Upgrade chimein.")
        total = 0
        for number, line in enumerate(file, 2):
            if not line.strip():
                continue
            try:
                fact = FACT.validate_json(line)
            except ValidationError as error:
                if (stated := _number(line, _LAST)) is not None:
                    if stated != total:
                        raise InputError(f"{path} should have {stated} events, but has {total}.") from None
                    if any(map(bytes.strip, file)):
                        raise InputError(f"{path} goes on after its last line, {number}.") from None
                    return
                if line.endswith(b"\n"):
                    first = error.errors()[0]
                    cause = ": ".join(map(str, (*first["loc"][1:], first["msg"])))
                    raise InputError(f"Line {number} of {path} is not an event: {cause:.200}.") from None
            else:
                total += 1
                yield fact
    raise InputError(f"{path} is cut short, after {total} events. Copy or export it again.")


def _number(line: bytes, key: str) -> int | None:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if isinstance(number := json.loads(line.decode())[key], int):
            return number
    return None
