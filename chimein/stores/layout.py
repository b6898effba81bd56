"""The tables of a SQLite store, laid out so that a room can be erased without rewriting the others.

SQLite moves rows between pages as it goes, and leaves old copies in the unused parts of those pages, which
`secure_delete` never clears. So text is kept only in `blocks`. A block belongs to one room, and is padded to
fill its pages, which leaves no unused part. The other tables hold numbers and digests.
"""

import sqlite3
from collections.abc import Iterable
from hashlib import blake2b
from itertools import groupby

from chimein.stores.base import FORMAT_VERSION, PAGE

APPLICATION_ID = int.from_bytes(b"CHMN")
PAGE_SIZE = 4096
# By SQLite's file format, a row keeps up to 4,061 bytes in its own page, and 4,092 in each further page.
ONE_PAGE_BLOCK, _FURTHER_PAGE = 4050, 4092
# Adding to a block rewrites it, so nothing is added after a fact larger than this.
_MAX_SHARED_BYTES = 64_000
_GIVES_SPACE_BACK = 2  # The value of `auto_vacuum = INCREMENTAL`.

Row = tuple[int, int, str, bytes | None, bytes]
"""A room's number, a `seq`, a type, the digest of a message's id, and JSON."""

_TABLES = (
    # A room with no key is erased, though its blocks may remain. A number is never used again.
    "CREATE TABLE rooms (number INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB UNIQUE)",
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    # A fact is `size` bytes of its block, and `free` bytes follow it. The room's name comes first, as seq 0.
    """CREATE TABLE places (
        room INTEGER, seq INTEGER, type TEXT NOT NULL, message BLOB,
        block INTEGER, size INTEGER, free INTEGER, PRIMARY KEY (room, seq)
    ) WITHOUT ROWID""",
    "CREATE UNIQUE INDEX places_of_messages ON places (room, message) WHERE message IS NOT NULL",
    "CREATE INDEX places_of_summaries ON places (room, seq) WHERE type = 'summary'",
    # When each room that has schedules is next due.
    "CREATE TABLE alarms (room INTEGER PRIMARY KEY, due REAL NOT NULL)",
    "CREATE INDEX alarms_in_order ON alarms (due)",
    """CREATE VIEW bodies AS
        SELECT key, seq, type, message, substr(data, -size - free, size) AS body
        FROM rooms CROSS JOIN places ON room = number CROSS JOIN blocks ON id = block""",
    # For people who look into the file.
    """CREATE VIEW facts AS
        SELECT CAST(name.body AS TEXT) AS room, fact.seq, fact.type, CAST(fact.body AS TEXT) AS body
        FROM bodies AS name CROSS JOIN bodies AS fact USING (key) WHERE name.seq = 0 AND fact.seq > 0""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)

# Inserting a `Row` into this view stores it, so that any number of facts take one statement.
_PREVIOUS = "FROM places WHERE room = new.room AND seq = new.seq - 1"
_SIZE = "length(new.body)"
_SHARES = f"free >= {_SIZE} AND size <= {_MAX_SHARED_BYTES}"
_PADDING = (
    f"({_FURTHER_PAGE} - ({_SIZE} + {_FURTHER_PAGE - ONE_PAGE_BLOCK}) % {_FURTHER_PAGE}) % {_FURTHER_PAGE}"
)
_APPENDING = (
    "CREATE TEMP VIEW appends (room, seq, type, message, body) AS SELECT 0, 0, 0, 0, 0",
    f"""CREATE TEMP TRIGGER appending INSTEAD OF INSERT ON appends BEGIN
        SELECT raise(ABORT, 'out of sequence') WHERE new.seq > 0 AND NOT EXISTS (SELECT 1 {_PREVIOUS})
            OR (SELECT key FROM rooms WHERE number = new.room) IS NULL;
        INSERT INTO blocks (data) SELECT CAST(new.body || zeroblob({_PADDING}) AS BLOB)
            WHERE NOT EXISTS (SELECT 1 {_PREVIOUS} AND {_SHARES});
        INSERT INTO places VALUES (
            new.room, new.seq, new.type, new.message,
            coalesce((SELECT block {_PREVIOUS} AND {_SHARES}), last_insert_rowid()),
            {_SIZE},
            coalesce((SELECT free - {_SIZE} {_PREVIOUS} AND {_SHARES}), {_PADDING})
        );
        UPDATE blocks SET data = (
            SELECT CAST(substr(data, 1, length(data) - free) || new.body || zeroblob(free - {_SIZE}) AS BLOB)
            {_PREVIOUS}
        ) WHERE id = (SELECT block {_PREVIOUS} AND {_SHARES});
    END""",
)

_FORMAT_1_BODIES = """
    CREATE TEMP VIEW bodies AS
    SELECT room AS key, seq, type, message_id AS message, CAST(body AS BLOB) AS body FROM main.facts
"""


def digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=12).digest()


def read_as_format_1(db: sqlite3.Connection) -> None:
    """Give format 1's one table the name and columns of `bodies`. Its keys are names and ids, not digests."""
    db.execute(_FORMAT_1_BODIES)


def bring_up_to_date(db: sqlite3.Connection) -> None:
    """Make the tables in a new file or move format 1's facts into them, and get ready to append.

    Both steps are transactions, and one that was cut short is taken at the next opening.
    """
    db.executescript("""
        DROP VIEW IF EXISTS temp.bodies; DROP VIEW IF EXISTS temp.appends;
        PRAGMA secure_delete = ON; PRAGMA synchronous = FULL;
    """)
    if _pragma(db, "user_version") < FORMAT_VERSION:
        _make_tables(db)
        db.execute("PRAGMA secure_delete = ON")
    if _pragma(db, "auto_vacuum") != _GIVES_SPACE_BACK:
        # This also clears the old copies of text that format 1 left in the file.
        db.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")
    db.execute("DROP VIEW IF EXISTS temp.appends")
    db.execute("PRAGMA temp_store = MEMORY")  # Or a large append's undo log would go to a temporary file.
    for statement in _APPENDING:
        db.execute(statement)


def add_room(db: sqlite3.Connection, name: str) -> int:
    """Returns its number. Call it inside the transaction that stores its first fact."""
    number = db.execute("INSERT INTO rooms (key) VALUES (?)", (digest(name),)).lastrowid or 0
    insert(db, [(number, 0, "name", None, name.encode())])
    return number


def insert(db: sqlite3.Connection, rows: list[Row]) -> None:
    places = ", ".join(["(?, ?, ?, ?, ?)"] * len(rows))
    db.execute(f"INSERT INTO appends VALUES {places}", [value for row in rows for value in row])


def rewrite(db: sqlite3.Connection, room: int, seq: int, body: bytes) -> None:
    """Write a fact's block afresh, with this body in its place. Call it inside a transaction."""
    query = "SELECT block, data FROM places CROSS JOIN blocks ON id = block WHERE room = ? AND seq = ?"
    if not (found := db.execute(query, (room, seq)).fetchone()):
        return
    block, old = found
    elsewhere = "SELECT seq FROM places WHERE room = :room AND block != :block"
    places = db.execute(
        f"""SELECT seq, size, free FROM places WHERE room = :room
            AND seq > coalesce(({elsewhere} AND seq < :seq ORDER BY seq DESC LIMIT 1), -1)
            AND seq < coalesce(({elsewhere} AND seq > :seq ORDER BY seq LIMIT 1), 1e18) ORDER BY seq""",
        {"room": room, "block": block, "seq": seq},
    )
    bodies = {each: old[-size - free :][:size] for each, size, free in places}
    if bodies[seq] == body:
        return
    bodies[seq] = body
    data = b"".join(bodies.values())
    data += bytes((ONE_PAGE_BLOCK - len(data)) % _FURTHER_PAGE)
    db.execute("UPDATE blocks SET data = ? WHERE id = ?", (data, block))
    free = len(data)
    for each, size in zip(bodies, map(len, bodies.values()), strict=True):
        free -= size
        db.execute(
            "UPDATE places SET size = ?, free = ? WHERE room = ? AND seq = ?", (size, free, room, each)
        )


def set_alarm(db: sqlite3.Connection, room: int, due: float | None) -> None:
    if due is None:
        db.execute("DELETE FROM alarms WHERE room = ?", (room,))
    else:
        db.execute("REPLACE INTO alarms VALUES (?, ?)", (room, due))


def alarms(db: sqlite3.Connection, after: tuple[float, int], until: float) -> list[tuple[float, int, str]]:
    """The next page of due times, each with its room's number and name."""
    query = """
        SELECT due, number, CAST(body AS TEXT) FROM alarms CROSS JOIN rooms ON number = room
        CROSS JOIN bodies USING (key) WHERE seq = 0 AND (due, room) > (?, ?) AND due <= ?
        ORDER BY due, room LIMIT ?
    """
    return db.execute(query, (*after, until, PAGE)).fetchall()


def _make_tables(db: sqlite3.Connection) -> None:
    if not _pragma(db, "user_version"):
        db.executescript(
            f"PRAGMA page_size = {PAGE_SIZE}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;"
        )
    with db:
        db.execute("BEGIN IMMEDIATE")
        if (version := _pragma(db, "user_version")) == FORMAT_VERSION:
            return  # Another process got there first.
        if version:
            db.execute("ALTER TABLE facts RENAME TO format_1")
        for statement in (*_TABLES, *_APPENDING):
            db.execute(statement)
        if version:
            _copy(db, db.execute("SELECT * FROM format_1 ORDER BY room, seq"))
            db.execute("PRAGMA secure_delete = OFF")  # VACUUM follows, and this halves the size of the log.
            db.execute("DROP TABLE format_1")


def _copy(db: sqlite3.Connection, old: Iterable[tuple[str, int, str, str | None, str]]) -> None:
    for name, facts in groupby(old, lambda row: row[0]):
        number = add_room(db, name)
        for _, seq, type, id, body in facts:
            insert(db, [(number, seq, type, digest(id) if type == "message" and id else None, body.encode())])


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])
