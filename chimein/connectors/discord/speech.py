"""Discord's messages, to and from a room's. No I/O happens here."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import discord

from chimein.connectors.attachments import download
from chimein.connectors.markdown import Span, fenced
from chimein.connectors.network import Attachment, Bot, Channel, Incoming
from chimein.connectors.splitting import styled_messages
from chimein.connectors.text import INVISIBLE

ROOM = re.compile(r"discord:[0-9]{1,20}")
MAX_CHARACTERS = 2000

_MARKS = {"strike": "~~", "bold": "**", "italic": "*"}
# What Discord would take for formatting: marks, hidden text, named links, long quotes and small print.
_ACCIDENTAL_MARK = re.compile(
    r"[*`\\]|(?<![^\W_])_|_(?![^\W_])|~(?=~)|\|(?=\|)|(?<=\])\(|^>(?=>> )|^-(?=# )", re.M
)
# Channels, commands, emoji and times are written in angle brackets.
_TAG = re.compile(r"<(?=[#/:][^<>\n]*\d>|[at]:)")


def channel_for(id: int, guild: discord.Guild | None, client: discord.Client) -> Channel:
    me = (guild and guild.me) or client.user
    assert me is not None
    return Channel(f"discord:{id}", str(id), me.display_name, private=guild is None)


def read(message: discord.Message, client: discord.Client) -> Incoming:
    def who(user: discord.User | discord.Member) -> str | Bot:
        return Bot.ITSELF if user == client.user else user.display_name

    guild, mentions = message.guild, [who(user) for user in message.mentions]
    if guild and guild.self_role in message.role_mentions:  # It has the bot's name, so people pick it.
        mentions.append(Bot.ITSELF)
    earlier = message.reference and message.reference.resolved
    return Incoming(
        channel_for(message.channel.id, guild, client),
        id=str(message.id),
        speaker=who(message.author),
        text=message.clean_content or _embedded_text(message),
        bot=message.author.bot,
        reply_to=who(earlier.author) if isinstance(earlier, discord.Message) else None,
        mentions=tuple(mentions),
        user=f"discord:{message.author.id}",
        attachments=tuple(map(_attachment, message.attachments)),
    )


def chat_messages(text: str) -> Iterator[str]:
    """Untrusted Markdown as Discord's own."""
    return map(_written, styled_messages(text, MAX_CHARACTERS, _written))


def _embedded_text(message: discord.Message) -> str:
    """Alerts from other bots often have no text but this."""
    return "\n".join(text for embed in message.embeds for text in (embed.title, embed.description) if text)


def _attachment(file: discord.Attachment) -> Attachment:
    is_image = (file.content_type or "").startswith("image/")
    return Attachment(file.filename, partial(download, file.url) if is_image else None)


def _written(spans: Sequence[Span]) -> str:
    # `allowed_mentions` stops our own pings. Escaping stops those of a bot that repeats our words.
    return discord.utils.escape_mentions(_marked(spans, list(_MARKS)))


def _marked(spans: Sequence[Span], styles: Sequence[str]) -> str:
    """One pair of marks goes round each whole run of a style, since Discord misreads pairs that touch."""
    if not styles:
        return "".join(map(_escaped, spans))
    style, *inner = styles
    parts = []
    for has_style, run in groupby(spans, lambda span: style in span.styles):
        text = _marked(list(run), inner)
        if has_style and (words := text.strip()):
            text = text.replace(words, f"{_MARKS[style]}{words}{_MARKS[style]}", 1)
        parts.append(text)
    return "".join(parts)


def _escaped(span: Span) -> str:
    if span.is_block or "code" in span.styles:
        code = re.sub("`(?=`)", f"`{INVISIBLE}", span.text)  # A run of them would end the code early.
        if span.is_block:
            return fenced(Span(code, language=span.language))
        return f"`` {code} ``" if "`" in code else f"`{code}`"
    if "link" in span.styles:
        return span.text
    return _TAG.sub(f"<{INVISIBLE}", _ACCIDENTAL_MARK.sub(r"\\\g<0>", span.text))
