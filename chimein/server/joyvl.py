"""JoyVL's HTTP interface, which is OpenAI's chat call with a session. A session is the room of its name."""

import json
import time
from itertools import groupby, takewhile
from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, model_validator
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from chimein.actions import RESPONSE, to_token_form
from chimein.core.events import Delegation, Result
from chimein.runtime.messages import MAX_FRAMES, new_message
from chimein.server.limits import MAX_TEXT_CHARACTERS
from chimein.server.lobby import Lobby
from chimein.server.refusals import EXPECTED, Refusal, explain
from chimein.server.session import PERSONAS, Reply, Session

MAX_MESSAGES = 1000


class ImageUrl(BaseModel):
    url: str = Field(description="A base64 data URI. The server fetches nothing.")


class Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: ImageUrl | None = None


class ChatMessage(BaseModel):
    role: str
    name: str | None = None
    content: list[Part] | str | None = None

    @model_validator(mode="after")
    def _as_parts(self) -> Self:
        if isinstance(self.content, str):
            self.content = [Part(type="text", text=self.content)]
        return self


class InSession(BaseModel):
    """The headers `x-streaming-session` and `x-session-id` go ahead of these fields."""

    session_id: str | None = None
    user: str | None = None

    def room(self, request: Request) -> str:
        named = request.headers.get("x-streaming-session") or request.headers.get("x-session-id")
        return named or self.session_id or self.user or "default"


class Persona(InSession):
    persona: str = "default"


class Chat(InSession):
    """Other fields, such as `model` and `temperature`, are ignored."""

    messages: Annotated[list[ChatMessage], Field(max_length=MAX_MESSAGES)]
    stream: bool | None = False


def routes(lobby: Lobby) -> APIRouter:
    router = APIRouter(tags=["JoyVL"])

    @router.post("/v1/chat/completions")
    async def chat(request: Request, body: Chat) -> Response:
        """Store what is new, and reply with the action in its token form."""
        room = body.room(request)
        return _Completion(lobby, room, _lines(room, body.messages), stream=bool(body.stream))

    @router.post("/reset")
    @router.post("/v1/streaming/reset")
    async def reset(request: Request, body: InSession | None = None) -> dict[str, str]:
        """Delete the session's room, even in the middle of a turn."""
        await lobby.erase((body or InSession()).room(request), scrub=False)
        return {"status": "reset"}

    @router.post("/v1/streaming/persona")
    async def persona(request: Request, body: Persona | None = None) -> dict[str, str]:
        """Choose `default`, `silent` (never delegates) or `talkative`."""
        if (body := body or Persona()).persona not in PERSONAS:
            return {"status": "unknown_persona"}
        await lobby.set_persona(body.room(request), body.persona)
        return {"status": "ok"}

    @router.get("/v1/models")
    async def models() -> dict[str, Any]:
        card = {"id": lobby.runtime.engine.name, "object": "model", "created": 0, "owned_by": "chimein"}
        return {"object": "list", "data": [card]}

    return router


Line = tuple[str, str, list[str]]
"""A speaker, their text and their frames."""


def _lines(room: str, messages: list[ChatMessage]) -> list[Line]:
    """What is new: the users' messages after the assistant's last. All are checked before any is stored."""
    new = list(takewhile(lambda message: message.role != "assistant", reversed(messages)))[::-1]
    lines = []
    for speaker, run in groupby((each for each in new if each.role == "user"), lambda m: m.name or "user"):
        parts = [part for each in run if isinstance(each.content, list) for part in each.content]
        text = "\n".join(filter(None, [(part.text or "").strip() for part in parts]))
        frames = [part.image_url.url for part in parts if part.image_url]
        if len(text) > MAX_TEXT_CHARACTERS or len(frames) > MAX_FRAMES:
            raise HTTPException(
                413, f"A message holds up to {MAX_TEXT_CHARACTERS:,} characters and {MAX_FRAMES} frames."
            )
        if text or frames:
            new_message(room, speaker, text, frames=frames)
            lines.append((speaker, text, frames))
    if not lines:
        raise HTTPException(400, "The request needs a user message with text or an image_url frame.")
    return lines


class _Completion(Response):
    """Takes the turn as it is sent. Headers wait for the first word, so earlier errors get a true status."""

    def __init__(self, lobby: Lobby, room: str, lines: list[Line], *, stream: bool) -> None:
        super().__init__()
        self._lobby = lobby
        self._room = room
        self._lines = lines
        self._stream = stream
        self._head = {
            "id": f"intchat-{uuid4().hex}",
            "created": int(time.time()),
            "model": lobby.runtime.engine.name,
        }
        self._sent = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        try:
            reply, interaction = await self._take_turn()
        except EXPECTED as error:
            if not self._sent:
                raise
            await self._send_event(Refusal(error=explain(error)).model_dump_json(), last=True)
            return
        content, finish = to_token_form(reply.action), "length" if reply.cut else "stop"
        if self._stream:
            await self._send_content(content)
            await self._send_chunk({}, finish, interaction=interaction)
            await self._send_event("[DONE]", last=True)
        else:
            choice = {"index": 0, "message": {"role": "assistant", "content": content}}
            body = {"object": "chat.completion", "choices": [choice | {"finish_reason": finish}]}
            whole = JSONResponse({**self._head, **body, "usage": None, "interaction": interaction})
            await whole(scope, receive, send)

    async def _take_turn(self) -> tuple[Reply, dict[str, Any]]:
        began = time.perf_counter()
        async with self._lobby.visit(self._room, as_session=True) as visited:
            session = visited.session
            assert session is not None
            await session.catch_up(visited.room)
            async with session.turn_to_ask(any(session.is_question(*line) for line in self._lines)) as asking:
                for speaker, text, frames in self._lines:
                    try:
                        events = await self._lobby.say(visited, **session.prepare(speaker, text, frames))
                    except EXPECTED:
                        session.frame_count -= len(frames)  # The client may send them again.
                        raise
                reply = await session.reply(
                    events.cursor + 1, asking, self._send_speech if self._stream else None
                )
        return reply, _interaction(reply, session, time.perf_counter() - began)

    async def _send_speech(self, speech: str) -> None:
        await self._send_content(f"{RESPONSE} {speech}")

    async def _send_content(self, content: str) -> None:
        """Send whatever of `content` the client has not had."""
        if not self._sent:
            headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        if piece := content[len(self._sent) :]:
            await self._send_chunk({"content": piece} | ({} if self._sent else {"role": "assistant"}))
            self._sent = content

    async def _send_chunk(self, delta: dict[str, str], finish: str | None = None, **extras: object) -> None:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = {**self._head, "object": "chat.completion.chunk", "choices": choices, **extras}
        await self._send_event(json.dumps(chunk))

    async def _send_event(self, data: str, *, last: bool = False) -> None:
        body = f"data: {data}\n\n".encode()
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})


def _interaction(reply: Reply, session: Session, seconds: float) -> dict[str, Any]:
    notes = session.summary.memory if session.summary else ()
    return {
        "action": reply.action.action.value,
        "spoke": reply.action.spoke,
        "text": reply.action.text,
        "delegated_question": reply.action.delegated_question,
        "delegation": reply.job and _delegation(reply.job),
        "chunk_index": session.summary_count + 1,
        "frame_index": session.frame_count,
        "inference_skipped": not reply.used_model,
        "latency_ms": round(seconds * 1000, 1),
        "memory": {"long_term_memory": "\n\n".join(notes), "mid_term_summaries": []},
    }


def _delegation(job: Delegation | Result) -> dict[str, Any]:
    news: dict[str, Any] = {"task_id": job.job, "question": job.question}
    if isinstance(job, Delegation):
        return news | {"status": "submitted"}
    if not job.ok:
        return news | {"status": "error"}
    return news | {"status": "ready", "digest": job.text} | ({"media": job.media} if job.media else {})
