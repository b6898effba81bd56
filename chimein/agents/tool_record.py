"""What a job with tools has done so far. As JSON, it is the plan that waits for approval."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from pydantic import TypeAdapter

from chimein.errors import DelegateError


@dataclass(slots=True)
class Result:
    ok: bool
    text: str
    """What people may be told."""
    media: list[str] = field(default_factory=list)
    detail: str = ""
    """More about a failure, for the model alone."""


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: dict[str, Any]
    """As the model wrote them."""
    shown: dict[str, Any] | None = None
    """The validated arguments, if the call needs approval."""
    acts: bool = False
    """Whether a tool with side effects was run for it."""
    final: bool = False
    """Whether it must never be run again: it has used its approval, or its outcome is unknown."""
    result: Result | None = None

    @property
    def ok(self) -> bool:
        return self.result is not None and self.result.ok

    def is_same(self, other: Call) -> bool:
        """Compared as JSON, since Python takes 1 and True for equal."""
        return self.name == other.name and bool(self._spellings() & other._spellings())

    def _spellings(self) -> set[str]:
        return {json.dumps(each, sort_keys=True) for each in (self.arguments, self.shown) if each is not None}


@dataclass(slots=True)
class Record:
    messages: list[dict[str, Any]] = field(default_factory=list)
    """What has been said since the question."""
    writes: int = 0
    """How many times the model has written."""
    steps: list[list[Call]] = field(default_factory=list)
    """The calls of each step that made some. In a plan, the last step's are still to be run."""

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step]

    def as_plan(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_plan(cls, plan: str) -> Self:
        try:
            record = TypeAdapter(cls).validate_python(json.loads(plan))
        except ValueError:
            record = cls()
        if not record.steps:
            raise DelegateError("The approved plan cannot be read, so it was not run. Ask again.")
        return record
