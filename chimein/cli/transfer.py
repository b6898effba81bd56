"""`chimein export` and `chimein import`: moving whole rooms between stores."""

import os
from pathlib import Path
from typing import Annotated

import typer

from chimein.cli import options
from chimein.errors import InputError

Rooms = Annotated[list[str] | None, typer.Option("--room", help="A room to take.  [default: all]")]


def export_rooms(
    file: Annotated[Path, typer.Argument(help="The file to make.")],
    store: options.Store = None,
    rooms: Rooms = None,
) -> None:
    """Write stored rooms to a new file, with their ids and images."""
    import anyio

    from chimein.stores import open_journal
    from chimein.stores.archive import export_lines

    async def write() -> int:
        async with open_journal(options.store_path(store), create=False) as journal:
            stored = await journal.rooms()
            if missing := sorted(set(rooms or ()) - set(stored)):
                raise InputError(f"The store has no room {missing[0]!r}.")
            wanted = sorted(set(rooms)) if rooms else stored
            # It holds people's conversations.
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
                try:
                    async for line in export_lines(journal, wanted):
                        out.write(line)
                    out.flush()
                    os.fsync(out.fileno())
                except BaseException:
                    os.unlink(file)
                    raise
            return len(wanted)

    try:
        count = anyio.run(write)
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from error
    typer.echo(f"Rooms exported: {count:,}.", err=True)


def import_rooms(
    file: Annotated[Path, typer.Argument(help="A file from `chimein export`.")], store: options.Store = None
) -> None:
    """Add a file's rooms to a store. Nothing is written until the whole file has been checked."""
    import anyio

    from chimein.stores import open_journal
    from chimein.stores.archive import check_file, import_file

    async def add() -> int:
        async with open_journal(options.store_path(store)) as journal:
            return await import_file(journal, file)

    try:
        if file.exists() and not file.is_file():
            raise InputError(f"{file} must be a plain file, since it is read more than once.")
        counts, added = check_file(file), anyio.run(add)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    typer.echo(
        f"Rooms imported: {len(counts):,}. New events: {added:,} of {sum(counts.values()):,}.", err=True
    )
