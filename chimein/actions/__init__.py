"""The three things that a turn can end in, and how a model writes them."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

SILENCE = "</silence>"
RESPONSE = "</response>"
DELEGATION = "</delegation>"
DELEGATION_SPELLINGS = (DELEGATION, "<delegation>")

# The wider forms of the first two count only as an output's first non-blank text.
MARKER_PATTERN = re.compile(r"(?ai:</?(?:silence|response) ?/?>)|</?delegation>")


class ActionKind(StrEnum):
    SILENCE = "silence"
    RESPONSE = "response"
    DELEGATE = "delegate"


@dataclass(frozen=True, slots=True)
class Action:
    """What an agent does with its turn. `raw` is the output it was read from, and is left out of equality."""

    action: ActionKind
    text: str = ""
    delegated_question: str | None = None
    raw: str = field(default="", compare=False)

    @property
    def spoke(self) -> bool:
        return self.action != ActionKind.SILENCE


def to_token_form(action: Action) -> str:
    """Write an action the way a model would."""
    if not action.spoke:
        return SILENCE
    parts = [RESPONSE, action.text]
    if action.action == ActionKind.DELEGATE:
        parts += [DELEGATION, action.delegated_question or ""]
    return " ".join(filter(None, parts))
