"""Delegates whose answers are written in the file."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import Self

import anyio
from pydantic import model_validator

from chimein.config.section import Seconds, Section, problem
from chimein.errors import DeclinedError, DelegateError

ENDINGS = ("answer", "fails", "declines", "crashes")


class CannedAnswer(Section):
    """How one job ends."""

    short_form = "answer"

    answer: str = ""
    fails: str | None = None
    """A failure that people may be told of."""
    declines: str | None = None
    """Why the question does not suit. The agent then answers for itself."""
    crashes: str | None = None
    """The text of an unexpected exception."""
    takes: Seconds = 0.0

    @model_validator(mode="after")
    def _ends_once(self) -> Self:
        if len(given := self.given(*ENDINGS)) > 1:
            raise problem(f"give only one of {' and '.join(given)}.")
        return self

    async def give(self, question: str) -> str:
        """The ending, without the wait."""
        if self.fails is not None:
            raise DelegateError(self.fails)
        if self.declines is not None:
            raise DeclinedError(self.declines)
        if self.crashes is not None:
            raise RuntimeError(self.crashes)
        return self.answer


class Canned:
    """Gives prepared answers in order, and then repeats the last."""

    def __init__(self, answers: Sequence[CannedAnswer]) -> None:
        self.answers = chain(answers, repeat(answers[-1]))

    async def __call__(self, question: str) -> str:
        canned = next(self.answers)
        await anyio.sleep(canned.takes)
        return await canned.give(question)
