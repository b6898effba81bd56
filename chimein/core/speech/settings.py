"""The timing of turns on a voice line."""

import math
from dataclasses import dataclass, fields

from chimein.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class VoiceSettings:
    """How a room takes turns while it has a voice line. Times are in seconds."""

    short_wait: float = 0.25
    """The pause that ends a turn after a finished thought."""
    wait: float = 0.6
    """The same after anything but a question, where no model can judge."""
    long_wait: float = 2.0
    """The same after an unfinished thought. Also the lull before an unheard result is told again."""
    dictation_wait: float = 1.3
    """The least after a part of a number or an address, unless `long_wait` is less."""
    ending_model: str | None = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The local model that judges who has finished, if the engine cannot. With None, word rules do."""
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
        if self.ending_model is not None and not (isinstance(self.ending_model, str) and self.ending_model):
            raise InputError(f"voice: ending_model must be a model's name, not {self.ending_model!r:.60}.")
        if not self.words_per_second:
            raise InputError("voice: words_per_second must be above 0.")
