"""Turn policies: given a message and its cue, speak, stay silent or ask the model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from chimein.core.cues import Cue

# The cues decide alone when one choice is at least this many times as likely as the other. At talkativeness
# 0.5, that leaves the model the cases where 0.45 < p < 0.55.
CLEAR_ODDS = 0.55 / 0.45
# What the model's log odds count for beside the cues' in those cases, where small models add little.
MODEL_WEIGHT = 0.05


@dataclass(frozen=True, slots=True)
class Situation:
    """What a policy knows about the message that just arrived."""

    agent: str
    speaker: str
    text: str
    cue: Cue
    talkativeness: float = 0.5
    reads_meaning: bool = False
    """Whether `AskModel` puts a short question of its own to the model, as it does unless markers decide."""


@dataclass(frozen=True, slots=True)
class AskModel:
    """Speak if the model's probability that the line is for the agent is at least `needs`."""

    needs: float = 0.5


@dataclass(frozen=True, slots=True)
class AskDelegates(AskModel):
    """The same, but speak as well if one of the agent's delegates clearly covers the question."""

    needs: float = math.inf


Policy = Callable[[Situation], bool | AskModel]


def cues(situation: Situation) -> bool:
    """Decide from the cues alone."""
    return situation.cue.direct or situation.cue.p > 1 - situation.talkativeness


def model(situation: Situation) -> AskModel:
    """Leave every turn to the model."""
    return AskModel(1 - situation.talkativeness)


def blend(situation: Situation) -> bool | AskModel:
    """The cues settle the clear cases. In the rest, the further they lean, the surer the model must be."""
    cue, talkativeness = situation.cue, situation.talkativeness
    if situation.reads_meaning and (verdict := _by_meaning(cue, talkativeness)):
        return verdict
    p = cue.p
    odds_for, odds_against = p * talkativeness, (1 - p) * (1 - talkativeness)
    if situation.cue.direct or not odds_against / CLEAR_ODDS < odds_for < odds_against * CLEAR_ODDS:
        return cues(situation)
    return AskModel(1 / (1 + (odds_for / odds_against) ** (1 / MODEL_WEIGHT)))


def _by_meaning(cue: Cue, talkativeness: float) -> AskModel | None:
    """Word order cannot tell "make it five" from "five is plenty", or "ada is it on" from "ada is on it"."""
    if cue.call_in_doubt:
        return AskModel(0.5)
    if cue.direct or not talkativeness:
        return None
    if cue.may_follow_up:
        return (AskDelegates if cue.open_question else AskModel)(1 - talkativeness)
    return AskDelegates() if cue.open_question and cue.p <= 1 - talkativeness else None


POLICIES: dict[str, Policy] = {"blend": blend, "model": model, "cues": cues}
