"""A room as the turn-taking brain of a LiveKit Agents session, in place of its turn detector and LLM.

session = AgentSession(vad=vad, stt=stt, tts=tts, turn_handling=TURN_HANDLING, aec_warmup_duration=None)
await session.start(Agent(instructions=""), room=context.room)
await converse(room, session)
"""

from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import anyio

from chimein.core.events import Event
from chimein.errors import InputError
from chimein.runtime.room import Room
from chimein.voice.line import Line
from chimein.voice.microphone import Microphone

TURN_HANDLING: Any = {
    "turn_detection": "manual",
    "interruption": {"enabled": False, "discard_audio_if_uninterruptible": False},
}
"""Has LiveKit go on listening while the agent talks, and decide nothing."""


async def converse(
    room: Room, session: Any, *, speaker: str = "user", names: Mapping[str, str] | None = None
) -> None:
    """Run until the session or the room closes. `session` is an `AgentSession` that has been started."""
    if session.turn_detection != "manual" or session.options.interruption["discard_audio_if_uninterruptible"]:
        raise InputError("Create the AgentSession with turn_handling=chimein.voice.livekit.TURN_HANDLING.")
    if (output := session.output.audio) is None:
        raise InputError("The AgentSession has no audio output. Start it first.")
    line = Line(room, reports_playback=True, can_pause=output.can_pause)
    microphone, player = Microphone(line, speaker, names), _Player(line, session)

    def transcribed(event: Any) -> None:
        microphone.transcript(event.speaker_id, event.transcript, final=event.is_final)

    with line, ExitStack() as listening, anyio.CancelScope() as scope:
        for source, name, listener in (
            (session, "user_state_changed", lambda event: microphone.sound(event.new_state == "speaking")),
            (session, "user_input_transcribed", transcribed),
            (session, "close", lambda event: scope.cancel()),
            (output, "playback_started", lambda event: player.began()),
        ):
            source.on(name, listener)
            listening.callback(source.off, name, listener)
        listening.callback(player.stop)
        async for event in room.events():
            player.follow(event)


class _Player:
    """Each phrase is one of LiveKit's speeches, which it plays in order."""

    def __init__(self, line: Line, session: Any) -> None:
        self._line = line
        self._session = session
        self._output = session.output.audio
        self._speeches: deque[tuple[int, Any]] = deque()

    def follow(self, event: Event) -> None:
        if event.type == "phrase":
            self._skip_echo_warm_up()
            speech = self._session.say(event.text, allow_interruptions=False, add_to_chat_ctx=False)
            self._speeches.append((event.phrase, speech))
            speech.add_done_callback(self._ended)
        elif event.type == "pause":
            self._output.pause()
        elif event.type == "resume":
            self._output.resume()
        elif event.type == "stop":
            self.stop()

    def began(self) -> None:
        if waiting := [phrase for phrase, speech in self._speeches if not speech.done()]:
            self._line.played(waiting[0], 0)

    def stop(self) -> None:
        while self._speeches:
            self._speeches.pop()[1].interrupt(force=True)
        self._output.clear_buffer()  # Before resuming, or a scrap of the paused phrase would play.
        self._output.resume()

    def _skip_echo_warm_up(self) -> None:
        """For fear of echo, LiveKit gives the recogniser silence during the agent's first three seconds of
        speech. The room knows its own echo. A session that has been made has no public switch for this."""
        if skip := getattr(self._session, "_on_aec_warmup_expired", None):
            skip()

    def _ended(self, speech: Any) -> None:
        if self._speeches and self._speeches[0][1] is speech:
            phrase, _ = self._speeches.popleft()
            if not speech.interrupted:
                self._line.played(phrase)
