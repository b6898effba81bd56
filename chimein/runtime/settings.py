"""How a room behaves, and its limits."""

from dataclasses import dataclass, fields

from chimein.errors import InputError
from chimein.runtime.cues import Weights
from chimein.runtime.policy import POLICIES, Policy


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """Pass any of these to `Runtime` for all rooms, or to `Runtime.room` for one."""

    decide: str | Policy = "blend"
    talkativeness: float = 0.5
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

    def __post_init__(self) -> None:
        if not callable(self.decide) and self.decide not in POLICIES:
            raise InputError(
                f"decide must be a function or one of {', '.join(POLICIES)}, not {self.decide!r}."
            )
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type in (int, float) and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"{setting.name} must be a number from 0 up, not {value!r}.")
        if self.talkativeness > 1:
            raise InputError(f"talkativeness must be from 0 to 1, not {self.talkativeness}.")

    @property
    def policy(self) -> Policy:
        return POLICIES[self.decide] if isinstance(self.decide, str) else self.decide
