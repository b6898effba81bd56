"""Who may use the server: holders of its key or of a token or, without a key, programs on this machine."""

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
from chimein.server import tokens
from chimein.server.limits import MAX_BODY_BYTES
from chimein.server.paths import ROOMS, is_within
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
        if self._access.key and (objection := _identify(self._access.key, scope, headers)):
            return objection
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


def _identify(key: str, scope: Scope, headers: Headers) -> HTTPException | None:
    """Let in the key, or a token on its own room's paths. What a token may do there is up to `Caller`."""
    offered = _offered_secrets(scope, headers)
    if any(hmac.compare_digest(secret, key.encode()) for secret in offered):
        return None
    try:
        guest = tokens.read(offered[0], key) if offered else None
    except HTTPException as expired:
        return expired
    if guest is None:
        return HTTPException(
            401, "Send the server's key, or a token, in the header Authorization: Bearer KEY."
        )
    if scope["path"] != ROOMS and not is_within(scope["path"], guest.room):
        return HTTPException(403, f"This token is only for the room {guest.room!r}.")
    scope[tokens.SCOPE_KEY] = guest
    return None


def _offered_secrets(scope: Scope, headers: Headers) -> list[bytes]:
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return [secret.encode("latin-1").strip()]
    offered = []
    for subprotocol in scope.get("subprotocols", ()):
        if subprotocol.startswith(KEY_SUBPROTOCOL):
            with suppress(ValueError):
                offered.append(bytes.fromhex(subprotocol.removeprefix(KEY_SUBPROTOCOL)))
    return offered
