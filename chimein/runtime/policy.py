"""Turn policies: given a message and its cue, speak, stay silent or ask the model."""

from collections.abc import Callable
from dataclasses import dataclass

from chimein.runtime.cues import Cue


@dataclass(frozen=True, slots=True)
class Situation:
    """What a policy knows about the message that just arrived."""

    agent: str
    speaker: str
    text: str
    cue: Cue
    talkativeness: float = 0.5


@dataclass(frozen=True, slots=True)
class AskModel:
    """Speak if the model's probability of `</response>` against `</silence>` is at least `needs`."""

    needs: float = 0.5


Policy = Callable[[Situation], bool | AskModel]


def cues(situation: Situation) -> bool:
    """Decide from the cues alone."""
    return situation.cue.direct or situation.cue.p >= 1 - situation.talkativeness


def model(situation: Situation) -> AskModel:
    """Leave every turn to the model."""
    return AskModel(1 - situation.talkativeness)


def blend(situation: Situation) -> bool | AskModel:
    """Let the cues settle the clear cases, and the model the rest."""
    if not situation.cue.direct and abs(situation.cue.p - (1 - situation.talkativeness)) < 0.1:
        return AskModel()
    return cues(situation)


POLICIES: dict[str, Policy] = {"blend": blend, "model": model, "cues": cues}
