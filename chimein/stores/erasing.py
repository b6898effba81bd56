"""Clearing erased rooms out of a SQLite store, in steps that are small enough for a full disk."""

import errno
import sqlite3
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from chimein.stores.layout import ONE_PAGE_BLOCK, PAGE_SIZE, set_alarm

SMALLEST_STEP = 16_000
LARGEST_STEP = 2_000_000
WIPE_BYTES = 128_000
WORKING_BYTES = 512_000
"""Enough log for the smallest step."""
CHECK_EVERY_BYTES = 256_000


class Reserve:
    """Disk space that is held in a nameless file, because SQLite must write before it can delete.

    It covers the pages that the log has yet to add to the store's file, and one step of erasing.
    """

    def __init__(self, store: Path) -> None:
        self._store = store
        self._file: IO[bytes] | None = None
        self._unchecked = 0

    def cover(self, db: sqlite3.Connection, incoming: int) -> None:
        """Call it before the store grows by about this many bytes. Raises `OSError` if the disk is full."""
        if incoming <= self._unchecked:
            self._unchecked -= incoming
            return
        in_log = db.execute("PRAGMA page_count").fetchone()[0] * PAGE_SIZE - self._store.stat().st_size
        wanted = max(in_log, 0) + incoming + CHECK_EVERY_BYTES + WORKING_BYTES
        file = self._file = self._file or TemporaryFile(dir=self._store.parent, buffering=0)  # noqa: SIM115
        held = file.tell()
        try:
            while (missing := wanted - file.tell()) > 0:
                file.write(bytes(min(missing, 1_000_000)))
        except OSError as error:
            if error.errno != errno.EFBIG:  # A limit on the size of each file says nothing of the disk.
                file.truncate(file.seek(held))
                raise
        self._unchecked = CHECK_EVERY_BYTES

    def release(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._unchecked = None, 0


def clear_some(db: sqlite3.Connection, size: int) -> bool:
    """Overwrite about `size` bytes of an erased room, or give as many back to the disk. False when done."""
    if db.execute("PRAGMA freelist_count").fetchone()[0]:
        _checkpoint(db)
        db.executescript(f"PRAGMA incremental_vacuum({size // PAGE_SIZE})")
        return True
    if not (erased := db.execute("SELECT number FROM rooms WHERE key IS NULL LIMIT 1").fetchone()):
        return False
    _checkpoint(db)
    with db:
        db.execute("BEGIN IMMEDIATE")
        first, blocks = _last_blocks(db, erased[0], size)
        if large := next((block for block, length in blocks if length > WIPE_BYTES + size), None):
            db.commit()
            _shrink(db, large)
            return True
        db.executemany("DELETE FROM blocks WHERE id = ?", [(block,) for block, _ in blocks])
        db.execute("DELETE FROM places WHERE room = ? AND seq >= ?", (erased[0], first))
        if not first:
            db.execute("DELETE FROM rooms WHERE number = ?", erased)
            set_alarm(db, erased[0], None)
    return True


def _last_blocks(db: sqlite3.Connection, room: int, size: int) -> tuple[int, list[tuple[int, int]]]:
    """The first `seq` in them, and each one's id and length."""
    first, blocks = 0, []
    query = """
        SELECT block, length(data), seq FROM places CROSS JOIN blocks ON id = block
        WHERE room = ? ORDER BY seq DESC
    """
    with closing(db.execute(query, (room,))) as rows:
        for (block, length), places in groupby(rows, itemgetter(0, 1)):
            first = min(seq for _, _, seq in places)
            blocks.append((block, length))
            if (size := size - length) <= 0:
                break
    return first, blocks


def _shrink(db: sqlite3.Connection, block: int) -> None:
    """Overwrite a large block a piece at a time. Deleting it at once would need as much space in the log."""
    (length,) = db.execute("SELECT length(data) FROM blocks WHERE id = ?", (block,)).fetchone()
    for start in range(0, length, WIPE_BYTES):
        with db.blobopen("blocks", "data", block) as data:
            data.seek(start)
            data.write(bytes(min(WIPE_BYTES, length - start)))
        _checkpoint(db)
    db.execute("PRAGMA secure_delete = FAST")  # The pages that this frees are blank already.
    try:
        db.execute("UPDATE blocks SET data = zeroblob(?) WHERE id = ?", (ONE_PAGE_BLOCK, block))
    finally:
        db.execute("PRAGMA secure_delete = ON")


def _checkpoint(db: sqlite3.Connection) -> None:
    """Copy the log into the store's file, so that the next write can reuse the log's space."""
    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
