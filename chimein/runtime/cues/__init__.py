"""Conversation cues: how likely it is that a message is the agent's to answer, and why."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

__all__ = ["Cue", "Cues", "Weights", "load_weights"]


@dataclass(frozen=True, slots=True)
class Cue:
    """`direct` means that someone clearly asks the agent. `reasons` come strongest first."""

    p: float
    direct: bool
    reasons: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Weights:
    values: dict[str, float]


def load_weights(path: str | Path) -> Weights:
    return Weights(json.loads(Path(path).read_text(encoding="utf-8-sig")))


class Cues:
    """Follows one room from one agent's seat."""

    def __init__(
        self,
        name: str,
        *,
        aliases: Sequence[str] = (),
        weights: Weights | None = None,
        others: Sequence[str] = (),
    ) -> None:
        self._names = {each.casefold() for each in (name, *aliases)}
        self._recent: list[str] = [each.casefold() for each in others]
        self._just_spoke = False

    def hear(
        self,
        speaker: str,
        text: str,
        at: float | None,
        *,
        reply_to: str | None = None,
        mentions: Sequence[str] = (),
    ) -> Cue:
        follows, self._just_spoke = self._just_spoke, False
        self._recent = [*self._recent[-30:], speaker.casefold()]
        opening = text[:200].casefold().partition(",")[0].strip("@ ")
        if self._names & {opening, *(each.casefold() for each in (reply_to or "", *mentions))}:
            return Cue(0.99, True, ("addressed by name",))
        if opening.isalpha() and "," in text and opening not in {"hey", "actually", "yes", "no", "ok"}:
            self._recent.append(opening)
            return Cue(0.01, False, ("addressed to someone else",))
        if len(set(self._recent)) == 1:
            return Cue(0.99, True, ("alone with one person",))
        if follows:
            return Cue(0.7, False, ("follows the agent's last line",))
        return Cue(0.05, False, ("people are talking among themselves",))

    def said(self, text: str, at: float | None) -> None:
        self._just_spoke = True
