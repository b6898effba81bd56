"""A turn in progress, and the rules for what people may hear of it so far."""

import re
from dataclasses import dataclass, field

from chimein.actions import DELEGATION_SPELLINGS, Action
from chimein.agents.figures import figures
from chimein.core.commands import Route, Think
from chimein.core.events import Result
from chimein.core.seat import Batch, Seat
from chimein.parsers import ActionParser


@dataclass(slots=True)
class Draft:
    """Never stored: after a crash, the turn is taken again."""

    seat: Seat
    batch: Batch
    work: Think | Route
    restarts: int = 0
    skipped_lines: int = 0
    """How many of the oldest lines were left out to make the prompt fit."""
    insisted: bool = False
    p_model: float | None = None
    parser: ActionParser = field(default_factory=ActionParser)
    reasoned: bool = False
    written: str = ""
    """The model's output so far, markers and all."""
    streamed: str = ""
    held: str = ""
    action: Action | None = None

    @property
    def result(self) -> Result | None:
        fact = self.batch.lead.fact
        return fact if isinstance(fact, Result) else None

    @property
    def must_answer(self) -> bool:
        return self.batch.lead.verdict is True

    @property
    def delegating(self) -> bool:
        """Whether the note is over, and the model has gone on to the question."""
        return any(marker in self.written for marker in DELEGATION_SPELLINGS)

    def feed(self, content: str) -> str:
        """Take model output, and return the speech to stream now. Speech cannot be taken back, so it is
        held while it may yet prove to be a repeat, or to garble a result."""
        self.written += content
        self.held += self.parser.feed(content)
        if not self.streamed and (self._figures_matter() or self._may_be_an_echo()):
            return ""
        speech, self.held = self.held, ""
        self.streamed += speech
        return speech

    def is_repeat(self, text: str) -> bool:
        return not self.streamed and not self.batch.lead.wants_answer and text in self.seat.replies

    def tells_result(self, text: str) -> bool:
        """Whether `text` is more than the question again, with the result's figure and no made-up one."""
        if not self.result or not self._figures_matter():
            return bool(self.streamed) or text.casefold() not in self._question_echoes()
        said = figures(text)
        answers = figures(re.split("[=≈]", self.result.text)[-1]) or figures(self.result.text)
        answers = answers - figures(self.result.question) or answers
        # The question is the model's own, so after a failure it vouches for nothing.
        known = figures(f"{self.result.text} {self.result.question * self.result.ok} {self.result.asker}")
        return said <= known and bool(said & answers or not self.result.ok)

    def _figures_matter(self) -> bool:
        """A failure counts too, since a small model may cover it with a figure of its own."""
        result = self.result
        return (
            result is not None
            and result.outcome != "declined"
            and (not result.ok or bool(figures(result.text)))
        )

    def _may_be_an_echo(self) -> bool:
        if not self.batch.lead.wants_answer:
            return any(old.startswith(self.held) for old in self.seat.replies)
        return any(echo.startswith(self.held.casefold()) for echo in self._question_echoes())

    def _question_echoes(self) -> tuple[str, ...]:
        """What a small model may say in place of a result."""
        if (result := self.result) is None or not result.ok:
            return ()
        return result.question.casefold(), f"{result.asker}, {result.question}".casefold()
