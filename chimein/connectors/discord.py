"""Discord, through discord.py, which resumes sessions and keeps to the rate limits."""

import secrets
from collections.abc import Callable, Collection

import anyio

from chimein.connectors.network import Bot, Channel, ConnectorError, Incoming, pauses
from chimein.connectors.text import messages, plain_lines
from chimein.errors import MissingExtraError
from chimein.log import log

try:
    import aiohttp
    import discord
except ImportError as error:
    raise MissingExtraError("The Discord connector", "discord") from error

MAX_CHARACTERS = 2000
SECONDS_TO_CLOSE = 5.0

_UNREACHABLE = (aiohttp.ClientError, OSError)


class Discord:
    """A bot account. `channels` are ids, and include their threads. By default it sits in all it sees."""

    def __init__(self, token: str, *, channels: Collection[int] = (), private: bool = True) -> None:
        self._token = token
        self._channels = frozenset(channels)
        self._private = private
        self._client = discord.Client(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
        )

    async def listen(self, hear: Callable[[Incoming], None]) -> None:
        @self._client.event
        async def on_message(message: discord.Message) -> None:
            if self._is_wanted(message):
                hear(self._read(message))

        @self._client.event
        async def on_ready() -> None:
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
        # `allowed_mentions` stops our own pings. Escaping stops those of a bot that repeats our words.
        text = discord.utils.escape_mentions("\n".join(plain_lines(text)))
        # Counting UTF-16 units is safe whether Discord takes an emoji for one character or two.
        for piece in messages(text, 2 * MAX_CHARACTERS, "utf-16-le"):
            await self._post(int(address), piece)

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

    async def _post(self, channel: int, text: str) -> None:
        nonce = secrets.randbits(63)  # With it, Discord ignores a retry of a message that did arrive.
        for pause in pauses():
            try:
                # For a preview, Discord would fetch any address that the model had been talked into writing.
                await self._client.get_partial_messageable(channel).send(
                    text, nonce=nonce, suppress_embeds=True
                )
                return
            except discord.HTTPException as error:
                if error.status != 429 and error.status < 500:
                    log.warning(
                        "discord_refused_reply", channel=channel, status=error.status, code=error.code
                    )
                    return
            except _UNREACHABLE:
                pass
            log.warning("discord_unreachable", retry_in=pause)
            await anyio.sleep(pause)

    def _is_wanted(self, message: discord.Message) -> bool:
        if message.author == self._client.user or message.is_system():
            return False
        if message.guild is None:
            return self._private
        places = (message.channel.id, getattr(message.channel, "parent_id", None))
        return not self._channels or not self._channels.isdisjoint(places)

    def _read(self, message: discord.Message) -> Incoming:
        guild, address = message.guild, str(message.channel.id)
        me = (guild and guild.me) or self._client.user
        assert me is not None
        mentions = [self._who(user) for user in message.mentions]
        if guild and guild.self_role in message.role_mentions:  # It has the bot's name, so people pick it.
            mentions.append(Bot.ITSELF)
        earlier = message.reference and message.reference.resolved
        return Incoming(
            Channel(f"discord:{address}", address, me.display_name, private=guild is None),
            id=str(message.id),
            speaker=message.author.display_name,
            text=message.clean_content,
            bot=message.author.bot,
            reply_to=self._who(earlier.author) if isinstance(earlier, discord.Message) else None,
            mentions=tuple(mentions),
        )

    def _who(self, user: discord.User | discord.Member) -> str | Bot:
        return Bot.ITSELF if user == self._client.user else user.display_name
