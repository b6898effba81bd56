"""How a room behaves, and its limits."""

import math
from dataclasses import dataclass, fields

from chimein.core.cues import Weights
from chimein.core.policy import POLICIES, Policy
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Pass any of these to `Runtime` for all rooms, or to `Runtime.room` for one."""

    decide: str | Policy = "blend"
    talkativeness: float = 0.5
    group: bool = False
    """Whether others are there even if they have not spoken, so that a lone speaker is not alone."""
    weights: Weights | None = None
    """Cue weights from `chimein fit`, in place of those that ship."""
    history_tokens: int = 2048
    """Past about this many, the older half of the conversation is summarised."""
    max_frames: int = 16
    """Images in a prompt. Older ones are summarised."""
    max_restarts: int = 2
    """How often a reply that has not begun is dropped for a newer message. After that, the message waits."""
    max_jobs: int = 8
    """Jobs running at once. One more fails at once, and the asker is told."""
    max_depth: int = 3
    """Delegations in a row for one question. After that, the last result is read out."""
    max_agent_run: int = 4
    """Lines by agents since a person spoke, after which they stop answering agents and bots."""
    check_ins_per_hour: int = 3
    stale_after: float = 600.0
    """Seconds after which a reopened room leaves an old message unanswered."""
    voice: VoiceSettings = VoiceSettings()

    def __post_init__(self) -> None:
        if not callable(self.decide) and not (isinstance(self.decide, str) and self.decide in POLICIES):
            raise InputError(
                f"decide must be a function or one of {', '.join(POLICIES)}, not {self.decide!r}."
            )
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type in (int, float) and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"{setting.name} must be a number from 0 up, not {value!r}.")
            if setting.type is int and not isinstance(value, int):
                raise InputError(f"{setting.name} must be a whole number, not {value!r}.")
        if not isinstance(self.weights, Weights | None):
            raise InputError(
                f"weights must come from chimein.runtime.cues.load_weights(path), not {self.weights!r:.60}."
            )
        if not isinstance(self.voice, VoiceSettings):
            raise InputError(f"voice must be a chimein.voice.VoiceSettings, not {self.voice!r}.")
        if self.talkativeness > 1:
            raise InputError(f"talkativeness must be from 0 to 1, not {self.talkativeness}.")

    @property
    def policy(self) -> Policy:
        return POLICIES[self.decide] if isinstance(self.decide, str) else self.decide
