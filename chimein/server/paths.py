"""Names and ids in a path, where they are percent-encoded."""

from functools import partial
from typing import Annotated
from urllib.parse import unquote

from fastapi import Query
from pydantic import AfterValidator
from starlette.types import ASGIApp, Receive, Scope, Send

from chimein.agents.agent import check_name

ROOMS = "/v1/rooms"


def route_undecoded(app: ASGIApp) -> ASGIApp:
    """Middleware. A decoded path could not tell a slash in a room's name from one between its parts."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if raw := scope.get("raw_path"):
            scope["path"] = raw.decode("latin-1")
        await app(scope, receive, send)

    return route


def is_within(path: str, room: str) -> bool:
    """Whether a path is a room's own, or under it."""
    encoded = path.removeprefix(f"{ROOMS}/").partition("/")[0]
    return path.startswith(f"{ROOMS}/") and unquote(encoded, errors="surrogateescape") == room


def _decode(what: str, encoded: str) -> str:
    check_name(what, name := unquote(encoded, errors="surrogateescape"))
    return name


RoomName = Annotated[str, AfterValidator(partial(_decode, "A room's name"))]
Id = Annotated[str, AfterValidator(partial(_decode, "An id"))]
Cursor = Annotated[int, Query(ge=0, lt=2**62, description="The `seq` of the last event that you have.")]
WantsHtml = Annotated[bool, Query(description="Add `html` to what agents say, rendered from its Markdown.")]
