"""How much the server takes."""

import time
from dataclasses import dataclass, fields

from chimein.errors import InputError

MAX_BODY_BYTES = 16_000_000
MAX_TEXT_CHARACTERS = 100_000
MAX_TOKEN_SECONDS = 30 * 24 * 3600
# A browser's socket sends a token in hexadecimal, and proxies commonly refuse a header over 8 KB.
MAX_TOKEN_CHARACTERS = 3500
BURST_SECONDS = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    max_rooms: int = 10_000
    """Rooms in the store."""
    max_open_rooms: int = 1000
    """Rooms in memory. For one more, an unused one is unloaded."""
    max_sockets: int = 2000
    rate: float = 200.0
    """Messages a second in each room. `BURST_SECONDS` of them may come at once."""
    idle_seconds: float = 300.0
    """How long an unused room stays in memory."""
    drain_seconds: float = 10.0
    """How long turns and jobs get to finish when the server stops."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            if not (value := getattr(self, limit.name)) > 0:
                raise InputError(f"{limit.name} must be above 0, not {value}.")


class Allowance:
    """A token bucket."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._left = self._most = max(rate * BURST_SECONDS, 1)
        self._counted_at = time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._left = min(self._most, self._left + (now - self._counted_at) * self._rate)
        self._counted_at = now
        if enough := self._left >= 1:
            self._left -= 1
        return enough
