"""The journal: every room's facts, in SQLite."""

import math
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import anyio
from pydantic import ValidationError

from chimein.core.events import FACT, Fact, Message, Summary
from chimein.errors import SecondWriterError, StoreError
from chimein.stores.base import PAGE
from chimein.stores.worker import Worker

T = TypeVar("T")
_Row = tuple[str, int, str, str | None, str]

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"CHMN")
LOCK_WAIT_SECONDS = 3.0
PAGE_CHARACTERS = 8_000_000
ROWS_PER_STATEMENT = 100

_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS facts (
        room TEXT NOT NULL, seq INTEGER NOT NULL, type TEXT NOT NULL, message_id TEXT, body TEXT NOT NULL,
        PRIMARY KEY (room, seq)
    );
    CREATE UNIQUE INDEX IF NOT EXISTS message_ids ON facts (room, message_id) WHERE message_id IS NOT NULL;
    CREATE INDEX IF NOT EXISTS summaries ON facts (room, seq) WHERE type = 'summary';
    PRAGMA application_id = {APPLICATION_ID};
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_IN_SEQUENCE = """
    CREATE TEMP TRIGGER in_sequence BEFORE INSERT ON main.facts
    WHEN new.seq != 1 + coalesce((SELECT max(seq) FROM facts WHERE room = new.room), 0)
    BEGIN SELECT raise(ABORT, 'out of sequence'); END
"""
# SELECT DISTINCT would read every fact's index entry. This hops from one room to the next.
_ROOMS = """
    WITH RECURSIVE rooms (name) AS (
        SELECT min(room) FROM facts
        UNION ALL SELECT (SELECT min(room) FROM facts WHERE room > name) FROM rooms WHERE name NOT NULL
    )
    SELECT name FROM rooms WHERE name NOT NULL
"""


@dataclass(slots=True)
class _Append:
    rows: list[_Row]
    error: StoreError | None = None


@dataclass(slots=True)
class _Group:
    """Appends that queued behind one sync, and share the next. The first of them writes for all."""

    appends: list[_Append]
    written: anyio.Event = field(default_factory=anyio.Event)


class Journal:
    """An append returns once its facts are synced to disk."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        if "://" in str(path):
            raise StoreError("The store must be the path of a file, not a URL.")
        self._path = Path(path).expanduser()
        self._create = create
        self._turn = anyio.Lock(fast_acquire=True)
        self._waiting: _Group | None = None
        self._worker: Worker | None = None
        self._db: sqlite3.Connection

    async def __aenter__(self) -> Self:
        self._worker = Worker("chimein journal")
        try:
            await self._call(self._open)
        except BaseException:
            self._worker.stop()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        with anyio.CancelScope(shield=True):
            async with self._turn:
                worker, self._worker = self._worker, None
                assert worker is not None
                try:
                    await worker.run(self._db.close)
                finally:
                    worker.stop()

    async def append(self, facts: Sequence[Fact]) -> None:
        """Store all of one room's `facts` or none. If their `seq` is taken, someone else is writing."""
        if not facts:
            return
        mine = _Append([_row(fact) for fact in facts])
        # A caller that is cancelled halfway could not know what had been stored.
        with anyio.CancelScope(shield=True):
            if group := self._waiting:
                group.appends.append(mine)
                await group.written.wait()
            else:
                await self._write_group(_Group([mine]))
        if mine.error:
            raise mine.error

    async def read(self, room: str, after: int = 0, limit: int = PAGE) -> list[Fact]:
        """The next facts: all if `limit` is -1, or else a page, which ends early if they are large."""
        size = PAGE_CHARACTERS if limit >= 0 else math.inf
        return await self._facts("room = ? AND seq > ? ORDER BY seq LIMIT ?", room, after, limit, size=size)

    async def read_recent(self, room: str) -> list[Fact]:
        """All that a room needs to reopen: the facts that its last summary does not cover."""
        last = await self._facts("room = ? AND type = 'summary' ORDER BY seq DESC LIMIT 1", room)
        return await self.read(room, last[0].upto if last and isinstance(last[0], Summary) else 0, limit=-1)

    async def find_message(self, room: str, id: str) -> Message | None:
        found = await self._facts("room = ? AND message_id = ?", room, id)
        return found[0] if found and isinstance(found[0], Message) else None

    async def last_seq(self, room: str) -> int:
        """0 if the room has no facts."""
        query = "SELECT max(seq) FROM facts WHERE room = ?"
        return await self._call(lambda: self._db.execute(query, (room,)).fetchone()[0] or 0)

    async def rooms(self) -> list[str]:
        return await self._call(lambda: [room for (room,) in self._db.execute(_ROOMS)])

    async def delete(self, room: str) -> None:
        """Remove a room's facts. Traces of them may stay in the store until `scrub`."""
        await self._call(lambda: self._db.execute("DELETE FROM facts WHERE room = ?", (room,)))

    async def scrub(self) -> None:
        """Leave no trace of deleted rooms. Other calls wait, for a time that grows with the store."""
        await self._call(self._scrub)

    async def _write_group(self, group: _Group) -> None:
        self._waiting = group
        async with self._turn:
            self._waiting = None
            if self._worker:
                await self._worker.run(partial(self._write, group.appends))
            else:
                for append in group.appends:
                    append.error = self._closed()
        group.written.set()

    async def _facts(self, condition: str, *values: object, size: float = math.inf) -> list[Fact]:
        def select() -> list[Fact]:
            facts, characters = [], 0
            with closing(self._db.execute(f"SELECT body FROM facts WHERE {condition}", values)) as rows:
                for (body,) in rows:
                    facts.append(FACT.validate_json(body))
                    if (characters := characters + len(body)) >= size:
                        break
            return facts

        return await self._call(select)

    async def _call(self, function: Callable[[], T]) -> T:
        async with self._turn:
            if self._worker is None:
                raise self._closed()
            try:
                return await self._worker.run(function)
            except (sqlite3.Error, OSError, ValidationError) as error:
                raise self._explain(error) from error

    def _open(self) -> None:
        if not self._path.exists():
            if not self._create:
                raise StoreError(f"There is no store at {self._path}.")
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # It holds people's conversations.
        self._db = sqlite3.connect(
            self._path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._check_format()
        except BaseException:
            self._db.close()
            raise

    def _check_format(self) -> None:
        """Nothing is written until the file is known to be empty or ours."""
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        is_new = (owner, version, tables) == (0, 0, 0)
        # SQLite takes a file of one byte for an empty database.
        is_new = is_new and self._create and not self._path.stat().st_size % 512
        if owner != APPLICATION_ID and not is_new:
            raise StoreError(f"{self._path} is not a chimein store. Choose another path.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self._path} has format version {version}, and this chimein reads up to {FORMAT_VERSION}. "
                "Upgrade chimein."
            )
        if is_new:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.executescript(_SCHEMA)
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute(_IN_SEQUENCE)

    def _write(self, appends: list[_Append]) -> None:
        try:
            self._insert([row for append in appends for row in append.rows])
        except Exception as error:
            with suppress(sqlite3.Error):
                self._db.execute("ROLLBACK")
            is_conflict = isinstance(error, sqlite3.IntegrityError)
            for append in appends:
                if is_conflict and len(appends) > 1:
                    self._write([append])  # One room's conflict is no reason to refuse the others.
                else:
                    append.error = self._conflict(append.rows[0][0]) if is_conflict else self._explain(error)

    def _insert(self, rows: list[_Row]) -> None:
        """Many rows to a statement, since after each this thread must win the GIL back from a busy loop."""
        if len(rows) <= ROWS_PER_STATEMENT:  # A lone statement is a transaction.
            places = ", ".join(["(?, ?, ?, ?, ?)"] * len(rows))
            self._db.execute(f"INSERT INTO facts VALUES {places}", [value for row in rows for value in row])
            return
        self._db.execute("BEGIN IMMEDIATE")
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            self._insert(rows[start : start + ROWS_PER_STATEMENT])
        self._db.execute("COMMIT")

    def _closed(self) -> StoreError:
        return StoreError(f"The store {self._path} is not open. Use it inside `async with`.")

    def _conflict(self, room: str) -> SecondWriterError:
        return SecondWriterError(
            f"Another process has written to the room {room!r} in {self._path}, so this one has left it. "
            "Use one process for a room, or open the room again."
        )

    def _scrub(self) -> None:
        # `secure_delete` is not enough: rows that once moved between pages leave copies in the gaps.
        self._db.execute("VACUUM")
        busy, _, _ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(
                f"Another program is reading {self._path}, so deleted text is still in its log. "
                "Close that, and erase the room again."
            )

    def _explain(self, error: Exception) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return StoreError(
                f"{self._path} is not a chimein store (it is not a database). Choose another path."
            )
        if code == sqlite3.SQLITE_BUSY:
            return StoreError(
                f"The store {self._path} is locked by another program. Close that, and try again."
            )
        if isinstance(error, ValidationError):
            return StoreError(f"The store {self._path} holds a damaged event: {error.errors()[0]['msg']}.")
        return StoreError(f"Cannot use the store {self._path}: {error}.")


def _row(fact: Fact) -> _Row:
    return fact.room, fact.seq, fact.type, getattr(fact, "id", None), FACT.dump_json(fact).decode()
