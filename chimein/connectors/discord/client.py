"""A Discord bot's connection."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import aiohttp
import anyio
import discord

from chimein.connectors.delivery import SECONDS_TO_CLOSE, TryAgainError, deliver, keep_showing, persist
from chimein.connectors.discord.speech import ROOM, channel_for, chat_messages, read
from chimein.connectors.network import Channel, ConnectorError, Deleted, Edited, Hear, Incoming
from chimein.log import log

SECONDS_OF_TYPING = 5.0  # Discord shows the sign for ten, or until the bot posts.

_UNREACHABLE = (aiohttp.ClientError, OSError)


class Discord:
    """A bot account. `channels` are ids, and include their threads. By default it sits in all it sees."""

    def __init__(self, token: str, *, channels: Collection[int] = (), private: bool = True) -> None:
        self._token = token
        self._channels = frozenset(channels)
        self._private = private
        self._ready = anyio.Event()
        self._client = discord.Client(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
        )

    async def listen(self, hear: Hear) -> None:
        self._pass_on_changes(hear)

        @self._client.event
        async def on_ready() -> None:
            self._ready.set()
            log.info("discord_connected", user=str(self._client.user), servers=len(self._client.guilds))
            for channel in self._channels:
                if self._client.get_channel(channel) is None:
                    log.warning("discord_channel_not_found", channel=channel)

        try:
            await self._stay_connected()
        finally:
            with anyio.move_on_after(SECONDS_TO_CLOSE, shield=True):
                await self._client.close()

    async def send(self, address: str, text: str) -> None:
        for message in chat_messages(text):
            nonce = secrets.randbits(63)  # With it, Discord ignores a retry of a message that did arrive.
            await deliver("discord", address, partial(self._post, int(address), message, nonce))

    async def show_typing(self, address: str, message: str) -> None:
        async def show() -> None:
            with _failures():
                await self._client.get_partial_messageable(int(address)).typing()

        await keep_showing(show, SECONDS_OF_TYPING)

    def has_room(self, room: str) -> bool:
        return bool(ROOM.fullmatch(room))

    async def find_channel(self, room: str) -> Channel:
        id = int(room.partition(":")[2])

        async def fetch() -> object:
            with _failures():
                return self._client.get_channel(id) or await self._client.fetch_channel(id)

        await self._ready.wait()
        place = await persist("discord", fetch)
        guild = getattr(place, "guild", None)
        if not self._sits_in(id, getattr(place, "parent_id", None), private=guild is None):
            raise ConnectorError(f"The bot was not told to sit in {room}.")
        return channel_for(id, guild, self._client)

    def _pass_on_changes(self, hear: Hear) -> None:
        """No handler waits, so changes keep their order. A thread has the id of the message it began from."""
        client = self._client

        @client.event
        async def on_message(message: discord.Message) -> None:
            if self._is_wanted(message):
                hear(replace(read(message, client), fetch_opener=partial(self._opener, message)))

        @client.event
        async def on_raw_message_edit(event: discord.RawMessageUpdateEvent) -> None:
            if self._is_wanted(message := event.message):
                hear(Edited(edited := read(message, client)))
                if message.flags.has_thread:
                    thread = channel_for(message.id, message.guild, client)
                    hear(Edited(replace(edited, channel=thread, context=True)))

        @client.event
        async def on_raw_message_delete(event: discord.RawMessageDeleteEvent) -> None:
            delete(event.message_id, event.channel_id, event.guild_id)

        @client.event
        async def on_raw_bulk_message_delete(event: discord.RawBulkMessageDeleteEvent) -> None:
            for id in sorted(event.message_ids):
                delete(id, event.channel_id, event.guild_id)

        def delete(id: int, channel: int, guild: int | None) -> None:
            for place in (channel, id) if guild else (channel,):
                hear(Deleted(channel_for(place, client.get_guild(guild or 0), client), str(id)))

    async def _opener(self, reply: discord.Message) -> Incoming | None:
        thread = reply.channel
        if isinstance(thread, discord.Thread) and thread.id != reply.id:
            with suppress(ConnectorError), _failures():  # A thread need not have begun from a message.
                opener = await self._client.get_partial_messageable(
                    thread.parent_id, guild_id=thread.guild.id
                ).fetch_message(thread.id)
                return None if opener.is_system() else read(opener, self._client)
        return None

    async def _stay_connected(self) -> None:
        try:
            await self._client.start(self._token)
        except discord.LoginFailure:
            raise ConnectorError("Discord refused the bot's token.") from None
        except discord.PrivilegedIntentsRequired:
            raise ConnectorError(
                "Discord will not let the bot read messages. "
                "Turn on Message Content Intent on the Bot page of the developer portal."
            ) from None
        except (discord.DiscordException, *_UNREACHABLE) as error:
            raise ConnectorError(f"Could not stay connected to Discord: {error}") from error
        except AttributeError as error:
            if self._client.ws is not None:
                raise
            # When its first connection fails, discord.py tries to resume a session that it never had.
            raise ConnectorError("Could not reach Discord's gateway.") from error

    async def _post(self, channel: int, text: str, nonce: int) -> None:
        with _failures():
            # For a preview, Discord would fetch any address that the model had been talked into writing.
            await self._client.get_partial_messageable(channel).send(text, nonce=nonce, suppress_embeds=True)

    def _is_wanted(self, message: discord.Message) -> bool:
        if message.author == self._client.user or message.is_system():
            return False
        parent = getattr(message.channel, "parent_id", None)
        return self._sits_in(message.channel.id, parent, private=message.guild is None)

    def _sits_in(self, channel: int, parent: int | None, *, private: bool) -> bool:
        if private:
            return self._private
        return not self._channels or not self._channels.isdisjoint((channel, parent))


@contextmanager
def _failures() -> Iterator[None]:
    """Sorts the library's errors into those worth another try and the rest."""
    try:
        yield
    except discord.HTTPException as error:
        kind = TryAgainError if error.status == 429 or error.status >= 500 else ConnectorError
        raise kind(f"Discord answered {error.status}, with code {error.code}.") from None
    except _UNREACHABLE as error:
        raise TryAgainError(type(error).__name__) from None
