"""Registering with an IRC server: capabilities, passwords and a free nick. No I/O happens here."""

from base64 import b64encode

from irctokens.line import Line, build

from chimein.connectors.irc.settings import IrcSettings
from chimein.connectors.network import ConnectorError

# Tags carry ids, replies, accounts and the bot mark. The echo tells us the ids of our own lines.
# Times and batches mark the history that a server replays.
CAPABILITIES = ("message-tags", "echo-message", "account-tag", "server-time", "batch")
SASL_CHUNK = 400

WELCOME, BAD_NICK, BAD_PASSWORD, SASL_SUCCEEDED = "001", "432", "464", "903"
NICK_TAKEN = ("433", "436", "437")
SASL_FAILED = ("902", "904", "905", "906")


class Login:
    def __init__(self, settings: IrcSettings) -> None:
        self._settings = settings
        self._offered: set[str] = set()
        self._owes_sasl = bool(settings.sasl_password)
        # Some servers cut nicks at nine characters, which would undo a suffix.
        self._spare_nicks = [f"{settings.nick}_", *(f"{settings.nick[:8]}{digit}" for digit in range(2, 10))]
        self._nick = settings.nick

    def start(self) -> list[Line]:
        password = [build("PASS", [self._settings.password])] if self._settings.password else []
        user = build("USER", ["chimein", "0", "*", "chimein bot"])
        return [build("CAP", ["LS", "302"]), *password, build("NICK", [self._nick]), user]

    def answer(self, line: Line) -> list[Line]:
        """The lines to send back. Raises `ConnectorError` if the server will not have us."""
        command = line.command
        if command == "CAP":
            return self._negotiate(line)
        if command == "AUTHENTICATE" and self._owes_sasl:
            return self._credentials()
        if command == SASL_SUCCEEDED:
            self._owes_sasl = False
            return [build("CAP", ["END"])]
        if command in NICK_TAKEN or command == BAD_NICK:
            return self._next_nick(line)
        if command in SASL_FAILED:
            raise ConnectorError("the server refused the SASL account or password")
        if command == BAD_PASSWORD:
            raise ConnectorError("the server refused the password")
        if command == WELCOME:
            self._check_no_sasl_is_owed()
        return []

    def _negotiate(self, line: Line) -> list[Line]:
        match line.params[1:]:
            case ["LS", *more_follow, names]:
                self._offered.update(name.partition("=")[0] for name in names.split())
                if more_follow:
                    return []
                wanted = (*CAPABILITIES, "sasl") if self._owes_sasl else CAPABILITIES
                if shared := [name for name in wanted if name in self._offered]:
                    return [build("CAP", ["REQ", " ".join(shared)])]
            case ["ACK", names] if "sasl" in names.split():
                return [build("AUTHENTICATE", ["PLAIN"])]
            case [subcommand, *_] if subcommand not in ("ACK", "NAK"):
                return []
        self._check_no_sasl_is_owed()
        return [build("CAP", ["END"])]

    def _check_no_sasl_is_owed(self) -> None:
        if self._owes_sasl:
            raise ConnectorError("a SASL password is set, but the server does not offer SASL")

    def _credentials(self) -> list[Line]:
        account = self._settings.account or self._settings.nick
        encoded = b64encode(f"\0{account}\0{self._settings.sasl_password}".encode()).decode()
        # A short or empty chunk marks the end.
        starts = range(0, len(encoded) + 1, SASL_CHUNK)
        return [build("AUTHENTICATE", [encoded[start : start + SASL_CHUNK] or "+"]) for start in starts]

    def _next_nick(self, line: Line) -> list[Line]:
        if not self._spare_nicks or (line.command == BAD_NICK and self._nick == self._settings.nick):
            raise ConnectorError(f"the server refused the nick {self._nick!r} ({line.params[-1]})")
        self._nick = self._spare_nicks.pop(0)
        return [build("NICK", [self._nick])]
