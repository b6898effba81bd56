"""`chimein serve`: rooms over HTTP and WebSocket."""

import gc
import os
import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from chimein.cli import options

if TYPE_CHECKING:
    from chimein.server import Lobby

Host = Annotated[str, Option(help="The address to listen on. Any but loopback needs CHIMEIN_API_KEY.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")]
Origins = Annotated[
    list[str] | None, Option("--allow-origin", help="Another site whose pages may call the server.")
]
Preset = Annotated[Literal["joyai"] | None, Option(help="The prompt and settings for JoyAI-VL-Interaction.")]
MaxRooms = Annotated[int | None, Option(help="Rooms in the store.  [default: 10000]")]
MaxOpenRooms = Annotated[int | None, Option(help="Rooms in memory.  [default: 1000]")]
Rate = Annotated[float | None, Option(help="Messages a second in each room.  [default: 200]")]


@options.with_runtime
def serve(
    wanted: options.RuntimeOptions,
    host: Host = "127.0.0.1",
    port: Port = 8070,
    origins: Origins = None,
    preset: Preset = None,
    max_rooms: MaxRooms = None,
    max_open_rooms: MaxOpenRooms = None,
    rate: Rate = None,
) -> None:
    """Serve rooms over HTTP and WebSocket, with a page to join them. CHIMEIN_API_KEY sets the bearer key."""
    import anyio

    from chimein.server import Access, Limits, joyai, listener

    access = Access(os.environ.get("CHIMEIN_API_KEY", "").strip() or None, origins or ())
    given: dict[str, Any] = {"max_rooms": max_rooms, "max_open_rooms": max_open_rooms, "rate": rate}
    limits = Limits(**{limit: value for limit, value in given.items() if value is not None})

    async def run() -> None:
        async with wanted.open() as (runtime, agents):
            settings = joyai.settings(runtime.settings) if preset else {}
            if wanted.decide:
                settings["decide"] = wanted.decide
            agents = [joyai.adapt(agent) for agent in agents] if preset else agents
            async with (
                _lobby_for(wanted.store)(runtime, agents, limits, **settings) as lobby,
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(_warm, lobby)
                _collect_less_often()
                bound.listen()
                print(f"Serving {runtime.engine.name} at {listener.url_of(bound)}", file=sys.stderr)
                await listener.HttpServer(lobby, access).serve([bound])
                tasks.cancel_scope.cancel()

    # The address comes first, so that a bad one is reported before a long download.
    with listener.bind(host, port, access) as bound:
        anyio.run(run, backend_options={"use_uvloop": find_spec("uvloop") is not None})


def _lobby_for(store: str | None) -> type[Lobby]:
    from chimein.server import Lobby
    from chimein.stores import is_url

    if not is_url(store):
        return Lobby
    from chimein.cluster.node import Node

    return Node


async def _warm(lobby: Lobby) -> None:
    """Every room's prompt begins alike, so the engine reads that part before anyone is waiting."""
    from chimein import Runtime

    async with Runtime(lobby.runtime.engine) as scratch:
        await (await scratch.room("warm", lobby.agents)).warm()


def _collect_less_often() -> None:
    """What has been loaded stays for good, and a turn's objects are mostly freed as it ends."""
    gc.freeze()
    gc.set_threshold(50_000)
