"""IRC's chat lines, to and from a room's messages. No I/O happens here."""

import re
from collections.abc import Iterator
from hashlib import sha256
from uuid import uuid4

from irctokens.line import Line

from chimein.connectors.irc.history import sent_at
from chimein.connectors.irc.roster import Roster
from chimein.connectors.irc.settings import IrcSettings
from chimein.connectors.network import Bot, Channel, Incoming
from chimein.connectors.recent import Recent
from chimein.connectors.text import INVISIBLE, plain_lines, plain_messages

MAX_LINE_BYTES = 512
MAX_SOURCE_BYTES = 112  # The server puts ":nick!user@host " before our line, and cuts what no longer fits.
MAX_SEPARATE_LINES = 4
MAX_HIGHLIGHTS = 3

# Colours, and the codes for italics and strikethrough, which Python would take for line breaks.
_STYLE = re.compile(r"\x03(\d\d?(,\d\d?)?)?|\x04([0-9A-Fa-f]{6}(,[0-9A-Fa-f]{6})?)?|[\x1d\x1e]")
_ACTION = re.compile(r"\x01ACTION (.*?)\x01?")
_ADDRESS = re.compile(r"@?([^\s:,]+)[:,]")
# Clients find a nick either whole or as a word between brackets and the like.
_NAMES = (re.compile(r"[\w\[\]\\`^{|}-]+"), re.compile(r"\w+"))


class LineReader:
    def __init__(self, settings: IrcSettings) -> None:
        self._settings = settings
        self._authors = Recent[str | Bot]()

    def read(self, line: Line, roster: Roster) -> Incoming | None:
        """The message in a line, if it has one for us. By IRC's rules, a NOTICE is never answered."""
        if line.command != "PRIVMSG" or not line.source or len(line.params) != 2:
            return None
        nick, tags = line.hostmask.nickname, line.tags or {}
        if id := tags.get("msgid"):
            self._authors[id] = _who(nick, roster)
        channel, text = self._channel(line, roster), _words(line.params[1])
        if channel is None or roster.is_us(nick):
            return None
        listed = roster.fold(nick) in map(roster.fold, self._settings.bots)
        return Incoming(
            channel,
            id=id or _made_up_id(line),
            speaker=nick,
            text=text,
            bot=listed or "bot" in tags or "draft/bot" in tags,
            reply_to=self._authors.get(tags.get("+reply") or tags.get("+draft/reply", "")),
            mentions=_addressee(text, channel.address, roster),
            user=f"irc:{roster.fold(tags['account'])}" if tags.get("account") else None,
            context=roster.history.is_replayed(line, channel.address),
        )

    def _channel(self, line: Line, roster: Roster) -> Channel | None:
        target, prefix = roster.fold(line.params[0]), self._settings.room_prefix
        if target in roster.members:
            return Channel(prefix + target, target, roster.nick)
        if roster.is_us(target) and self._settings.private:
            # With the user and host in its name, whoever takes the nick next does not inherit the room.
            person = str(line.hostmask)
            return Channel(prefix + roster.fold(person), person, roster.nick, private=True)
        return None


def chat_lines(text: str, target: str, roster: Roster) -> Iterator[str]:
    """Untrusted text as the bodies of PRIVMSG lines."""
    lines = [line for line in plain_lines(text) if line.strip()]
    if len(lines) > MAX_SEPARATE_LINES:  # A long list would flood the channel for a minute.
        lines = [" ".join(line.strip() for line in lines)]
    space = MAX_LINE_BYTES - MAX_SOURCE_BYTES - len(f"PRIVMSG {target} :\r\n".encode())
    for line in _without_mass_highlight("\n".join(lines), target, roster).split("\n"):
        yield from plain_messages(line, space)


def _without_mass_highlight(text: str, target: str, roster: Roster) -> str:
    members, called = roster.members_of(target), set[str]()

    def muffle(found: re.Match[str]) -> str:
        nick = roster.fold(found[0])
        if nick in members and len(called) < MAX_HIGHLIGHTS:
            called.add(nick)
        return found[0] if nick not in members or nick in called else INVISIBLE.join(found[0])

    for name in _NAMES:
        text = name.sub(muffle, text)
    return text


def _made_up_id(line: Line) -> str:
    """With the server's time in it, a line gets the same id when it is replayed, and is stored once."""
    if time := sent_at(line):
        second = int(time)  # InspIRCd's replays leave out the milliseconds.
        return sha256(repr((second, line.hostmask.nickname, line.params[1])).encode()).hexdigest()[:32]
    return uuid4().hex


def _words(text: str) -> str:
    if action := _ACTION.fullmatch(text):
        text = f"*{action[1]}*"
    return "" if text.startswith("\x01") else " ".join(plain_lines(_STYLE.sub("", text)))


def _addressee(text: str, channel: str, roster: Roster) -> tuple[str | Bot, ...]:
    found = _ADDRESS.match(text)
    if found and (roster.is_us(found[1]) or roster.fold(found[1]) in roster.members_of(channel)):
        return (_who(found[1], roster),)
    return ()


def _who(nick: str, roster: Roster) -> str | Bot:
    return Bot.ITSELF if roster.is_us(nick) else nick
