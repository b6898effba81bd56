"""Turn policies: given a message and its cue, speak, stay silent or ask the model."""

from collections.abc import Callable
from dataclasses import dataclass

from chimein.core.cues import Cue

# Odds this long, either way, settle a turn. At talkativeness 0.5 that leaves 0.45 < p < 0.55 unclear.
CLEAR_ODDS = 0.55 / 0.45
# What the model's log odds count for beside the cues'. Small models were measured to add next to nothing.
MODEL_WEIGHT = 0.05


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
    return situation.cue.direct or situation.cue.p > 1 - situation.talkativeness


def model(situation: Situation) -> AskModel:
    """Leave every turn to the model."""
    return AskModel(1 - situation.talkativeness)


def blend(situation: Situation) -> bool | AskModel:
    """The cues settle the clear cases. In the rest, the further they lean, the surer the model must be."""
    p, talkativeness = situation.cue.p, situation.talkativeness
    odds_for, odds_against = p * talkativeness, (1 - p) * (1 - talkativeness)
    if situation.cue.direct or not odds_against / CLEAR_ODDS < odds_for < odds_against * CLEAR_ODDS:
        return cues(situation)
    return AskModel(1 / (1 + (odds_for / odds_against) ** (1 / MODEL_WEIGHT)))


POLICIES: dict[str, Policy] = {"blend": blend, "model": model, "cues": cues}
