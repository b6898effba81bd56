"""An IRC network: one connection after another."""

import re
import ssl
from collections import deque
from contextlib import suppress

import anyio
from anyio.abc import ByteStream
from irctokens.line import Line

from chimein.connectors.irc.connection import ANSWER_SECONDS, BROKEN, Connection
from chimein.connectors.irc.roster import Roster
from chimein.connectors.irc.settings import IrcSettings
from chimein.connectors.irc.speech import LineReader, chat_lines
from chimein.connectors.network import LONGEST_PAUSE, Channel, ConnectorError, Hear, pauses
from chimein.errors import InputError, first_cause
from chimein.log import log

_PERSON = re.compile(r"[^\x00-\x20#&+!:,$@][^\x00-\x20!,]*![^\x00-\x20]+")


class Irc:
    """A failure before the first login is raised, since a setting is likely wrong. Later ones are retried."""

    def __init__(self, settings: IrcSettings) -> None:
        self._settings = settings
        self._tls = _tls_context(settings)
        self._listener = LineReader(settings)
        self._has_logged_in = False
        self._ready: Connection | None = None
        self._became_ready = anyio.Event()

    async def listen(self, hear: Hear) -> None:
        waits = pauses()
        while True:
            began = anyio.current_time()
            try:
                await self._serve(hear)
            except* (ConnectorError, *BROKEN) as group:
                reason = _explain(first_cause(group))
            if not self._has_logged_in:
                host, port = self._settings.address
                raise ConnectorError(f"Could not connect to {host}, port {port}: {reason}.")
            if anyio.current_time() - began > LONGEST_PAUSE:  # A server that drops us at once gets no rush.
                waits = pauses()
            log.warning("irc_disconnected", reason=reason, retry_in=(pause := next(waits)))
            await anyio.sleep(pause)

    async def send(self, address: str, text: str) -> None:
        """An address is a channel, a nick, or a person's nick!user@host."""
        is_person = bool(_PERSON.fullmatch(address))
        target = address.partition("!")[0] if is_person else address
        connection = await self._connection()
        lines = deque(chat_lines(text, target, connection.roster))
        while lines:
            with suppress(*BROKEN):
                if is_person and await connection.has_changed_hands(address):
                    log.warning("irc_refused_reply", reason="the nick is someone else's now")
                    return
                while lines and await connection.say(target, lines[0]):
                    lines.popleft()
            if lines:
                connection = await self._connection(after=connection)

    def has_room(self, room: str) -> bool:
        settings, fold = self._settings, Roster().fold
        place = room.removeprefix(settings.room_prefix)
        if _PERSON.fullmatch(place):
            return place != room and settings.private
        return place != room and fold(place) in map(fold, settings.channels)

    async def find_channel(self, room: str) -> Channel:
        place, roster = room.removeprefix(self._settings.room_prefix), (await self._connection()).roster
        return Channel(room, place, roster.nick, private=bool(_PERSON.fullmatch(place)))

    async def _connection(self, after: Connection | None = None) -> Connection:
        while self._ready is None or self._ready is after:
            await self._became_ready.wait()
        return self._ready

    async def _serve(self, hear: Hear) -> None:
        def on_line(line: Line) -> None:
            if incoming := self._listener.read(line, connection.roster):
                hear(incoming)

        def on_ready() -> None:
            self._ready = connection
            self._became_ready.set()
            self._became_ready = anyio.Event()

        async with await self._dial() as stream:
            connection = Connection(stream, self._settings)
            await connection.log_in()
            self._has_logged_in = True
            log.info("irc_connected", host=self._settings.host, nick=connection.roster.nick)
            try:
                await connection.serve(on_line, on_ready)
            finally:
                self._ready = None

    async def _dial(self) -> ByteStream:
        with anyio.fail_after(ANSWER_SECONDS):
            if self._tls is None:
                return await anyio.connect_tcp(*self._settings.address)
            # IRC servers hang up without TLS's closing handshake. Only whole lines are read, so that is safe.
            return await anyio.connect_tcp(
                *self._settings.address, ssl_context=self._tls, tls_standard_compatible=False
            )


def _tls_context(settings: IrcSettings) -> ssl.SSLContext | None:
    try:
        return ssl.create_default_context(cafile=settings.ca_file) if settings.tls else None
    except OSError as error:
        raise InputError(f"Could not read certificates from {settings.ca_file}: {error.strerror}") from None


def _explain(error: BaseException) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message})"
        case ssl.SSLError():
            return f"TLS failed, so this may be a plain-text port ({error.reason})"
        case TimeoutError():
            return "the server did not answer"
        case OSError() if error.__cause__:
            return _explain(first_cause(error.__cause__))
        case ConnectionRefusedError():
            return "nothing is listening there"
        case OSError() | ConnectorError():
            return str(error)
    return "the connection was closed"
