"""The ASGI application."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.types import Scope

from chimein.server import joyvl, paths, rooms, sockets, talk
from chimein.server.guard import Access, Guard
from chimein.server.health import diagnose
from chimein.server.limits import MAX_BODY_BYTES
from chimein.server.lobby import Lobby
from chimein.server.refusals import EXPECTED, Refusal, refuse

PAGE_FOLDER = Path(__file__).parent / "page"

_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-cache",
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": "Refused. The message says why."} for status in ("4XX", "5XX")
}


class _PageFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        """Browsers must check each file, or after an upgrade they would mix old scripts with new ones."""
        response = await super().get_response(path, scope)
        response.headers.update(_PAGE_HEADERS)
        return response


def create_app(lobby: Lobby, access: Access | None = None) -> FastAPI:
    """Serve it on the event loop that opened `lobby`."""
    access = access or Access()
    app = FastAPIOffline(
        title="chimein",
        summary="Rooms with an AI participant that knows when to speak.",
        version=version("chimein"),
        redoc_url=None,
        strict_content_type=False,  # JoyVL's clients may send none, and the guard stops foreign pages.
        static_url="/docs/static",
        exception_handlers=dict.fromkeys(EXPECTED, _refuse),
    )
    # The guard checks the key. This only tells the OpenAPI document about it.
    bearer = [Depends(HTTPBearer(auto_error=False))] if access.key else []
    for router in (
        joyvl.routes(lobby),
        talk.message_routes(lobby),
        rooms.routes(lobby, access.key),
        talk.schedule_routes(lobby),
        talk.job_routes(lobby),
    ):
        app.include_router(router, responses=_REFUSALS, dependencies=bearer)
    app.include_router(sockets.routes(lobby))
    app.mount("/page", _PageFiles(directory=PAGE_FOLDER))
    lobby.extend(app)
    # For bodies of no stated length. Outside the guard, it would replace the guard's clearer refusal.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY_BYTES)
    app.add_middleware(Guard, access=access)
    app.add_middleware(paths.route_undecoded)
    if access.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=access.origins, allow_methods=["*"], allow_headers=["*"]
        )

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE_FOLDER / "index.html", headers=_PAGE_HEADERS)

    @app.get("/health", tags=["Operations"], responses={503: {"description": "The status says why."}})
    async def health() -> Response:
        """Whether turns can be taken. This call needs no key, so a server with one gives no detail."""
        status, detail = await diagnose(lobby)
        body = {"status": status} | ({"detail": detail} if detail and not access.key else {})
        return JSONResponse(body, 200 if status == "ok" else 503)

    @app.get("/metrics", tags=["Operations"], response_class=PlainTextResponse, dependencies=bearer)
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(generate_latest(lobby.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


async def _refuse(connection: HTTPConnection, error: Exception) -> Response:
    return refuse(error)
