"""One connection to an IRC server, from logging in until it drops."""

import math
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream
from irctokens.line import Line, build, tokenise

from chimein.connectors.delivery import Pace
from chimein.connectors.irc.login import Login
from chimein.connectors.irc.roster import Roster
from chimein.connectors.irc.settings import IrcSettings
from chimein.connectors.network import ConnectorError
from chimein.connectors.recent import Recent
from chimein.log import log

ANSWER_SECONDS = 60.0
UPKEEP_SECONDS = 60.0
BURST_LINES = 4
SECONDS_A_NICK_IS_TRUSTED = 60.0
MAX_RECEIVED_BYTES = 16384  # Tags may take 8191 bytes of a line.

USERHOST = "302"
END_OF_GREETING = ("376", "422")
# No such nick or channel, cannot send, too many channels, full, invite only, banned, bad key, needs account.
REFUSALS = ("401", "403", "404", "405", "471", "473", "474", "475", "477")
BROKEN = (
    OSError,
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    anyio.EndOfStream,
    anyio.IncompleteRead,
    anyio.DelimiterNotFound,
)


class Connection:
    def __init__(self, stream: ByteStream, settings: IrcSettings) -> None:
        self.roster = Roster()
        self._stream = stream
        self._reader = BufferedByteReceiveStream(stream)
        self._settings = settings
        self._writing = anyio.Lock()
        self._pace = Pace(settings.line_interval, BURST_LINES)  # Servers drop a client that sends too fast.
        self._spoke_at = Recent[float]()  # By the folded nick!user@host of each person who wrote to us.
        self._holders = Recent[str]()  # By folded nick, the user@host that the server last gave for it.
        self._pongs: dict[str, anyio.Event] = {}
        self._dropped = False

    async def log_in(self) -> None:
        login = Login(self._settings)
        with anyio.fail_after(ANSWER_SECONDS):
            await self._write(*login.start())
            while (line := await self._receive()).command not in END_OF_GREETING:
                await self._write(*login.answer(line))
        if mode := self.roster.supported.get("BOT"):
            await self._write(build("MODE", [self.roster.nick, f"+{mode}"]))

    async def serve(self, on_line: Callable[[Line], None], on_ready: Callable[[], None]) -> None:
        """Runs until the connection fails. `on_ready` is called once the channels have been joined."""
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_up, on_ready)
                while True:
                    on_line(await self._receive())
        finally:
            self._dropped = True
            for pong in self._pongs.values():
                pong.set()

    async def say(self, target: str, text: str) -> bool:
        """Whether the server is known to have taken the line."""
        try:
            await self._pace.wait()
            return await self._confirmed(build("PRIVMSG", [target, text]))
        except BROKEN:
            return False

    async def has_changed_hands(self, person: str) -> bool:
        """Whether the nick in a nick!user@host is now someone else's, as it may be when a reminder is due."""
        nick, _, user_and_host = (person := self.roster.fold(person)).partition("!")
        if anyio.current_time() - self._spoke_at.get(person, -math.inf) < SECONDS_A_NICK_IS_TRUSTED:
            return False
        self._holders.pop(nick, None)
        await self._pace.wait()
        if not await self._confirmed(build("USERHOST", [nick])):
            raise anyio.BrokenResourceError
        return self._holders.get(nick, user_and_host) != user_and_host

    async def _keep_up(self, on_ready: Callable[[], None]) -> None:
        """Ask for whatever we lack. The round trip also exposes a connection that died without a sound."""
        while True:
            for line in self._wants():
                await self._pace.wait()
                await self._write(line)
            with anyio.fail_after(ANSWER_SECONDS):
                await self._confirmed()
            on_ready()
            await anyio.sleep(UPKEEP_SECONDS)

    def _wants(self) -> list[Line]:
        settings, roster = self._settings, self.roster
        lines = [] if roster.is_us(settings.nick) else [build("NICK", [settings.nick])]
        for channel in settings.channels:
            if roster.fold(channel) not in roster.members.keys() | roster.kicked_from:
                key = settings.keys.get(channel)
                lines.append(build("JOIN", [channel, key] if key else [channel]))
        return lines

    async def _confirmed(self, *lines: Line) -> bool:
        """A write succeeds even on a dead socket. Servers work in order, so a PONG is the receipt."""
        if self._dropped:
            return False
        pong = self._pongs[token := uuid4().hex] = anyio.Event()
        try:
            await self._write(*lines, build("PING", [token]))
            await pong.wait()
            return token not in self._pongs
        finally:
            self._pongs.pop(token, None)

    async def _write(self, *lines: Line) -> None:
        if lines:
            async with self._writing:
                await self._stream.send("".join(f"{line.format()}\r\n" for line in lines).encode())

    async def _receive(self) -> Line:
        line = await self._next_line()
        self.roster.update(line)
        match line.command, line.params:
            case "PING", params:
                with suppress(*BROKEN):  # Lines that have arrived are still to be read.
                    await self._write(build("PONG", params))
            case "PONG", [*_, token] if token in self._pongs:
                self._pongs.pop(token).set()
            case "PRIVMSG", [target, _] if line.source and self.roster.is_us(target):
                if not self.roster.history.is_replayed(line, target):
                    self._spoke_at[self.roster.fold(line.source)] = anyio.current_time()
            case command, [_, answer] if command == USERHOST:  # As in "nick*=+user@host".
                nick, _, holder = self.roster.fold(answer.strip()).partition("=")
                self._holders[nick.rstrip("*")] = holder[1:]
            case "ERROR", [*_, reason]:
                raise ConnectorError(f"the server closed the connection ({reason})")
            case "KICK", [channel, nick, *_] if self.roster.is_us(nick):
                log.warning("irc_kicked", channel=channel)
            case command, [_, target, *_, reason] if command in REFUSALS:
                log.warning("irc_refused", target=target, reason=reason)
        return line

    async def _next_line(self) -> Line:
        while True:
            raw = await self._reader.receive_until(b"\n", MAX_RECEIVED_BYTES)
            with suppress(ValueError, IndexError):  # irctokens raises these for a blank or malformed line.
                return tokenise(raw.rstrip(b"\r"))
