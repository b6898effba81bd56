"""How a room behaves, and its limits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from zoneinfo import ZoneInfoNotFoundError

from chimein.agents.times import zone_named
from chimein.core.cues import Weights
from chimein.core.policy import POLICIES, Policy
from chimein.core.speech.settings import VoiceSettings
from chimein.errors import InputError


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Pass any of these to `Runtime` for all rooms, or to `Runtime.room` for one."""

    decide: str | Policy = "blend"
    markers: bool = False
    """Whether the model's own markers choose each action, as they always do under `decide="model"`."""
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
    max_schedules: int = 1000
    check_ins_per_hour: int = 3
    stale_after: float = 600.0
    """Seconds after which a question that met a restart or an outage is left unanswered."""
    waits_for_model: bool = True
    """Whether a question waits out an outage of the model. If not, it fails at once."""
    max_wait: float = 60.0
    """Seconds after which a question that is stuck in a flood of others is given up."""
    approvers: Sequence[str] = ()
    """Who may approve anyone's action: user ids, or names where people have none."""
    approval_timeout: float = 900.0
    """Seconds after which an action that nobody has approved is dropped."""
    timezone: str | None = None
    """Such as "Europe/Lisbon", for the date and time that agents are told. By default, the machine's."""
    show_prompts: bool = False
    """Whether subscribers get a `prompt` event for each call to the model in a turn."""
    voice: VoiceSettings = field(default_factory=VoiceSettings)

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
        if isinstance(self.approvers, str) or not all(isinstance(name, str) for name in self.approvers):
            raise InputError(f"approvers must be a list of user ids or names, not {self.approvers!r:.60}.")
        try:
            zone_named(self.timezone)
        except ZoneInfoNotFoundError, ValueError, TypeError, OSError:
            raise InputError(
                f'timezone must be a name such as "Europe/Lisbon", not {self.timezone!r:.60}.'
            ) from None

    @property
    def policy(self) -> Policy:
        return POLICIES[self.decide] if isinstance(self.decide, str) else self.decide
