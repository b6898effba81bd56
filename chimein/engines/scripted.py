"""An engine that plays prepared outputs, for testing a bot without a model."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import anyio

from chimein import parsers
from chimein.engines.base import Emit, Engine, Priority, Request
from chimein.errors import EngineError


@dataclass(frozen=True, slots=True)
class Output:
    """One raw model output, and how it arrives."""

    text: str = ""
    takes: float = 0.0
    """Seconds, spread evenly over the chunks."""
    chunk: int | None = None
    """Characters in each chunk. By default the text arrives whole."""
    cut: bool = False
    """Whether it ends as if the token limit was reached."""
    fails: str | None = None
    """An error to end with, after the text."""

    def chunks(self) -> Iterator[tuple[float, str]]:
        """Each piece of the text, with the wait before it."""
        size = self.chunk or len(self.text) or 1
        starts = range(0, len(self.text) or 1, size)
        return ((self.takes / len(starts), self.text[start : start + size]) for start in starts)


class ScriptedEngine(Engine):
    """Answers each request with the next output, which goes through the real parsers.

    `requests` records what was asked, and `unused` holds what was not played. Running out of outputs is an
    `EngineError`. Background summaries use none, so a long scripted room simply forgets its oldest lines.
    """

    name = "scripted"
    scripted = True

    def __init__(
        self, outputs: Iterable[str | Output], *, format: str = "hermes", thinking: bool = False
    ) -> None:
        self.unused = deque(Output(output) if isinstance(output, str) else output for output in outputs)
        self.requests: list[Request] = []
        self._format = format
        self._thinking = thinking

    async def generate(self, request: Request, emit: Emit) -> bool:
        if request.priority is Priority.BACKGROUND:
            return True  # No summary.
        self.requests.append(request)
        if not self.unused:
            raise EngineError(f"The script has no output left for request {len(self.requests)}.")
        output = self.unused.popleft()
        parser = parsers.create(self._format, thinking=self._thinking, tools=list(request.tools))
        for wait, text in output.chunks():
            if wait:
                await anyio.sleep(wait)
            for event in parser.feed(text):
                emit(event)
        if output.fails is not None:
            raise EngineError(output.fails)
        for event in parser.finish():
            emit(event)
        return not output.cut
