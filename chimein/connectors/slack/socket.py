"""Socket Mode: one connection after another."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import anyio
from slack_sdk.socket_mode.aiohttp import SocketModeClient

from chimein.connectors.delivery import SECONDS_TO_CLOSE, persist
from chimein.connectors.network import LONGEST_PAUSE, ConnectorError, pauses
from chimein.connectors.slack.api import SECONDS_TO_ANSWER, Api
from chimein.log import log

MAX_UNREAD_EVENTS = 1000

Json = dict[str, Any]

# The library's entries can hold the socket's address, which is a secret, and people's words.
_UNLOGGED = logging.Logger("slack_sdk.socket_mode", logging.CRITICAL + 1)


async def receive_events(api: Api, take: Callable[[Json], Awaitable[None]]) -> None:
    """Give each event to `take`, in order, until cancelled or until Slack refuses the app's token."""
    ask = partial(api.call, api.web.apps_connections_open, app_token=api.app_token)
    waits = pauses()
    while True:
        try:
            url = (await persist("slack", ask))["url"]
        except ConnectorError as error:
            raise ConnectorError(
                f"{error} to the app token. It needs the scope connections:write, with Socket Mode on."
            ) from None
        began = anyio.current_time()
        await _Connection(api, url).serve(take)
        if anyio.current_time() - began > LONGEST_PAUSE:  # Slack replaces a healthy one every few hours.
            waits = pauses()
        else:
            log.info("slack_disconnected", retry_in=(pause := next(waits)))
            await anyio.sleep(pause)


class _Connection(SocketModeClient):
    """One socket. Left to reconnect by itself, the library can try an address that has expired for ever."""

    def __init__(self, api: Api, url: str) -> None:
        super().__init__(api.app_token, _UNLOGGED, api.web)
        self.wss_uri = url
        self._arrivals, self._unread = anyio.create_memory_object_stream[Json](MAX_UNREAD_EVENTS)

    async def serve(self, take: Callable[[Json], Awaitable[None]]) -> None:
        try:
            with anyio.move_on_after(SECONDS_TO_ANSWER) as dialling:
                await self.connect()  # type: ignore[no-untyped-call]
            if dialling.cancelled_caught:
                log.warning("slack_unreachable", reason="its socket did not open")
                return
            log.info("slack_connected")
            async for envelope in self._unread:
                try:
                    if envelope["type"] == "events_api":
                        await take(envelope["payload"]["event"])
                except LookupError, TypeError, AttributeError:  # Slack's events have many shapes.
                    log.warning("message_dropped", reason="its event could not be read")
                # Slack sends again what is not acknowledged, and a room ignores what it already has.
                with suppress(aiohttp.ClientError, OSError):
                    await self.send_socket_mode_response({"envelope_id": envelope["envelope_id"]})
        finally:
            self._arrivals.close()
            self._unread.close()
            with anyio.move_on_after(SECONDS_TO_CLOSE, shield=True):
                await self.close()  # type: ignore[no-untyped-call]

    async def run_message_listeners(self, message: Json, raw_message: str) -> None:
        if message.get("type") == "disconnect":
            await self.connect_to_new_endpoint()
        elif "envelope_id" in message:
            with suppress(anyio.WouldBlock, anyio.ClosedResourceError):
                self._arrivals.send_nowait(message)

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        """The library calls this when the socket closes or stops answering pings."""
        self._arrivals.close()
