"""`chimein history`: what a stored room holds."""

from typing import Annotated

import typer

from chimein.cli import options
from chimein.cli.display import show
from chimein.errors import InputError


def history(
    store: options.Store = None,
    room: options.RoomName = options.DEFAULT_ROOM,
    as_json: options.Json = False,
    why: options.Why = False,
    scenario: Annotated[bool, typer.Option("--scenario", help="Print the room as a scenario file.")] = False,
) -> None:
    """Print a room's stored events."""
    import anyio

    from chimein.runtime.replay import read_all
    from chimein.stores import open_journal

    async def read() -> None:
        async with open_journal(options.store_path(store), create=False) as journal:
            if not await journal.last_seq(room):
                rooms = ", ".join(map(repr, (await journal.rooms())[:20])) or "none"
                raise InputError(f"The store has no room {room!r}. Its rooms: {rooms}.")
            if scenario:
                from chimein.scenarios import from_history

                typer.echo(from_history(await journal.read(room, limit=-1)), nl=False)
                return
            async for fact in read_all(journal, room):
                show(fact, as_json=as_json, why=why)

    anyio.run(read)
