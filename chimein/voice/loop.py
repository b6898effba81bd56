"""The local loop: sound in, through a room, and sound out."""

from collections.abc import Sequence
from contextlib import suppress

import anyio
import numpy as np

from chimein.agents.agent import check_name
from chimein.core.speech.inputs import Held
from chimein.errors import ChimeinError, InputError, first_cause
from chimein.runtime.room import Room
from chimein.runtime.subscription import Subscription
from chimein.voice.audio import BLOCK_SECONDS, Device, Recording, Samples, block_size
from chimein.voice.line import Line
from chimein.voice.listener import Listener
from chimein.voice.parts import Parts
from chimein.voice.player import Player


async def converse(room: Room, device: Device, parts: Parts, speakers: Sequence[str] = ("user",)) -> None:
    """Run until the input has ended and the room has nothing left to say.

    Several `speakers` take a channel each. For one, the channels are mixed.
    """
    check_speakers(speakers, device)
    # A partial transcript here is seldom the last, and a draft from it would take the recogniser's processor.
    with Line(room, reports_playback=True, eager=False) as line:
        loop = _Loop(line, device, parts, speakers)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(loop.follow, room.events())
                tasks.start_soon(loop.player.run)
                for listener in loop.listeners:
                    tasks.start_soon(listener.run)
                await loop.run()
                tasks.cancel_scope.cancel()
        except* ChimeinError as group:
            raise first_cause(group) from None


def check_speakers(speakers: Sequence[str], device: Device) -> None:
    for speaker in speakers:
        check_name("A speaker's name", speaker)
    if len(speakers) not in (1, device.channels) or len(set(speakers)) < len(speakers):
        raise InputError(
            f"The input has {device.channels} channel(s). Give one speaker, or a different one for each "
            f"channel, not {list(speakers)}."
        )


class _Loop:
    def __init__(self, line: Line, device: Device, parts: Parts, speakers: Sequence[str]) -> None:
        self.listeners = [Listener(line, speaker, parts, device.rate) for speaker in speakers]
        self.player = Player(line, parts.synthesise, device.rate)
        self._room = line.room
        self._device = device

    async def follow(self, events: Subscription) -> None:
        async for event in events:
            self.player.follow(event)

    async def run(self) -> None:
        silence = np.zeros((block_size(self._device.rate), self._device.channels), np.float32)
        while not self._room.closed:
            if self._device.can_wait and self._models_are_behind():
                await self._let_models_catch_up()
            block = await self._device.read()
            if block is None and self._room.idle and not any(e.speaking or e.busy for e in self.listeners):
                return
            await self._exchange(silence if block is None else block)

    async def _let_models_catch_up(self) -> None:
        self._room.signal(Held(True))
        try:
            while self._models_are_behind() and not self._room.closed:
                if isinstance(self._device, Recording):
                    self._device.hold()
                self.player.take(0)
                await anyio.sleep(BLOCK_SECONDS)
        finally:  # The room may have another line.
            with suppress(ChimeinError):
                self._room.signal(Held(False))

    async def _exchange(self, block: Samples) -> None:
        channels = block.T if len(self.listeners) > 1 else [block.mean(axis=1)]
        for listener, channel in zip(self.listeners, channels, strict=True):
            listener.hear(channel)
        await self._device.write(self.player.take(len(block)))

    def _models_are_behind(self) -> bool:
        waits_for = self._room.waits_for
        if self.player.busy or any(listener.busy for listener in self.listeners) or waits_for == "verdict":
            return True
        # While someone talks or pauses, a turn that is waiting waits for them.
        talking = waits_for == "people" or any(listener.speaking for listener in self.listeners)
        return self._room.backlog > 0 and self.player.empty and not talking
