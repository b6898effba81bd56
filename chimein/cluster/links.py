"""Two-way links between nodes, over NATS requests. They carry ASGI messages of any size.

Plain NATS may drop a message when a server dies, and has no flow control. So each piece is numbered, and is
sent again until its reader has taken it.
"""

import json
import time
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any
from uuid import uuid4

import anyio
from anyio.abc import TaskGroup
from nats.aio.msg import Msg
from nats.errors import Error as NatsError
from nats.errors import NoRespondersError

from chimein.cluster.leases import LEASE_SECONDS, RENEW_SECONDS, Leases
from chimein.errors import StoreError
from chimein.stores.jetstream.connection import ATTEMPT_SECONDS, PAUSE_SECONDS, Connection

CHECKS_PER_PROBE = 10

_GONE = b"gone"
_PROBE = -1


class Link:
    def __init__(self, connection: Connection, me: str, peer: str, id: str) -> None:
        self.peer = peer
        self.scope = anyio.CancelScope()
        """Cancelled if the link breaks."""
        self.may_have_arrived = False
        self._connection = connection
        self._subject = f"chimein.link.{peer}.{me}.{id}"
        self._sent = self._taken = 0
        self._sending = anyio.Lock(fast_acquire=True)
        self._waiting: Msg | None = None
        self._arrived = anyio.Event()

    async def send(self, message: Any) -> None:
        data = json.dumps(message, default=lambda raw: {"base64": b64encode(raw).decode()}).encode() + b"\n"
        size = self._connection.piece_size
        async with self._sending:
            for start in range(0, len(data), size):
                self._sent += 1
                began = time.monotonic()
                while not await self.offer(self._sent, data[start : start + size]):
                    # The first piece opens the link, and would open it again once the peer has dropped it.
                    if self._sent == 1 and (
                        not self.may_have_arrived or time.monotonic() - began > LEASE_SECONDS
                    ):
                        self.scope.cancel()
                    await anyio.sleep(PAUSE_SECONDS)

    async def receive(self) -> Any:
        data = bytearray()
        while not data.endswith(b"\n"):
            await self._arrived.wait()
            piece, self._waiting, self._arrived = self._waiting, None, anyio.Event()
            assert piece is not None
            self._taken += 1
            data += piece.data
            await _reply(piece)
        return json.loads(data, object_hook=lambda got: b64decode(got["base64"]) if "base64" in got else got)

    async def offer(self, number: int, piece: bytes = b"") -> bool:
        """Send a piece once, and return whether it was taken."""
        try:
            reply = await self._connection.client.request(f"{self._subject}.{number}", piece, ATTEMPT_SECONDS)
        except NatsError as error:
            self.may_have_arrived |= not isinstance(error, NoRespondersError)
            return False
        self.may_have_arrived = True
        if reply.data == _GONE:
            self.scope.cancel()
        return reply.data != _GONE

    async def deliver(self, number: int, piece: Msg) -> None:
        if number <= self._taken:
            await _reply(piece)
        else:
            self._waiting = piece
            self._arrived.set()


class Switchboard:
    def __init__(self, connection: Connection, leases: Leases) -> None:
        self._connection = connection
        self._leases = leases
        self._links: dict[str, Link] = {}

    @asynccontextmanager
    async def answering(self, answer: Callable[[Link], Awaitable[None]]) -> AsyncIterator[None]:
        """Run `answer` for each link that another node opens."""

        async def run(id: str, link: Link) -> None:
            async with self._watched(id, link):
                await answer(link)

        async def take(piece: Msg) -> None:
            *_, peer, id, number = piece.subject.split(".")
            if id not in self._links and number == "1" and not id.startswith(self._leases.me):
                self._links[id] = Link(self._connection, self._leases.me, peer, id)
                tasks.start_soon(run, id, self._links[id])
            if link := self._links.get(id):
                await link.deliver(int(number), piece)
            else:
                await _reply(piece, _GONE)

        tasks: TaskGroup
        async with anyio.create_task_group() as tasks:
            listening = await self._connection.client.subscribe(f"chimein.link.{self._leases.me}.>", cb=take)
            try:
                yield
            finally:
                with suppress(NatsError):
                    await listening.unsubscribe()
                tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def call(self, peer: str) -> AsyncIterator[Link]:
        """Open a link. If it breaks, the block is left early."""
        id = self._leases.me + uuid4().hex
        link = self._links[id] = Link(self._connection, self._leases.me, peer, id)
        async with self._watched(id, link):
            yield link

    @asynccontextmanager
    async def _watched(self, id: str, link: Link) -> AsyncIterator[None]:
        try:
            with link.scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._watch, link)
                    yield
                    tasks.cancel_scope.cancel()
        finally:
            del self._links[id]

    async def _watch(self, link: Link) -> None:
        for check in count(1):
            await anyio.sleep(RENEW_SECONDS)
            with suppress(StoreError):
                if await self._leases.has_lapsed(link.peer):
                    link.scope.cancel()
            if check % CHECKS_PER_PROBE == 0:  # A live peer may have dropped it while this node was frozen.
                await link.offer(_PROBE)


async def _reply(piece: Msg, answer: bytes = b"") -> None:
    with suppress(NatsError):  # The sender will ask again.
        await piece.respond(answer)
