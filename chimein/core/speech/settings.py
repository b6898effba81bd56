"""The timing of turns on a voice line."""

import math
from dataclasses import dataclass, fields

from chimein.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class VoiceSettings:
    """How a room takes turns while it has a voice line. Times are in seconds."""

    short_wait: float = 0.25
    """The pause that ends a turn after a question."""
    wait: float = 0.6
    """The same after any other finished thought."""
    long_wait: float = 2.0
    """The same after an unfinished one. Also the lull before an unheard result is told again."""
    draft_ahead: bool = True
    """Whether to draft during that pause. A draft that is dropped still costs its tokens."""
    pause_after: float = 0.5
    """How long the agent talks on through a sound that has no words yet."""
    words_per_second: float = 2.6
    """The voice's pace, until playback reports show it."""
    max_hold: float = 20.0
    """The longest that other people's talk keeps an agent waiting."""
    speech_timeout: float = 15.0
    """Speech that nothing more is heard of for this long has stopped."""
    transcript_timeout: float = 3.0
    """How long after speech its final transcript is waited for."""
    playback_timeout: float = 10.0
    """How long after it was due the report of a reply's end is waited for."""

    def __post_init__(self) -> None:
        for name in (setting.name for setting in fields(self) if setting.type is float):
            if not (isinstance(value := getattr(self, name), int | float) and 0 <= value < math.inf):
                raise InputError(f"voice: {name} must be a number from 0 up, not {value!r}.")
        if not self.words_per_second:
            raise InputError("voice: words_per_second must be above 0.")
