"""A voice line's inputs as JSON, for a client at the other end of a socket."""

from contextlib import AbstractContextManager, ExitStack
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from chimein.errors import InputError
from chimein.runtime.room import Room
from chimein.voice.line import Line


class _Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


class OpenLine(_Input):
    type: Literal["voice"]
    reports_playback: bool = False
    can_pause: bool = True
    eager: bool = True


class Sound(_Input):
    type: Literal["speech_started", "speech_stopped"]
    speaker: str


class Words(_Input):
    type: Literal["transcript"]
    speaker: str
    text: str
    final: bool = True
    user: str | None = None


class SoundVerdict(_Input):
    type: Literal["sounds_finished"]
    speaker: str
    probability: float


class Position(_Input):
    type: Literal["played"]
    phrase: int
    share: float = 1.0
    words: int | None = None


VoiceMessage = Annotated[OpenLine | Sound | Words | SoundVerdict | Position, Field(discriminator="type")]
TYPES = ("voice", "speech_started", "speech_stopped", "transcript", "sounds_finished", "played")


class RemoteLine(AbstractContextManager["RemoteLine"]):
    """One client's line. Its first voice input opens it, and leaving the `with` block closes it."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._line: Line | None = None
        self._open = ExitStack()

    def __exit__(self, *error: object) -> None:
        self._open.close()

    def take(self, message: VoiceMessage) -> None:
        if self._line is None:
            options = message.model_dump(exclude={"type"}) if isinstance(message, OpenLine) else {}
            self._line = self._open.enter_context(Line(self._room, **options))
        elif isinstance(message, OpenLine):
            raise InputError('The voice line is open already. Send "voice" before any other voice input.')
        match message:
            case Sound(type="speech_started"):
                self._line.started(message.speaker)
            case Sound():
                self._line.stopped(message.speaker)
            case Words():
                self._line.transcript(message.speaker, message.text, final=message.final, user=message.user)
            case SoundVerdict():
                self._line.sounds_finished(message.speaker, message.probability)
            case Position():
                self._line.played(message.phrase, message.share, words=message.words)
