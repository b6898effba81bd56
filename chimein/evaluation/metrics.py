"""Scores decisions against labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from chimein.core.cues import Cue
from chimein.evaluation.transcripts import Conversation, Utterance

KINDS = ("addressed", "implicit", "mentioned", "other")


@dataclass(frozen=True, slots=True)
class Decision:
    """What the agent did after one message of a conversation."""

    conversation: Conversation
    index: int
    cue: Cue
    p_speak: float
    speak: bool
    asked_model: bool = False

    def to_dict(self) -> dict[str, object]:
        return {"id": self.conversation.id, "index": self.index, "p_speak": self.p_speak, "speak": self.speak}

    @property
    def message(self) -> Utterance:
        return self.conversation.messages[self.index]

    @property
    def should_speak(self) -> bool:
        return self.message.label == "speak"

    @property
    def names_agent(self) -> bool:
        name = rf"(?<!\w){re.escape(self.conversation.agent)}(?!\w)"
        return re.search(name, self.message.text, re.IGNORECASE) is not None

    @property
    def kind(self) -> str:
        return self.message.kind or KINDS[2 * (not self.should_speak) + (not self.names_agent)]


@dataclass(frozen=True, slots=True)
class Scores:
    """Shares from 0 to 1. One is None when no message counts towards it."""

    balanced_accuracy: float | None
    precision: float | None
    recall: float | None
    false_speak: float | None
    recall_at_5: float | None
    """Recall with the threshold set where at most 5% of silent messages are answered."""
    asked_model: float | None
    right_by_kind: dict[str, float]


def score(decisions: Sequence[Decision]) -> Scores:
    """Unlabelled messages count only towards the share that reached the model."""
    labelled = [decision for decision in decisions if decision.message.label]
    wanted = [decision for decision in labelled if decision.should_speak]
    unwanted = [decision for decision in labelled if not decision.should_speak]
    recall, false_speak = _share([d.speak for d in wanted]), _share([d.speak for d in unwanted])
    by_kind = defaultdict(list)
    for decision in labelled:
        by_kind[decision.kind].append(decision.speak == decision.should_speak)
    ranked = sorted((decision.p_speak for decision in unwanted), reverse=True)
    return Scores(
        balanced_accuracy=None if recall is None or false_speak is None else (recall + 1 - false_speak) / 2,
        precision=_share([decision.should_speak for decision in labelled if decision.speak]),
        recall=recall,
        false_speak=false_speak,
        recall_at_5=_share([d.p_speak > ranked[len(ranked) // 20] for d in wanted if ranked]),
        asked_model=_share([decision.asked_model for decision in decisions]),
        right_by_kind={kind: fmean(by_kind[kind]) for kind in sorted(by_kind)},
    )


def name_rule(decisions: Sequence[Decision]) -> list[Decision]:
    """What a bot would do that speaks whenever its name occurs."""
    return [
        replace(d, p_speak=float(d.names_agent), speak=d.names_agent, asked_model=False) for d in decisions
    ]


def worst_mistakes(decisions: Sequence[Decision], count: int) -> list[Decision]:
    wrong = [d for d in decisions if d.message.label and d.speak != d.should_speak]
    return sorted(wrong, key=lambda d: -abs(d.p_speak - d.should_speak))[:count]


def _share(outcomes: Sequence[bool]) -> float | None:
    return fmean(outcomes) if outcomes else None
