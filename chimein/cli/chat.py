"""`chimein chat`: sit in a room with an agent."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from chimein.cli import options
from chimein.cli.display import show
from chimein.cli.lines import Speakers
from chimein.errors import ChimeinError, InputError, SecondWriterError, StoreError

if TYPE_CHECKING:
    from chimein import Room
    from chimein.runtime.subscription import Subscription

STORE_ATTEMPTS = 3


@options.with_runtime
def chat(
    wanted: options.RuntimeOptions,
    room: options.RoomName = options.DEFAULT_ROOM,
    as_json: options.Json = False,
    why: options.Why = False,
    reasoning: Annotated[bool, typer.Option("--reasoning", help="Show the model's reasoning.")] = False,
    show_prompts: Annotated[
        bool, typer.Option("--show-prompts", help="Show each prompt that the model is given.")
    ] = False,
) -> None:
    """Join a group chat. Write lines as `speaker: text`, and play as many people as you like."""
    import anyio

    async def join() -> bool:
        async with wanted.open() as (runtime, agents):
            joined = await runtime.room(
                room, agents, show_prompts=show_prompts or runtime.settings.show_prompts
            )
            events = joined.events(reasoning=reasoning)
            if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
                return await _piped(joined, events, as_json=as_json, why=why)
            from chimein.cli.terminal import Terminal

            earlier = await runtime.journal.read(
                room, after=max(events.cursor - 10, 0), limit=min(events.cursor, 10)
            )
            await Terminal(joined, why=why).run(runtime.engine.name, earlier, events)
            return True

    if not anyio.run(join):
        raise typer.Exit(1)


async def _piped(room: Room, events: Subscription, *, as_json: bool, why: bool) -> bool:
    """Let each line settle before the next. Returns whether every line and turn went without an error."""
    import anyio

    problems: list[Exception | str] = []

    async def print_events() -> None:
        try:
            async for event in events:
                show(event, as_json=as_json, why=why)
                if event.type == "error":
                    problems.append(event.text)
        except (ChimeinError, BrokenPipeError) as error:
            problems.append(error)
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(print_events)
        await _say_lines(room, problems)
        await room.aclose()
    for problem in problems:
        if isinstance(problem, Exception):
            raise problem
    return not problems


async def _say_lines(room: Room, problems: list[Exception | str]) -> None:
    import anyio

    speakers = Speakers(agent.name for agent in room.agents)
    # A reader of our own, because Python cannot exit while a thread is waiting on `sys.stdin`.
    source = await anyio.open_file(sys.stdin.fileno(), "rb", closefd=False)
    number = 0
    await room.settled()
    while raw := await anyio.to_thread.run_sync(source.wrapped.readline, abandon_on_cancel=True):
        for line in raw.splitlines():
            number += 1
            try:
                speaker, text = speakers.split(line.decode())
                if text:
                    await _say(room, speaker, text)
            except (InputError, UnicodeDecodeError) as error:
                problems.append(problem := f"Line {number} was skipped. {_reason(error)}")
                print(problem, file=sys.stderr)
            except ChimeinError as error:
                problems.append(type(error)(f"{error} Line {number} and those after it were not stored."))
                return
            await room.settled()


async def _say(room: Room, speaker: str, text: str) -> None:
    """Nobody is there to type a line again, so a store that is locked for a moment gets more tries."""
    for tries_left in reversed(range(STORE_ATTEMPTS)):
        try:
            await room.say(speaker, text)
            return
        except StoreError as error:
            if not tries_left or isinstance(error, SecondWriterError):
                raise


def _reason(error: Exception) -> str:
    return "It is not UTF-8 text." if isinstance(error, UnicodeDecodeError) else str(error)
