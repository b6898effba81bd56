"""Calling a network no faster than it allows, and again until it answers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from chimein.connectors.network import ConnectorError, pauses
from chimein.log import log

SECONDS_TO_CLOSE = 5.0


class TryAgainError(ConnectorError):
    """The network is unreachable or busy. `after` is how many seconds it asked us to wait."""

    def __init__(self, reason: str, after: float = 0.0) -> None:
        super().__init__(reason)
        self.after = after


async def persist[T](network: str, call: Callable[[], Awaitable[T]]) -> T:
    """Repeat a call for as long as it raises `TryAgainError`."""
    waits = pauses()
    while True:
        try:
            return await call()
        except TryAgainError as error:
            pause = max(next(waits), error.after)
            log.warning(f"{network}_unreachable", reason=str(error), retry_in=pause)
        await anyio.sleep(pause)


async def deliver(network: str, address: str, post: Callable[[], Awaitable[object]]) -> None:
    """Post a message through any outage. One that is refused is given up, so that it holds up no others."""
    try:
        await persist(network, post)
    except ConnectorError as error:
        log.warning(f"{network}_refused_reply", channel=address, reason=str(error))


async def keep_showing(show: Callable[[], Awaitable[object]], seconds: float) -> None:
    """Renew a typing sign until cancelled. Nothing depends on it, so a refusal just ends it."""
    with suppress(ConnectorError):
        while True:
            await show()
            await anyio.sleep(seconds)
    await anyio.sleep_forever()


class Pace:
    """Lets a burst through at once, and after it one call in each `interval`. Each key has its own count."""

    def __init__(self, interval: float, burst: int) -> None:
        self._interval = interval
        self._burst = burst
        self._paid_until: dict[str, float] = {}

    async def wait(self, key: str = "") -> None:
        await anyio.sleep(self.book(key, anyio.current_time()))

    def book(self, key: str, now: float) -> float:
        """Take the next free place, and return the seconds until it comes."""
        self._paid_until = {each: until for each, until in self._paid_until.items() if until > now}
        until = self._paid_until[key] = self._paid_until.get(key, now) + self._interval
        return max(until - now - self._burst * self._interval, 0)
