"""Passes a room's speech on to its channel, with a typing sign while an answer is on its way."""

from collections.abc import Awaitable, Callable

import anyio

from chimein.connectors.network import Network, ShowsTyping, pauses
from chimein.connectors.recent import Recent
from chimein.connectors.replies import said_in_channel
from chimein.core.events import Decision, Edited, Event, Message
from chimein.errors import RoomBusyError, RoomClosedError, SecondWriterError, StoreError
from chimein.log import log
from chimein.runtime.room import Room

SECONDS_BEFORE_TYPING = 0.5  # A quick answer needs no sign.


async def despite_outages[T](room: str, step: Callable[[], Awaitable[T]]) -> T:
    """Repeat a step until the room and its store let it through."""
    waits = pauses()
    while True:
        try:
            return await step()
        except SecondWriterError:  # Going on would have two bots answer everything.
            raise
        except (RoomBusyError, RoomClosedError, StoreError) as error:
            log.warning("room_unavailable", room=room, reason=str(error), retry_in=(pause := next(waits)))
        await anyio.sleep(pause)


class Relay:
    """Unsent replies need no queue here: they wait in the journal, behind the subscription's cursor."""

    def __init__(
        self, room: Room, network: Network, address_for: Callable[[str | None], Awaitable[str | None]]
    ) -> None:
        self.room = room
        self._events = room.events()
        self._network = network
        self._address_for = address_for
        self._sending = False
        self._ids = Recent[str]()  # Of messages, by their seq.
        self._latest: str | None = None  # The newest message that may yet be answered.
        self._question: str | None = None  # The one for which the typing sign is up.
        self._typing = anyio.CancelScope()
        self._one_sign = anyio.Lock()  # The last sign is taken down before the next goes up.

    @property
    def idle(self) -> bool:
        return (self.room.idle or self.room.closed) and not self._sending

    async def run(self) -> None:
        """Runs until the room has closed, and all that it said has been sent."""
        async with anyio.create_task_group() as self._tasks:
            await despite_outages(self.room.name, self._pass_on_events)
            self._tasks.cancel_scope.cancel()

    async def _pass_on_events(self) -> None:
        try:
            async for event in self._events:
                await self._pass_on(event)
        except (RoomClosedError, StoreError) as error:
            if isinstance(error, SecondWriterError) or not self.room.closed:
                raise
            log.warning("room_unavailable", room=self.room.name, reason=str(error))  # It opens when needed.

    async def _pass_on(self, event: Event) -> None:
        if event.type == "error":
            log.warning("turn_failed", room=self.room.name, reason=event.text)
        if text := said_in_channel(event, self.room.agents):
            self._sending = True
            if address := await self._address_for(self._answered_by(event)):
                await self._network.send(address, text)
            self._sending = False
        if isinstance(event, Message | Edited):
            self._latest = self._ids[str(event.seq)] = event.id
        elif isinstance(event, Decision) and not self.room.thinking:
            self._latest = None
        if not self.room.thinking:
            self._show_typing_for(None)
        elif self._question is None:
            self._show_typing_for(self._latest)

    def _answered_by(self, event: Event) -> str | None:
        """The id of the message that some speech answers."""
        if answers := getattr(event, "answers", ()):
            return str(answers[-1])
        return self._ids.get(str(getattr(event, "upto", "")))

    def _show_typing_for(self, question: str | None) -> None:
        self._typing.cancel()
        self._question = question
        if question and isinstance(self._network, ShowsTyping):
            self._typing = anyio.CancelScope()
            self._tasks.start_soon(self._type, self._network, question, self._typing)

    async def _type(self, network: ShowsTyping, question: str, scope: anyio.CancelScope) -> None:
        with scope:
            await anyio.sleep(SECONDS_BEFORE_TYPING)
            async with self._one_sign:
                if address := await self._address_for(question):
                    await network.show_typing(address, question)
