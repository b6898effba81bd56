"""Who we are on an IRC server, and who is in our channels. No I/O happens here."""

import string
import time

from irctokens.line import Line

from chimein.connectors.irc.history import History

_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_RFC1459 = _ASCII | str.maketrans("[]\\^", "{}|~")
_RANKS = "~&@%+!"

WELCOME, SUPPORTED, NAMES = "001", "005", "353"


class Roster:
    def __init__(self) -> None:
        self.nick = ""
        self.supported: dict[str, str] = {}
        self.members: dict[str, set[str]] = {}
        """The nicks in each channel that we are in. Both are folded."""
        self.kicked_from: set[str] = set()
        self.history = History(time.time())

    def fold(self, name: str) -> str:
        """One spelling for all the names that the server takes to be the same."""
        mapping = self.supported.get("CASEMAPPING", "rfc1459")
        if "rfc1459" in mapping:
            return name.translate(_RFC1459)
        return name.translate(_ASCII) if mapping == "ascii" else name.casefold()

    def is_us(self, nick: str) -> bool:
        return self.fold(nick) == self.fold(self.nick)

    def members_of(self, channel: str) -> set[str]:
        return self.members.get(self.fold(channel), set())

    def update(self, line: Line) -> None:
        source = line.hostmask.nickname if line.source else ""
        match line.command, line.params:
            case command, [nick, *_] if command == WELCOME:
                self.nick = nick
                self.history.note_welcome(line)
            case "BATCH", _:
                self.history.note_batch(line)
            case command, [_, *tokens, _] if command == SUPPORTED:
                self.supported.update(token.partition("=")[::2] for token in tokens)
            case command, [*_, channel, names] if command == NAMES:
                self.members_of(channel).update(self.fold(name.lstrip(_RANKS)) for name in names.split())
            case "JOIN", [channel, *_]:
                if self.is_us(source):
                    self.members[self.fold(channel)] = set()
                    self.history.note_join(line, self.fold(channel))
                self.members_of(channel).add(self.fold(source))
            case "PART", [channel, *_]:
                self._leave(channel, source)
            case "KICK", [channel, nick, *_]:
                self._leave(channel, nick)
            case "QUIT", _:
                for members in self.members.values():
                    members.discard(self.fold(source))
            case "NICK", [nick]:
                self._rename(source, nick)

    def _leave(self, channel: str, nick: str) -> None:
        self.members_of(channel).discard(self.fold(nick))
        if self.is_us(nick):
            self.members.pop(self.fold(channel), None)
            self.kicked_from.add(self.fold(channel))

    def _rename(self, old: str, new: str) -> None:
        if self.is_us(old):
            self.nick = new
        for members in self.members.values():
            if self.fold(old) in members:
                members.remove(self.fold(old))
                members.add(self.fold(new))
