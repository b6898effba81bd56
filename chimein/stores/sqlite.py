"""The journal: every room's facts, in SQLite."""

import errno
import math
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

import anyio
from pydantic import ValidationError

from chimein.core.events import FACT, Fact, Message, Summary
from chimein.errors import SecondWriterError, StoreError
from chimein.log import log
from chimein.stores import erasing, layout
from chimein.stores.base import FORMAT_VERSION, PAGE, PAGE_BYTES, due_times, refuse_if_newer
from chimein.stores.layout import digest
from chimein.stores.worker import Worker

_Entry = tuple[int, str, bytes | None, bytes]
"""A `layout.Row` without the room's number."""

LOCK_WAIT_SECONDS = 3.0
ROWS_PER_STATEMENT = 100
MAX_TRIAL_BYTES = 1_000_000
LOOK_AHEAD_SECONDS = 60.0

_FULL = "cannot be written, because its disk is full. Erase a room, or free some space"
_CAUSES = {
    sqlite3.SQLITE_NOTADB: "is not a chimein store (it is not a database). Choose another path",
    sqlite3.SQLITE_BUSY: "is locked by another program. Close that, and try again",
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_CORRUPT: "is damaged. Restore it from a backup",
    sqlite3.SQLITE_READONLY: "is read-only",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check its path and its permissions",
    sqlite3.SQLITE_IOERR: "cannot be read or written. Its disk may be full or failing",
}


@dataclass(slots=True)
class _Append:
    room: str
    rows: list[_Entry]
    due_times: list[float | None]
    error: StoreError | None = None

    @property
    def size(self) -> int:
        """About the most that it can add to the file: padding can double a fact, and indexes grow."""
        return sum(2 * len(row[-1]) for row in self.rows) + 4 * layout.PAGE_SIZE


@dataclass(slots=True)
class _Group:
    """Appends that queued behind one sync, and share the next. The first of them writes for all."""

    appends: list[_Append]
    written: anyio.Event = field(default_factory=anyio.Event)


class Journal:
    """An append returns once its facts are synced to disk.

    Without `create`, the file must exist, and an older format is migrated only if something is written.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        if "://" in str(path):
            raise StoreError("The store must be the path of a file, not a URL.")
        self._path = Path(path).expanduser().absolute()
        self._create = create
        self._turn = anyio.Lock(fast_acquire=True)
        self._waiting: _Group | None = None
        self._worker: Worker | None = None
        self._reserve = erasing.Reserve(self._path)
        self._numbers: dict[str, int] = {}
        """Each room's number when it was opened here. A room that is erased and remade gets another."""
        self._is_open = self._is_format_1 = self._is_writable = False
        self._failed_bytes = 0
        """About how large the last write was, if it failed."""
        self._db: sqlite3.Connection

    async def __aenter__(self) -> Self:
        self._worker = Worker("chimein journal")
        try:
            await self._call(self._open)
        except BaseException:
            self._worker.stop()
            raise
        self._is_open = True
        return self

    async def __aexit__(self, *error: object) -> None:
        with anyio.CancelScope(shield=True):
            async with self._turn:
                worker, self._worker = self._worker, None
                assert worker is not None
                try:
                    await worker.run(self._close)
                finally:
                    worker.stop()

    async def append(self, facts: Sequence[Fact]) -> None:
        """Store all of one room's `facts` or none. If their `seq` is taken, someone else is writing."""
        if not facts:
            return
        rows: list[_Entry] = [
            (
                fact.seq,
                fact.type,
                digest(fact.id) if isinstance(fact, Message) else None,
                FACT.dump_json(fact),
            )
            for fact in facts
        ]
        mine = _Append(facts[0].room, rows, due_times(facts))
        # A caller that is cancelled halfway could not know what had been stored.
        with anyio.CancelScope(shield=True):
            if group := self._waiting:
                group.appends.append(mine)
                await group.written.wait()
            else:
                await self._write_group(_Group([mine]))
        if mine.error:
            raise mine.error

    async def rewrite(self, facts: Sequence[Fact]) -> None:
        """Put these in the place of one room's facts of the same `seq`, type and id.

        The log may keep a copy of the old text until `scrub`.
        """

        def write() -> None:
            self._prepare_to_write()
            number = self._numbers.get(room := facts[0].room) or self._number_of(room)
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for fact in facts:
                    layout.rewrite(self._db, number, fact.seq, FACT.dump_json(fact))

        if facts:
            await self._call(lambda: self._even_if_full(write, write))

    async def read(self, room: str, after: int = 0, limit: int = PAGE, size: int = PAGE_BYTES) -> list[Fact]:
        """The next facts: all if `limit` is -1, or else a page, which ends once it has `size` bytes."""
        return await self._call(lambda: self._after(room, after, limit, size if limit >= 0 else math.inf))

    async def read_recent(self, room: str) -> list[Fact]:
        """All that a room needs to reopen: the facts that its last summary does not cover.

        If the room is erased elsewhere after this, appends to it are refused until it is read again.
        """

        def reopen() -> list[Fact]:
            self._numbers.pop(room, None)
            if not self._is_format_1 and (number := self._number_of(room)):
                self._numbers[room] = number
            last = self._select(room, "type = 'summary' ORDER BY seq DESC LIMIT 1")
            return self._after(room, last[0].upto if last and isinstance(last[0], Summary) else 0, -1)

        return await self._call(reopen)

    async def find_message(self, room: str, id: str) -> Message | None:
        found = await self._call(lambda: self._select(room, "message = ?", self._key(id)))
        return found[0] if found and isinstance(found[0], Message) else None

    async def last_seq(self, room: str) -> int:
        """0 if the room has no facts."""
        query = "SELECT coalesce((SELECT seq FROM bodies WHERE key = ? ORDER BY seq DESC LIMIT 1), 0)"
        return await self._call(lambda: int(self._db.execute(query, (self._key(room),)).fetchone()[0]))

    async def rooms(self) -> list[str]:
        def names() -> list[str]:
            query = "SELECT CAST(body AS TEXT) FROM bodies WHERE seq = 0 AND key NOT NULL"
            rows = self._db.execute("SELECT DISTINCT key FROM bodies" if self._is_format_1 else query)
            return sorted(name for (name,) in rows)

        return await self._call(names)

    async def next_due(self, room: str) -> float | None:
        """When the first of a room's schedules is due, if it has any."""
        query = "SELECT min(due) FROM rooms CROSS JOIN alarms ON room = number WHERE key = ?"
        due: float | None = await self._call(lambda: self._db.execute(query, (digest(room),)).fetchone()[0])
        return due

    async def watch_alarms(self, tell: Callable[[str, float], None]) -> None:
        """Until cancelled, tell of each room that has a schedule, and its due time, before that comes.

        What is told may be repeated or out of date. A time that was set only lately may be told late.
        """
        while True:
            after, until = (-math.inf, 0), time.time() + LOOK_AHEAD_SECONDS
            while page := await self._call(partial(layout.alarms, self._db, after, until)):
                for due, _, room in page:
                    tell(room, due)
                after = page[-1][:2]
            await anyio.sleep(LOOK_AHEAD_SECONDS / 2)

    async def delete(self, room: str) -> None:
        """Remove a room at once, and then overwrite its text in steps, between which other calls are served.

        The log may keep a copy of the text until `scrub`.
        """

        def unlist() -> None:
            self._prepare_to_write()
            self._numbers.pop(room, None)
            self._db.execute("UPDATE rooms SET key = NULL WHERE key = ?", (digest(room),))

        await self._call(lambda: self._even_if_full(unlist, unlist))
        size = erasing.SMALLEST_STEP
        while await self._call(partial(self._clear_some, size)):
            size = min(2 * size, erasing.LARGEST_STEP)

    async def scrub(self) -> None:
        """Empty the log, which is the last place where deleted text can be."""
        await self._call(lambda: self._even_if_full(self._empty_log, self._empty_log))

    async def check(self) -> None:
        """Raise `StoreError` if the file has gone, or if the last write failed and another would too."""
        if not self._path.exists():
            raise StoreError("The store's file has been moved or deleted. Restart the server.")
        if self._failed_bytes:
            await self._call(self._try_writing)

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

    async def _call[T](self, function: Callable[[], T]) -> T:
        async with self._turn:
            if self._worker is None:
                raise self._closed()
            try:
                return await self._worker.run(function)
            except (sqlite3.Error, OSError, ValidationError) as error:
                raise self._explain(error) from None  # A damaged event's error quotes its text.

    # The rest runs in the worker's thread.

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
            version = self._check_format()
            if self._create:
                self._prepare_to_write()
                self._finish_erasing()
            elif version < FORMAT_VERSION:
                layout.read_as_format_1(self._db)
                self._is_format_1 = True
        except BaseException:
            self._close()
            raise

    def _close(self) -> None:
        self._reserve.release()
        self._db.close()

    def _check_format(self) -> int:
        """Nothing is written until the file is known to be empty or ours."""
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        is_new = (owner, version, tables) == (0, 0, 0)
        # SQLite takes a file of one byte for an empty database.
        is_new = is_new and self._create and not self._path.stat().st_size % 512
        if owner != layout.APPLICATION_ID and not is_new:
            raise StoreError(f"{self._path} is not a chimein store. Choose another path.")
        refuse_if_newer(self._path, version)
        return int(version)

    def _prepare_to_write(self) -> None:
        if not self._is_writable:
            layout.bring_up_to_date(self._db)
            self._is_writable, self._is_format_1 = True, False

    def _key(self, name: str) -> str | bytes:
        return name if self._is_format_1 else digest(name)

    def _number_of(self, room: str) -> int:
        """0, which no room has, if it is not stored."""
        found = self._db.execute("SELECT number FROM rooms WHERE key = ?", (digest(room),)).fetchone()
        return int(found[0]) if found else 0

    def _after(self, room: str, after: int, limit: int, size: float = math.inf) -> list[Fact]:
        return self._select(room, "seq > ? ORDER BY seq LIMIT ?", max(after, 0), limit, size=size)

    def _select(self, room: str, condition: str, *values: object, size: float = math.inf) -> list[Fact]:
        facts, query = [], f"SELECT body FROM bodies WHERE key = ? AND {condition}"
        with closing(self._db.execute(query, (self._key(room), *values))) as rows:
            for (body,) in rows:
                facts.append(FACT.validate_json(body))
                if (size := size - len(body)) <= 0:
                    break
        return facts

    def _write(self, appends: list[_Append]) -> None:
        try:
            self._insert(appends)
            self._failed_bytes = 0
        except Exception as error:
            with suppress(sqlite3.Error):
                self._db.rollback()
            if not isinstance(error, sqlite3.IntegrityError):
                for append in appends:
                    append.error = self._explain(error)
                    self._failed_bytes = append.size
            elif len(appends) > 1:
                for append in appends:
                    self._write([append])  # One room's conflict is no reason to refuse the others.
            else:
                self._numbers.pop(room := appends[0].room, None)
                appends[0].error = SecondWriterError(
                    f"Another process has written to the room {room!r} or erased it, so this one has left "
                    "it. Use one process for a room, or open the room again."
                )

    def _insert(self, appends: list[_Append]) -> None:
        """Many rows to a statement, since after each this thread must win the GIL back from a busy loop."""
        self._prepare_to_write()
        self._reserve.cover(self._db, sum(append.size for append in appends))
        count = sum(len(append.rows) for append in appends)
        # A lone statement is a transaction by itself.
        if count > ROWS_PER_STATEMENT or any(
            append.rows[0][0] == 1 or append.due_times for append in appends
        ):
            self._db.execute("BEGIN IMMEDIATE")
        numbers: dict[str, int] = {}
        rows: list[layout.Row] = []
        for append in appends:
            if append.rows[0][0] == 1:
                numbers[append.room] = layout.add_room(self._db, append.room)
            elif append.room not in numbers:
                numbers[append.room] = self._numbers.get(append.room) or self._number_of(append.room)
            rows += [(numbers[append.room], *row) for row in append.rows]
            if append.due_times:
                layout.set_alarm(self._db, numbers[append.room], append.due_times[-1])
        for start in range(0, len(rows), ROWS_PER_STATEMENT):
            layout.insert(self._db, rows[start : start + ROWS_PER_STATEMENT])
        self._db.commit()
        self._numbers |= numbers

    def _try_writing(self) -> None:
        self._prepare_to_write()
        self._reserve.cover(self._db, size := min(self._failed_bytes, MAX_TRIAL_BYTES))
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute("INSERT INTO blocks (data) VALUES (zeroblob(?))", (size,))
            self._db.execute("DELETE FROM blocks WHERE id = last_insert_rowid()")
        self._failed_bytes = 0

    def _clear_some(self, size: int) -> bool:
        step = partial(erasing.clear_some, self._db)
        return self._even_if_full(lambda: step(size), lambda: step(erasing.SMALLEST_STEP))

    def _finish_erasing(self) -> None:
        """Go on with an erasure that a crash cut short. A store that cannot do so yet still opens."""
        with suppress(sqlite3.OperationalError, StoreError):
            if self._db.execute("SELECT 1 FROM rooms WHERE key IS NULL").fetchone():
                while self._clear_some(erasing.LARGEST_STEP):
                    pass
                self._empty_log()

    def _even_if_full[T](self, attempt: Callable[[], T], again: Callable[[], T]) -> T:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            if _code(error) not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
        self._reserve.release()
        self._empty_log()
        return again()

    def _empty_log(self) -> None:
        busy, _, _ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(
                "Another program is reading the store, so deleted text is still in its log. "
                "Close that, and try again."
            )

    def _closed(self) -> StoreError:
        return StoreError("The store is not open. Use it inside `async with`.")

    def _explain(self, error: Exception) -> StoreError:
        if isinstance(error, ValidationError):
            cause, detail = "holds a damaged event", error.errors()[0]["type"]
        elif isinstance(error, OSError):
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            cause, detail = _FULL if is_full else f"cannot be used: {error.strerror}", str(error)
        else:
            cause, detail = _CAUSES.get(_code(error), "has failed"), str(error)
        # Rooms try again every second, and whoever is opening the store gets the path in the error.
        if self._is_open and not self._failed_bytes:
            log.error("store_failed", store=str(self._path), because=detail)
        return StoreError(f"The store {cause}." if self._is_open else f"The store {self._path} {cause}.")


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
