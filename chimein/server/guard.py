"""Who may use the server: holders of its key or, without one, programs on this machine."""

import hmac
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from chimein.errors import InputError
from chimein.server.limits import MAX_BODY_BYTES
from chimein.server.refusals import refuse

# A browser cannot put a header on a WebSocket, and a key in the URL would reach logs.
KEY_SUBPROTOCOL = "key."

_PUBLIC_PATHS = ("/", "/health", "/docs", "/openapi.json")
_PUBLIC_FOLDERS = ("/page/", "/docs/")


@dataclass(frozen=True, slots=True)
class Access:
    key: str | None = field(default=None, repr=False)
    origins: Sequence[str] = ()
    """Other sites whose pages may use the server."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "origins", [_as_browsers_send(origin) for origin in self.origins])


def _as_browsers_send(origin: str) -> str:
    """In lower case and Punycode, and without a default port."""
    with suppress(ValueError):
        if (url := URL(origin)).scheme in ("http", "https") and url.path_qs == "/" and "*" not in origin:
            return str(url.origin())
    raise InputError(f"An origin looks like https://example.com:8443, not {origin!r}.")


class Guard:
    """Middleware that refuses a request from its headers, before any of its body is read."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (objection := self._objection(scope, Headers(scope=scope))):
            await refuse(objection)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _objection(self, scope: Scope, headers: Headers) -> HTTPException | None:
        # A foreign site can point its own name at this machine, and so become the same origin.
        if not self._access.key and not is_loopback(_hostname(headers.get("host", ""))):
            return HTTPException(403, "Without CHIMEIN_API_KEY, the Host must be localhost or its address.")
        if scope["path"] in _PUBLIC_PATHS or scope["path"].startswith(_PUBLIC_FOLDERS):
            return None
        if self._is_foreign(headers):
            return HTTPException(403, "Other sites cannot use this server, unless --allow-origin names them.")
        if self._access.key and not _has_key(self._access.key, scope, headers):
            return HTTPException(401, "Send the server's key in the header Authorization: Bearer KEY.")
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > MAX_BODY_BYTES:
            return HTTPException(413, f"A request's body holds up to {MAX_BODY_BYTES:,} bytes.")
        return None

    def _is_foreign(self, headers: Headers) -> bool:
        if (origin := headers.get("origin")) is None:  # Images and scripts are fetched without one.
            return headers.get("sec-fetch-site") in ("cross-site", "same-site")
        own = origin.partition("://")[2].lower() == headers.get("host", "?").lower()
        return not own and origin not in self._access.origins


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _hostname(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _has_key(key: str, scope: Scope, headers: Headers) -> bool:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return hmac.compare_digest(token.encode("latin-1").strip(), key.encode())
    wanted = f"{KEY_SUBPROTOCOL}{key.encode().hex()}".encode()
    return any(hmac.compare_digest(offer.encode(), wanted) for offer in scope.get("subprotocols", ()))
