"""Any OpenAI-compatible chat server."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from chimein import parsers
from chimein.engines import chat_scores
from chimein.engines.any_family import AnyFamily
from chimein.engines.base import Emit, Engine, Request
from chimein.engines.chat_reply import ChatReply
from chimein.engines.chat_request import IMAGES, TOOLS, chat_body, is_about_one_image, refused_by
from chimein.engines.complaints import Complaint
from chimein.engines.http import Server
from chimein.errors import ContextOverflowError, EngineError, EngineUnavailableError
from chimein.log import log
from chimein.prompts.template import Thinking


class ChatEngine(Engine):
    """Works at message level, so it can neither score the markers nor force one.

    `fields` are added to every request. What the server refuses is left out, and once that has worked it
    stays out. `refused` has what is known to be so from the start.
    With `lists_logprobs`, words can be scored.
    """

    def __init__(
        self,
        server: Server,
        name: str,
        *,
        context: int = 8192,
        format: str | None = None,
        fields: dict[str, Any] | None = None,
        refused: Iterable[str] = (),
        lists_logprobs: bool = False,
    ) -> None:
        self.name = name
        self.context = context
        self._server = server
        self._family = AnyFamily(format)
        self._family_in_prompt = AnyFamily(None) if format else self._family
        self._fields = {"model": name, **(fields or {})}
        self._refused = set(refused)
        self._lists_logprobs = lists_logprobs
        self._sees_images = False
        self._opens_reasoning: dict[Thinking, bool] = {}
        """For each setting that has been tried, whether the server's template opens a reasoning block."""

    async def generate(self, request: Request, emit: Emit) -> bool:
        refused, passing = set(self._refused), set[str]()
        with final_once_heard(emit) as emit:
            while True:
                body = chat_body(request, self._fields, refused)
                try:
                    return await self._stream(request, body, emit, refused, passing)
                except EngineError as error:
                    complaint = error.__cause__
                    if isinstance(error, ContextOverflowError) or not isinstance(complaint, Complaint):
                        raise
                    if request.tools and complaint.labels.get("code") == "tool_use_failed":  # From Groq.
                        emit(parsers.CallFailed(0, None, "the server could not read it"))
                        return True
                    if complaint.after_output or not (more := refused_by(complaint, body) - refused):
                        raise
                    refused |= more
                    if IMAGES in more and (self._sees_images or is_about_one_image(complaint)):
                        passing.add(IMAGES)

    async def score(self, request: Request, choices: Sequence[str]) -> list[float] | None:
        if not (self._lists_logprobs and chat_scores.can_tell_apart(choices)) or request.start:
            return None
        body = chat_body(request, self._fields, self._refused | {"stream"}) | chat_scores.FIELDS
        read = partial(chat_scores.read_scores, choices)
        return await self._server.post("chat/completions", body, read, partial(self.count, request))

    async def check(self) -> None:
        await self._server.models()

    async def aclose(self) -> None:
        await self._server.aclose()

    async def _stream(
        self, request: Request, body: dict[str, Any], emit: Emit, refused: set[str], passing: set[str]
    ) -> bool:
        # Nobody hears a tool loop until it ends, so it can always be held.
        hold = bool(request.tools) or self._opens_reasoning.get(request.thinking, True)
        family = self._family_in_prompt if request.tools and TOOLS in refused else self._family
        reply = ChatReply(request, family, emit, hold=hold)
        shows_images = IMAGES not in refused and request.has_images

        def take(choice: Any) -> bool:
            # Noted now, since a turn that ends in silence cancels the rest of its reply.
            self._sees_images |= shows_images
            if learned := refused - passing - self._refused:
                self._refused |= learned
                log.warning("server_refuses", host=self._server.host, left_out=sorted(learned))
            return reply.take(choice)

        try:
            reason = await self._server.stream("chat/completions", body, take, partial(self.count, request))
            return reply.finish(reason != "length")
        finally:
            if reply.began_in_reasoning:
                self._opens_reasoning[request.thinking] = True
            elif reply.began_in_reasoning is False and not request.tools:
                self._opens_reasoning.setdefault(request.thinking, False)


@contextmanager
def final_once_heard(emit: Emit, forced: str = "") -> Iterator[Emit]:
    """An outage is no reason to ask again once part of the answer is out, since that would be repeated."""
    heard = -len(forced)

    def pass_on(event: parsers.Event) -> None:
        nonlocal heard
        if isinstance(event, parsers.Content):
            heard += len(event.text.strip())
        emit(event)

    try:
        yield pass_on
    except EngineUnavailableError as error:
        if heard > 0:
            raise EngineError(str(error)) from error
        raise
