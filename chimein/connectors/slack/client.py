"""A Slack app: what it hears, and what it posts."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from functools import partial

import anyio

from chimein.connectors.delivery import SECONDS_TO_CLOSE, Pace, deliver, keep_showing
from chimein.connectors.network import Channel, ConnectorError, Hear
from chimein.connectors.slack.api import SLACK_API, Api
from chimein.connectors.slack.events import EventReader
from chimein.connectors.slack.socket import receive_events
from chimein.connectors.slack.speech import chat_messages
from chimein.connectors.urls import checked_api_url
from chimein.errors import InputError

SECONDS_BETWEEN_MESSAGES = 1.0
BURST_MESSAGES = 3
TYPING_REACTION = "eyes"

_CHANNEL = re.compile(r"[CDG][A-Z0-9]+")
_ROOM = re.compile(rf"slack:({_CHANNEL.pattern})(/[0-9]+\.[0-9]+)?")


class Slack:
    """An app's bot user. `channels` are ids, and include their threads. By default it sits where invited.

    An address is a channel's id, or `CHANNEL/TIMESTAMP` for a thread.
    """

    def __init__(
        self,
        bot_token: str,
        app_token: str,
        *,
        channels: Collection[str] = (),
        private: bool = True,
        api_url: str | None = None,
    ) -> None:
        if isinstance(channels, str) or not all(map(_CHANNEL.fullmatch, channels)):
            raise InputError(f"Slack: give a list of channel ids, such as C0123ABCD, not {channels!r:.60}.")
        self._api = Api(bot_token, app_token, checked_api_url(api_url or SLACK_API))
        self._channels = frozenset(channels)
        self._private = private
        self._reader = EventReader(self._api, self._sits_in)
        self._ready = anyio.Event()
        self._pace = Pace(SECONDS_BETWEEN_MESSAGES, BURST_MESSAGES)

    async def listen(self, hear: Hear) -> None:
        await self._reader.learn_who_we_are()
        self._ready.set()
        await receive_events(self._api, partial(self._reader.read, hear=hear))

    async def send(self, address: str, text: str) -> None:
        channel, _, thread = address.partition("/")
        # For a preview, Slack would fetch any address that the model had been talked into writing.
        post = partial(
            self._api.call,
            self._api.web.chat_postMessage,
            channel=channel,
            thread_ts=thread or None,
            unfurl_links=False,
            unfurl_media=False,
        )
        for message in chat_messages(text):
            await self._pace.wait(channel)
            await deliver("slack", address, partial(post, **message))

    async def show_typing(self, address: str, message: str) -> None:
        """Only apps that are declared as agents can show a status, so the question gets a reaction."""
        call, web = self._api.call, self._api.web
        reaction = {"channel": address.partition("/")[0], "timestamp": message, "name": TYPING_REACTION}
        try:
            await keep_showing(partial(call, web.reactions_add, **reaction), math.inf)
        finally:
            with anyio.move_on_after(SECONDS_TO_CLOSE, shield=True), suppress(ConnectorError):
                await call(web.reactions_remove, **reaction)

    def has_room(self, room: str) -> bool:
        found = _ROOM.fullmatch(room)
        return found is not None and self._sits_in(found[1])

    async def find_channel(self, room: str) -> Channel:
        await self._ready.wait()
        return self._reader.channel(room.removeprefix("slack:"))

    def _sits_in(self, channel: str) -> bool:
        if channel.startswith("D"):
            return self._private
        return not self._channels or channel in self._channels
