"""Conversations as `eval` and `fit` take them, whatever file they came from."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, field_validator

_LATEST_SECONDS = 1e11  # The year 5138, or 1973 in milliseconds.


class Utterance(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    speaker: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    text: str
    at: float | None = None
    label: Literal["speak", "silent"] | None = None
    kind: str | None = None
    reply_to: str | None = None
    mentions: tuple[str, ...] = ()

    @field_validator("label", "kind", mode="before")
    @classmethod
    def _ignore_case(cls, value: object) -> object:
        return (value.strip().lower() or None) if isinstance(value, str) else value

    @field_validator("at")
    @classmethod
    def _is_not_milliseconds(cls, at: float | None) -> float | None:
        if at is not None and at > _LATEST_SECONDS:
            raise ValueError("this looks like milliseconds, so divide by 1,000")
        return at


@dataclass(frozen=True, slots=True)
class Conversation:
    id: str
    agent: str
    messages: list[Utterance]

    def is_own(self, message: Utterance) -> bool:
        return message.speaker.casefold() == self.agent.casefold()

    @property
    def agent_speaks(self) -> bool:
        return any(map(self.is_own, self.messages))


@dataclass(frozen=True, slots=True)
class Transcript:
    conversations: list[Conversation]
    labels_inferred: bool
    """Whether, for want of labels, `speak` only means that the agent spoke next."""
