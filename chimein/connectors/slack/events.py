"""Slack's events, as changes to rooms."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from chimein.connectors.network import Bot, Channel, ConnectorError, Deleted, Edited, Hear, Incoming
from chimein.connectors.recent import Recent
from chimein.connectors.slack.api import Api
from chimein.connectors.slack.speech import mentioned_users, plain_text
from chimein.log import log

MAX_NAMES_IN_A_MESSAGE = 20
REMEMBERED_NAMES = 10_000

Json = dict[str, Any]

# The other subtypes are Slack's own reports, such as that someone has joined.
_SPEECH = (None, "bot_message", "file_share", "me_message", "thread_broadcast")


class EventReader:
    """A thread is a room of its own, unless it hangs from one of the bot's messages.

    Such a thread stays in the channel's room, which knows what the bot said, why, and what awaits approval.
    """

    def __init__(self, api: Api, sits_in: Callable[[str], bool]) -> None:
        self._api = api
        self._sits_in = sits_in
        self._our_user = self._our_bot = self._alias = ""
        self._names = Recent[str](REMEMBERED_NAMES)
        self._first_replies = Recent[str]()

    async def learn_who_we_are(self) -> None:
        try:
            account = await self._api.call(self._api.web.auth_test)
        except ConnectorError as error:
            raise ConnectorError(f"Could not log in with the bot token: {error}.") from None
        self._our_user, self._our_bot = account["user_id"], account["bot_id"]
        try:
            self._alias = await self._look_up(self._our_user)
        except ConnectorError as error:
            raise ConnectorError(f"Reading names needs the scope users:read, and {error}.") from None

    def channel(self, address: str) -> Channel:
        return Channel(f"slack:{address}", address, self._alias, private=address.startswith("D"))

    async def read(self, event: Json, hear: Hear) -> None:
        match event:
            case {"type": "user_change", "user": {"id": id} as user}:
                self._names[id] = _name_of(user)
                if id == self._our_user:
                    self._alias = self._names[id]
            case {"type": "message", "channel": channel} if self._sits_in(channel):
                await self._read_message(event, channel, hear)

    async def _read_message(self, event: Json, channel: str, hear: Hear) -> None:
        match event:
            # A deleted message that has replies is not reported as deleted: it turns into a tombstone.
            case {"subtype": "message_deleted", "deleted_ts": id} | {
                "subtype": "message_changed",
                "message": {"subtype": "tombstone", "ts": id},
            }:
                thread = event.get("previous_message", {}).get("thread_ts", id)
                for address in (channel, f"{channel}/{thread}"):
                    hear(Deleted(self.channel(address), id))
            case {"subtype": "message_changed", "message": message}:
                if self._is_speech(message):
                    hear(Edited(edited := await self._incoming(message, channel)))
                    if message.get("thread_ts") == edited.id:
                        own_thread = self.channel(f"{channel}/{edited.id}")
                        hear(Edited(replace(edited, channel=own_thread, context=True)))
            case message if self._is_speech(message):
                hear(await self._incoming(message, channel))

    def _is_speech(self, message: Json) -> bool:
        is_ours = message.get("user") == self._our_user or message.get("bot_id") == self._our_bot
        return not is_ours and message.get("subtype") in _SPEECH

    async def _incoming(self, message: Json, channel: str) -> Incoming:
        user, bot, id = message.get("user"), message.get("bot_id"), message["ts"]
        # Alerts from other apps often have no text but that of their cards.
        cards = (card.get("fallback") or card.get("text", "") for card in message.get("attachments", ()))
        text = message.get("text") or "\n".join(cards)
        names = {each: await self._name(each) for each in mentioned_users(text)[:MAX_NAMES_IN_A_MESSAGE]}
        app_name = message.get("username") or message.get("bot_profile", {}).get("name")
        incoming = Incoming(
            self.channel(channel),
            id,
            speaker=await self._name(user) if user else app_name or "bot",
            text=plain_text(text, names),
            bot=bool(bot) or user == "USLACKBOT",
            mentions=tuple(Bot.ITSELF if each == self._our_user else name for each, name in names.items()),
            user=f"slack:{user or bot}",
            attachments=tuple(map(self._api.attachment, message.get("files", ()))),
        )
        thread = message.get("thread_ts") or id
        return incoming if thread == id else self._in_thread(incoming, message, channel, thread)

    def _in_thread(self, reply: Incoming, message: Json, channel: str, thread: str) -> Incoming:
        address = f"{channel}/{thread}"
        if (message.get("parent_user_id") or message.get("root", {}).get("user")) != self._our_user:
            opener = partial(self._opener, channel, thread)
            return replace(reply, channel=self.channel(address), fetch_opener=opener)
        # The first reply is to the bot. Later ones may as well be to each other.
        first = self._first_replies[address] = self._first_replies.get(address, reply.id)
        return replace(reply, thread=address, reply_to=Bot.ITSELF if first == reply.id else None)

    async def _opener(self, channel: str, thread: str) -> Incoming | None:
        with suppress(ConnectorError):
            found = await self._api.call(
                self._api.web.conversations_replies, channel=channel, ts=thread, limit=1
            )
            for message in filter(self._is_speech, found["messages"][:1]):
                return await self._incoming(message, channel)
        return None

    async def _name(self, user: str) -> str:
        if user == self._our_user:
            return self._alias
        if user not in self._names:
            try:
                self._names[user] = await self._look_up(user)
            except ConnectorError as error:  # Waiting for it would hold up every channel.
                log.warning("slack_name_unknown", reason=str(error))
        return self._names.get(user, user)

    async def _look_up(self, user: str) -> str:
        return _name_of((await self._api.call(self._api.web.users_info, user=user))["user"])


def _name_of(user: Json) -> str:
    profile = user.get("profile", {})
    return str(profile.get("display_name") or profile.get("real_name") or user.get("name") or user["id"])
