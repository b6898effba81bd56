"""One channel and its room: messages go in, and replies come out, each in order."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from chimein.agents import Agent
from chimein.connectors.network import Bot, Channel, Incoming, Network, pauses
from chimein.connectors.replies import said_in_channel
from chimein.errors import InputError, RoomBusyError, RoomClosedError, SecondWriterError, StoreError
from chimein.log import log
from chimein.runtime.host import Runtime
from chimein.runtime.messages import MAX_MENTIONS
from chimein.runtime.room import Room
from chimein.runtime.subscription import Subscription

MAX_UNSTORED_MESSAGES = 1000
SECONDS_TO_FINISH_STORING = 5.0


class Conversation:
    """Unsent replies need no queue here: they wait in the journal, behind the subscription's cursor."""

    _tasks: TaskGroup

    def __init__(self, channel: Channel, network: Network, runtime: Runtime, agents: Sequence[Agent]) -> None:
        first, *others = agents
        self._agents = [replace(first, aliases=(*first.aliases, channel.alias)), *others]
        self.channel = channel
        self._network = network
        self._runtime = runtime
        self._room: Room | None = None
        self._unstored: deque[Incoming] = deque()
        self._arrived = anyio.Event()
        self._sending = False
        self._log = log.bind(room=channel.room)

    @property
    def idle(self) -> bool:
        resting = self._room is None or self._room.idle or self._room.closed
        return resting and not self._unstored and not self._sending

    def hear(self, incoming: Incoming) -> None:
        if len(self._unstored) >= MAX_UNSTORED_MESSAGES:
            self._log.warning("message_dropped", reason=f"{MAX_UNSTORED_MESSAGES} are waiting to be stored")
            return
        self._unstored.append(incoming)
        self._arrived.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as self._tasks:
            try:
                while True:
                    await self._arrived.wait()
                    self._arrived = anyio.Event()
                    await self._store_all()
            except anyio.get_cancelled_exc_class():
                with anyio.move_on_after(SECONDS_TO_FINISH_STORING, shield=True):
                    await self._store_all()
                if self._unstored:
                    self._log.warning("stopped_before_storing", messages=len(self._unstored))
                raise

    async def aclose(self) -> None:
        self._tasks.cancel_scope.cancel()
        if self._room:
            await self._room.aclose()

    async def _store_all(self) -> None:
        while self._unstored:
            try:
                await self._store(self._unstored[0])
            except InputError:  # Its text may quote the message, so it stays out of the log.
                self._log.warning("message_dropped", reason="a name or id is blank or too long")
            self._unstored.popleft()

    async def _store(self, incoming: Incoming) -> None:
        for pause in pauses():
            try:
                room = await self._opened()
                await room.say(
                    self._name(incoming.speaker),
                    incoming.text,
                    id=incoming.id,
                    bot=incoming.bot,
                    reply_to=self._name(incoming.reply_to) if incoming.reply_to else None,
                    mentions=[self._name(name) for name in incoming.mentions[:MAX_MENTIONS]],
                )
                return
            except (RoomBusyError, RoomClosedError, StoreError) as error:
                await self._wait_out(error, pause)

    async def _opened(self) -> Room:
        if self._room is None or self._room.closed:
            self._room = await self._runtime.room(
                self.channel.room, self._agents, group=not self.channel.private
            )
            self._tasks.start_soon(self._relay, self._room, self._room.events())
        return self._room

    def _name(self, who: str | Bot) -> str:
        if who is Bot.ITSELF:
            return self._agents[0].name
        # Anyone can take an agent's name. The room must not mistake them, or calls to them, for the agent's.
        names = (name.casefold() for agent in self._agents for name in (agent.name, *agent.aliases))
        return f"{who}2" if who.casefold() in names else who

    async def _relay(self, room: Room, events: Subscription) -> None:
        for pause in pauses():
            try:
                async for event in events:
                    if event.type == "error":
                        self._log.warning("turn_failed", reason=event.text)
                    if text := said_in_channel(event, self._agents):
                        self._sending = True
                        await self._network.send(self.channel.address, text)
                        self._sending = False
                return
            except (RoomClosedError, StoreError) as error:
                await self._wait_out(error, pause)
                if room.closed:  # The next message opens it again.
                    return

    async def _wait_out(self, error: Exception, pause: float) -> None:
        if isinstance(error, SecondWriterError):  # Going on would have two bots answer everything.
            raise error
        self._log.warning("room_unavailable", reason=str(error), retry_in=pause)
        await anyio.sleep(pause)
