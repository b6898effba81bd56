"""Telegram's messages, to and from a room's. No I/O happens here."""

import re
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial

from aiogram.types import BotFullInfo, Message, MessageEntity, User

from chimein.connectors.markdown import Span
from chimein.connectors.network import Attachment, Bot, Channel, Incoming
from chimein.connectors.splitting import styled_messages
from chimein.connectors.text import INVISIBLE, utf16_length

MAX_CHARACTERS = 4096
MAX_PHOTO_PIXELS = 1280
STALE_SECONDS = 600.0  # Telegram keeps messages for a day while a bot is away.

_ENTITIES = {"bold": "bold", "italic": "italic", "strike": "strikethrough"}
# Telegram finds these by itself: @name pings someone, and a tap on /command sends it.
_LIVE_WORD = re.compile(r"(?<!\w)@(?=\w)|(?<![\w/<])/(?=\w+(?![\w/]))")


class MessageReader:
    def __init__(self, me: BotFullInfo, fetch: Callable[[str], Awaitable[bytes]]) -> None:
        self._me = me
        self._fetch = fetch
        self._our_handle = re.compile(rf"@{me.username}\b", re.IGNORECASE)

    def channel(self, address: str) -> Channel:
        return Channel(f"telegram:{address}", address, self._me.first_name, private=address[0] != "-")

    def read(self, message: Message) -> Incoming:
        # Outside a forum, a chain of replies has a thread id too, but cannot be posted to.
        topic = f"/{message.message_thread_id}" if message.is_topic_message else ""
        text, earlier = message.text or message.caption or "", message.reply_to_message
        entities = message.entities or message.caption_entities or ()
        sender = message.sender_chat or message.from_user or message.chat
        return Incoming(
            self.channel(f"{message.chat.id}{topic}"),
            id=str(message.message_id),
            speaker=self._author(message),
            text=self._our_handle.sub(lambda _: f"@{self._me.first_name}", text),
            bot=bool(message.from_user and message.from_user.is_bot),
            # In a topic, a message that replies to nobody is marked as a reply to the topic's creation.
            reply_to=self._author(earlier) if earlier and not earlier.forum_topic_created else None,
            mentions=tuple(who for entity in entities if (who := self._mentioned(entity, text))),
            user=f"telegram:{sender.id}",
            attachments=tuple(self._attachments(message)),
            context=time.time() - (message.edit_date or message.date.timestamp()) > STALE_SECONDS,
        )

    def _author(self, message: Message) -> str | Bot:
        if message.from_user and not message.sender_chat:
            return self._who(message.from_user)
        return (message.sender_chat or message.chat).full_name

    def _who(self, user: User) -> str | Bot:
        return Bot.ITSELF if user.id == self._me.id else user.first_name

    def _mentioned(self, entity: MessageEntity, text: str) -> str | Bot | None:
        if entity.user:
            return self._who(entity.user)
        words = entity.extract_from(text)
        if entity.type in ("mention", "bot_command") and self._our_handle.search(words):
            return Bot.ITSELF
        return words[1:] if entity.type == "mention" else None

    def _attachments(self, message: Message) -> Iterator[Attachment]:
        if sizes := message.photo:
            small = [size for size in sizes if max(size.width, size.height) <= MAX_PHOTO_PIXELS]
            best = max(small or sizes, key=lambda size: size.width)
            yield Attachment("a photo", partial(self._fetch, best.file_id))
        if file := message.document:
            is_image = (file.mime_type or "").startswith("image/")
            yield Attachment(
                file.file_name or "a file", partial(self._fetch, file.file_id) if is_image else None
            )
        if message.voice or message.audio or message.video or message.video_note:
            yield Attachment("a recording")


def chat_messages(text: str) -> Iterator[tuple[str, list[MessageEntity]]]:
    """Untrusted Markdown as text and entities. With no parse mode, Telegram finds no mark in the text."""
    for spans in styled_messages(text, MAX_CHARACTERS, _written):
        yield _written(spans), list(_entities(spans))


def _written(spans: Sequence[Span]) -> str:
    return "".join(map(_harmless, spans))


def _harmless(span: Span) -> str:
    if span.is_block or span.styles & {"code", "link"}:
        return span.text
    return _LIVE_WORD.sub(rf"\g<0>{INVISIBLE}", span.text)


def _entities(spans: Sequence[Span]) -> Iterator[MessageEntity]:
    offset = 0
    for span in spans:
        length = utf16_length(_harmless(span))
        if span.is_block:
            yield MessageEntity(type="pre", offset=offset, length=length, language=span.language or None)
        elif "code" in span.styles:  # Code can have no other style.
            yield MessageEntity(type="code", offset=offset, length=length)
        else:
            for style in sorted(span.styles & _ENTITIES.keys()):
                yield MessageEntity(type=_ENTITIES[style], offset=offset, length=length)
        offset += length
