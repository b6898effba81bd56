"""Which IRC server to join, and as whom."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from chimein.connectors.urls import is_loopback
from chimein.errors import InputError

_HOST = re.compile(r"[\w.-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*")
_NICK = re.compile(r"(?![\d-])[\w\[\]\\`^{|}-]{1,32}")
_CHANNEL = re.compile(r"[#&+!][^\x00-\x20,]{0,63}")
_CONTROL = re.compile(r"[\x00-\x1f]")


@dataclass(frozen=True, slots=True)
class IrcSettings:
    host: str
    nick: str
    channels: Sequence[str] = ()
    _: KW_ONLY
    port: int | None = None
    """By default 6697, or 6667 without TLS."""
    tls: bool = True
    ca_file: Path | None = None
    """Certificates to trust in place of the system's."""
    password: str | None = field(default=None, repr=False)
    """The server's password."""
    account: str | None = None
    """The SASL account. By default, the nick."""
    sasl_password: str | None = field(default=None, repr=False)
    keys: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The keys of channels that have one."""
    bots: Sequence[str] = ()
    """Nicks of other bots, for servers that do not tag them."""
    private: bool = True
    """Whether to answer private messages."""
    line_interval: float = 2.0
    """Seconds between lines, after a short burst."""

    def __post_init__(self) -> None:
        if isinstance(self.channels, str) or isinstance(self.bots, str):
            raise InputError("IRC: channels and bots are lists, even with one name in them.")
        secrets = [secret for secret in (self.password, self.sasl_password, *self.keys.values()) if secret]
        misnamed = [channel for channel in self.channels if not _CHANNEL.fullmatch(channel)]
        problems = {
            f"give a host name alone, with no port, not {self.host!r}": not _HOST.fullmatch(self.host),
            f"{self.nick!r} cannot be a nick, so choose another": not _NICK.fullmatch(self.nick),
            f"channels are written like '#name', not as in {misnamed}": misnamed,
            "a key is for a channel that is not listed": not set(self.keys) <= set(self.channels),
            "the port must be from 1 to 65535": self.port is not None and not 0 < self.port < 65536,
            "the line interval must be a number from 0 up": not 0 <= self.line_interval < math.inf,
            "a CA file needs TLS": self.ca_file and not self.tls,
            f"there is no CA file at {self.ca_file}": self.ca_file and not os.path.isfile(self.ca_file),
            "an account needs a SASL password": self.account and not self.sasl_password,
            "a password or key holds a control character": any(map(_CONTROL.search, secrets)),
            "without TLS, passwords and keys go only to this machine": secrets
            and not (self.tls or is_loopback(self.host)),
        }
        if found := [problem for problem, present in problems.items() if present]:
            raise InputError(f"IRC: {'; '.join(found)}.")

    @property
    def room_prefix(self) -> str:
        return f"irc:{self.host.lower()}/"

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (6697 if self.tls else 6667)
