"""Which nodes are alive. Each renews a record that JetStream expires."""

import time
from contextlib import suppress
from uuid import uuid4

import anyio

from chimein.errors import StoreError
from chimein.stores.jetstream.connection import Connection, Stream

LEASE_SECONDS = 3.0
RENEW_SECONDS = 0.5


class Leases:
    def __init__(self, connection: Connection) -> None:
        self.me = uuid4().hex
        self.live: frozenset[str] = frozenset()
        self.unbroken_since = 0.0
        """When this node's own lease last began. Before that, others may have taken its rooms."""
        self._renewed_at = -LEASE_SECONDS
        self._stream = Stream(connection, "leases")

    @property
    def steady(self) -> bool:
        """After an outage of NATS, a missing lease means nothing until all have had time to renew."""
        now = time.monotonic()
        return now - self.unbroken_since > LEASE_SECONDS / 2 and now - self._renewed_at < LEASE_SECONDS

    async def open(self) -> None:
        await self._stream.create("chimein's live nodes", max_age=LEASE_SECONDS)
        await self._renew()

    async def keep(self) -> None:
        while True:
            await anyio.sleep(RENEW_SECONDS)
            with suppress(StoreError):
                await self._renew()

    async def give_up(self) -> None:
        """Let the others take this node's rooms now, and not a lease later."""
        with anyio.move_on_after(LEASE_SECONDS), suppress(StoreError):
            while renewal := await self._stream.last(self.me):
                await self._stream.erase(renewal.position)

    async def watch(self) -> None:
        while True:
            with suppress(StoreError):
                self.live = frozenset(await self._stream.subjects("*"))
            await anyio.sleep(RENEW_SECONDS / 2)

    async def has_lapsed(self, node: str) -> bool:
        if node == self.me or node in self.live or not self.steady:
            return False
        return await self._stream.last(node) is None and self.steady  # It may have only just started.

    async def _renew(self) -> None:
        began = time.monotonic()
        await self._stream.put(self.me, b"")
        if (now := time.monotonic()) - self._renewed_at > LEASE_SECONDS - RENEW_SECONDS:
            self.unbroken_since = now
        self._renewed_at = began
