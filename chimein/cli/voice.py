"""`chimein voice`: talk with an agent aloud, or play it a recording."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from chimein.cli import options
from chimein.cli.display import show
from chimein.cli.outputs import prepare_output
from chimein.errors import ChimeinError, InputError, first_cause

if TYPE_CHECKING:
    from collections.abc import Sequence
    from contextlib import AbstractContextManager

    from chimein import Room
    from chimein.voice.audio import Device
    from chimein.voice.parts import Parts

Source = Annotated[Path | None, Option("--input", help="A sound file.  [default: the microphone]")]
Sink = Annotated[Path | None, Option("--output", help="A WAV file for the agent's side of --input.")]
SpeakerNames = Annotated[str, Option("--speakers", help="One name, or one for each channel, with commas.")]
Realtime = Annotated[bool, Option("--realtime", help="Let --input run on while the models work.")]
WhisperModel = Annotated[
    str | None, Option("--whisper", help="A Hugging Face name or a folder.  [default: openai/whisper-base]")
]
Language = Annotated[str, Option(help="The code of the language that people speak, or auto.")]
VoiceName = Annotated[
    str | None,
    Option("--voice", help="espeak-ng[:VOICE], or a Piper name or file.  [default: Piper if installed]"),
]


@options.with_runtime
def voice(
    wanted: options.RuntimeOptions,
    source: Source = None,
    sink: Sink = None,
    speakers: SpeakerNames = "user",
    realtime: Realtime = False,
    whisper: WhisperModel = None,
    language: Language = "en",
    voice_name: VoiceName = None,
    room: options.RoomName = options.DEFAULT_ROOM,
    as_json: options.Json = False,
    why: options.Why = False,
) -> None:
    """Talk aloud on the microphone, or turn a recording into one of the agent's replies."""
    import anyio

    from chimein.runtime.endings import warm_judge
    from chimein.voice import audio, loop, parts

    if sink and not source:
        raise InputError("--output needs --input. With the microphone, replies go to the speaker.")
    people = [each.strip() for each in speakers.split(",")]
    spoken = None if language == "auto" else language

    def open_device(sink: Path | None) -> AbstractContextManager[Device]:
        if source:
            return audio.open_recording(source, sink, can_wait=not realtime)
        return audio.open_sound_card(len(people))

    with open_device(None) as device:  # Bad input is reported before a long download.
        loop.check_speakers(people, device)
    if source and sink:
        prepare_output(sink, [source])
    synthesise = parts.open_voice(voice_name, spoken)

    async def talk() -> bool:
        async with wanted.open() as (runtime, agents):
            names = [each for agent in agents for each in (agent.name, *agent.aliases)]
            names += people if len(people) > 1 else []
            recogniser = parts.Whisper(whisper or parts.DEFAULT_WHISPER, language=spoken, names=names)
            joined = await runtime.room(room, agents, group=len(people) > 1 or runtime.settings.group)
            await joined.warm()
            await warm_judge(runtime.engine, runtime.settings.voice.ending_model)
            with open_device(sink) as device:
                print("Listening." if source else "Listening. Ctrl-C ends it.", file=sys.stderr)
                return await _converse(
                    joined, device, parts.Parts(recogniser, synthesise), people, as_json, why
                )

    if not anyio.run(talk):
        raise typer.Exit(1)


async def _converse(
    room: Room, device: Device, parts: Parts, people: Sequence[str], as_json: bool, why: bool
) -> bool:
    """Returns whether every turn went without an error."""
    import anyio

    from chimein.voice.loop import converse

    async def talk() -> None:
        await converse(room, device, parts, people)
        await room.aclose()

    events, failed = room.events(), False
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(talk)
            async for event in events:
                show(event, as_json=as_json, why=why)
                failed |= event.type == "error"
    except* (ChimeinError, BrokenPipeError) as group:
        raise first_cause(group) from None
    return not failed
