"""A voice line: what is heard and played goes in, and the room's events say what to play."""

from typing import TYPE_CHECKING, Self

from chimein.agents.agent import check_name, well_formed
from chimein.core.speech.inputs import (
    LineClosed,
    LineOpened,
    Played,
    SoundJudged,
    SpeechStarted,
    SpeechStopped,
    Transcript,
    VoiceInput,
)
from chimein.errors import InputError

if TYPE_CHECKING:
    from chimein.runtime.room import Room

MAX_TRANSCRIPT_CHARACTERS = 20_000


class Line:
    """Use it with `with`. While one is open, the room sends `phrase`, `pause`, `resume` and `stop` events.

    With `reports_playback`, a phrase counts as unheard until `played` says otherwise. Without it, playback
    is estimated from the voice's pace until a first report. With `eager`, a token-level engine drafts from
    each partial transcript that could be the last. No method waits; call them on the room's event loop.
    """

    def __init__(
        self, room: Room, *, reports_playback: bool = False, can_pause: bool = True, eager: bool = True
    ) -> None:
        self.room = room
        self._opened = LineOpened(
            reports_playback, can_pause, eager and room.drafts_cheaply, judged=not room.engine.scripted
        )
        self._is_open = False

    def __enter__(self) -> Self:
        if self._is_open:
            raise InputError("The voice line is open already.")
        self.room.signal(self._opened)
        self._is_open = True
        return self

    def __exit__(self, *error: object) -> None:
        """With the last line, playback ends where it is, and what was being said is stored."""
        if self._is_open:
            self._is_open = False
            self.room.signal(LineClosed(self._opened))

    def started(self, speaker: str) -> None:
        """Someone has begun to make a sound. Say so again to show that a long one goes on."""
        self._send(SpeechStarted(_checked(speaker)))

    def stopped(self, speaker: str) -> None:
        self._send(SpeechStopped(_checked(speaker)))

    def transcript(self, speaker: str, text: str, *, final: bool = True, user: str | None = None) -> None:
        """The words since the speaker's last final transcript. An empty final one means there were none.

        `user` is who really spoke, as in `Room.say`.
        """
        if user is not None:
            check_name("A user id", user)
        if not isinstance(text, str) or len(text) > MAX_TRANSCRIPT_CHARACTERS:
            raise InputError(
                f"A transcript is text of up to {MAX_TRANSCRIPT_CHARACTERS:,} characters, not {text!r:.60}."
            )
        self._send(Transcript(_checked(speaker), well_formed(text).strip(), bool(final), user))

    def sounds_finished(self, speaker: str, probability: float) -> None:
        """An audio model's verdict on the pause that has just begun. It is weighed beside the words."""
        if not (isinstance(probability, int | float) and 0 <= probability <= 1):
            raise InputError(f"probability must be from 0 to 1, not {probability!r:.60}.")
        self._send(SoundJudged(_checked(speaker), probability))

    def played(self, phrase: int, share: float = 1.0, *, words: int | None = None) -> None:
        """Report a phrase as begun (0), finished (1) or between. With word timestamps, give `words`."""
        if not isinstance(phrase, int):
            raise InputError(f"phrase must be the number from a phrase event, not {phrase!r:.60}.")
        if not (isinstance(share, int | float) and 0 <= share <= 1):
            raise InputError(f"share must be from 0 to 1, not {share!r:.60}.")
        if words is not None and not (isinstance(words, int) and words >= 0):
            raise InputError(f"words must be a whole number from 0 up, not {words!r:.60}.")
        self._send(Played(phrase, share, words))

    def _send(self, signal: VoiceInput) -> None:
        if not self._is_open:
            raise InputError("The voice line is not open. Use it inside `with Line(room) as line`.")
        self.room.signal(signal)


def _checked(speaker: str) -> str:
    check_name("A speaker's name", speaker)
    return speaker
