"""A Telegram bot's connection."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

import aiogram
import anyio
from aiogram import exceptions
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import GetFile, GetMe, SendChatAction, SendMessage, TelegramMethod
from aiogram.types import LinkPreviewOptions, Message, MessageEntity
from pydantic import ValidationError

from chimein.connectors.attachments import download
from chimein.connectors.delivery import SECONDS_TO_CLOSE, Pace, TryAgainError, deliver, keep_showing, persist
from chimein.connectors.network import Channel, ConnectorError, Edited, Hear
from chimein.connectors.recent import Recent
from chimein.connectors.telegram.speech import MessageReader, chat_messages
from chimein.connectors.urls import checked_api_url
from chimein.errors import InputError
from chimein.log import log

TELEGRAM_API = "https://api.telegram.org"
SECONDS_TO_POLL = 30  # aiogram gives a request 60.
SECONDS_OF_TYPING = 4.0  # Telegram shows the sign for five.
# Telegram allows 20 messages a minute in a group, one a second in a private chat, and 30 a second in all.
SECONDS_IN_GROUP, SECONDS_IN_PRIVATE, SECONDS_IN_ALL = 3.5, 1.0, 0.04
BURST_MESSAGES = 3


_TOKEN = re.compile(r"[0-9]+:[\w-]+", re.ASCII)
_ROOM = re.compile(r"telegram:(-?[0-9]{1,19})(/[0-9]{1,19})?")
_REFUSALS = {
    exceptions.TelegramUnauthorizedError: "Telegram refused the bot's token.",
    exceptions.TelegramConflictError: "Another program is reading this bot's messages, or it has a webhook.",
}


class _GetUpdates(TelegramMethod[list[dict[str, Any]]]):
    """aiogram's own parses all the updates at once, so one that it cannot read would block the rest."""

    __returning__ = list[dict[str, Any]]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int = SECONDS_TO_POLL
    allowed_updates: list[str] = ["message", "edited_message"]  # noqa: RUF012


class Telegram:
    """A bot account. `chats` are the ids of the only groups and people it talks to. By default, anyone.

    An address is a chat's id, or `CHAT/TOPIC` for a topic.
    """

    def __init__(
        self, token: str, *, chats: Collection[int] = (), private: bool = True, api_url: str | None = None
    ) -> None:
        if not _TOKEN.fullmatch(token):
            raise InputError("Telegram: a bot's token is a number, a colon and a key, as BotFather gives it.")
        if isinstance(chats, int) or not all(isinstance(chat, int) for chat in chats):
            raise InputError(f"Telegram: give a list of chats' numbers, not {chats!r:.60}.")
        api = TelegramAPIServer.from_base(checked_api_url(api_url or TELEGRAM_API))
        self._bot = aiogram.Bot(token, AiohttpSession(api=api))
        self._chats = frozenset(chats)
        self._private = private
        self._ignored = Recent[bool]()
        self._ready = anyio.Event()
        self._group_pace = Pace(SECONDS_IN_GROUP, BURST_MESSAGES)
        self._private_pace = Pace(SECONDS_IN_PRIVATE, BURST_MESSAGES)
        self._overall_pace = Pace(SECONDS_IN_ALL, BURST_MESSAGES)

    async def listen(self, hear: Hear) -> None:
        try:
            await self._log_in()
            offset = None  # Asking from an offset tells Telegram that all before it have arrived.
            while True:
                for update in await persist("telegram", partial(self._call, _GetUpdates(offset=offset))):
                    offset = update["update_id"] + 1
                    self._read(update, hear)
        finally:
            with anyio.move_on_after(SECONDS_TO_CLOSE, shield=True):
                await self._bot.session.close()

    async def send(self, address: str, text: str) -> None:
        chat, topic = _place(address)
        for words, entities in chat_messages(text):
            await (self._private_pace if chat > 0 else self._group_pace).wait(str(chat))
            await self._overall_pace.wait()
            await deliver("telegram", address, partial(self._post, chat, topic, words, entities))

    async def show_typing(self, address: str, message: str) -> None:
        chat, topic = _place(address)
        action = SendChatAction(chat_id=chat, message_thread_id=topic, action="typing")
        await keep_showing(partial(self._call, action), SECONDS_OF_TYPING)

    def has_room(self, room: str) -> bool:
        found = _ROOM.fullmatch(room)
        return found is not None and self._sits_in(int(found[1]))

    async def find_channel(self, room: str) -> Channel:
        await self._ready.wait()
        return self._reader.channel(room.removeprefix("telegram:"))

    async def _log_in(self) -> None:
        me = await self._call(GetMe())
        self._reader = MessageReader(me, self._fetch)
        self._ready.set()
        log.info("telegram_connected", user=me.username)
        if not me.can_read_all_group_messages:
            log.warning("telegram_privacy_mode", fix="turn it off in BotFather, or groups will go unheard")
        if not self._chats:
            log.warning("telegram_open_to_anyone", fix="list the chats that it may talk in")

    def _read(self, update: dict[str, Any], hear: Hear) -> None:
        try:
            message = Message.model_validate(update.get("message") or update.get("edited_message"))
        except ValidationError:
            log.warning("message_dropped", reason="aiogram could not read it")
            return
        if self._sits_in(chat := message.chat.id):
            incoming = self._reader.read(message)
            hear(incoming if "message" in update else Edited(incoming))
        elif str(chat) not in self._ignored:  # Telegram's apps do not show a chat's id, so the log does.
            self._ignored[str(chat)] = True
            log.warning("telegram_chat_ignored", chat=chat)

    def _sits_in(self, chat: int) -> bool:
        return (self._private or chat < 0) and (not self._chats or chat in self._chats)

    async def _post(self, chat: int, topic: int | None, text: str, entities: list[MessageEntity]) -> None:
        # For a preview, Telegram would fetch any address that the model had been talked into writing.
        no_preview = LinkPreviewOptions(is_disabled=True)
        await self._call(
            SendMessage(
                chat_id=chat,
                message_thread_id=topic,
                text=text,
                entities=entities,
                link_preview_options=no_preview,
            )
        )

    async def _fetch(self, file_id: str) -> bytes:
        file = await self._call(GetFile(file_id=file_id))
        return await download(self._bot.session.api.file_url(self._bot.token, file.file_path or ""))

    async def _call[T](self, method: TelegramMethod[T]) -> T:
        """An error of the connection has the address in its text, and so the token. It is not passed on."""
        try:
            return await self._bot(method)
        except exceptions.TelegramRetryAfter as error:
            raise TryAgainError("Telegram asked the bot to slow down.", error.retry_after) from None
        except exceptions.TelegramMigrateToChat as error:
            return await self._call(method.model_copy(update={"chat_id": error.migrate_to_chat_id}))
        except (
            exceptions.TelegramNetworkError,
            exceptions.TelegramServerError,
            exceptions.ClientDecodeError,
        ) as error:
            raise TryAgainError(f"Telegram could not be reached ({type(error).__name__}).") from None
        except exceptions.TelegramAPIError as error:
            raise ConnectorError(_REFUSALS.get(type(error), f"Telegram answered: {error.message}")) from None


def _place(address: str) -> tuple[int, int | None]:
    chat, _, topic = address.partition("/")
    return int(chat), int(topic) if topic else None
