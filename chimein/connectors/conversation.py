"""One channel and its room. What happens in the channel is stored in order, through any outage."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import TaskGroup

from chimein.agents import Agent
from chimein.connectors.attachments import SECONDS_TO_FETCH, text_and_frames, text_with_notes
from chimein.connectors.network import (
    Bot,
    Change,
    Channel,
    ConnectorError,
    Deleted,
    Edited,
    FindsChannels,
    Incoming,
    Network,
)
from chimein.connectors.recent import Recent
from chimein.connectors.relay import Relay, despite_outages
from chimein.errors import InputError, NotFoundError
from chimein.log import log
from chimein.runtime.host import Runtime
from chimein.runtime.messages import MAX_MENTIONS
from chimein.runtime.room import Room

MAX_UNSTORED_MESSAGES = 1000
SECONDS_TO_FINISH_STORING = 5.0


class Conversation:
    def __init__(
        self, name: str, network: Network, runtime: Runtime, agents: Sequence[Agent], tasks: TaskGroup
    ) -> None:
        self._name = name
        self._network = network
        self._runtime = runtime
        self._agents = agents
        self._tasks = tasks
        self._channel: Channel | None = None
        self._threads = Recent[str]()  # By a message's id, where it is to be answered.
        self._relay: Relay | None = None
        self._seated: list[Agent] = []
        self._opening = anyio.Lock()
        self._unstored: deque[Change] = deque()
        self._log = log.bind(room=name)

    @property
    def has_room(self) -> bool:
        return self._relay is not None and not self._relay.room.closed

    @property
    def idle(self) -> bool:
        return (self._relay is None or self._relay.idle) and not self._unstored and not self._opening.locked()

    def hear(self, change: Change) -> None:
        if len(self._unstored) >= MAX_UNSTORED_MESSAGES:
            self._log.warning("message_dropped", reason=f"{MAX_UNSTORED_MESSAGES} are waiting to be stored")
            return
        self._channel = change.channel
        if not self._unstored:
            self._tasks.start_soon(self._store_even_if_stopped)
        self._unstored.append(change)

    def relay(self, room: Room) -> None:
        """Pass on all that is said in the room, which has just opened."""
        self._relay = Relay(room, self._network, self._address_for)
        self._tasks.start_soon(self._relay.run)

    async def open(self) -> Room:
        async with self._opening:
            channel = await self._found_channel()
            first, *others = self._agents
            agents = [replace(first, aliases=(*first.aliases, channel.alias)), *others]
            if self._relay and not self._relay.room.closed:
                room = self._relay.room
                renamed = room.agents == self._seated != agents  # A room learns a new name by reopening.
                if not (renamed and self._relay.idle):
                    return room
                await room.aclose()
            self._seated = agents
            room = await self._runtime.room(self._name, agents, group=not channel.private)
            if not self.has_room:  # It was open already, from before the bridge had a claim to it.
                self.relay(room)
            return room

    async def aclose(self) -> None:
        if self._relay:
            await self._relay.room.aclose()

    async def _found_channel(self) -> Channel:
        if self._channel is None:
            assert isinstance(self._network, FindsChannels)  # No other claims a room before hearing from it.
            self._channel = await self._network.find_channel(self._name)
        return self._channel

    async def _address_for(self, message: str | None) -> str | None:
        try:
            return self._threads.get(message or "") or (await self._found_channel()).address
        except ConnectorError as error:
            self._log.warning("channel_not_found", reason=str(error))
            return None

    async def _store_even_if_stopped(self) -> None:
        try:
            await self._store_all()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(SECONDS_TO_FINISH_STORING, shield=True):
                await self._store_all()
            if self._unstored:
                self._log.warning("stopped_before_storing", messages=len(self._unstored))
            raise

    async def _store_all(self) -> None:
        while self._unstored:
            try:
                await self._store(self._unstored[0])
            except InputError:  # Its text may quote the message, so it stays out of the log.
                self._log.warning("message_dropped", reason="a name or id is blank or too long")
            self._unstored.popleft()

    async def _store(self, change: Change) -> None:
        if not isinstance(change, Incoming):
            return await despite_outages(self._name, partial(self._amend, change))
        if opener := await self._missing_opener(change):
            with suppress(InputError):  # It may have no words, and the reply must not be lost with it.
                await self._store(replace(opener, context=True, fetch_opener=None))
            if opener.speaker is Bot.ITSELF:
                change = replace(change, reply_to=change.reply_to or Bot.ITSELF)
        if change.thread:
            self._threads[change.id] = change.thread
        return await despite_outages(self._name, partial(self._say, change, *await text_and_frames(change)))

    async def _missing_opener(self, message: Incoming) -> Incoming | None:
        if message.fetch_opener and not (await despite_outages(self._name, self.open)).events().cursor:
            with anyio.move_on_after(SECONDS_TO_FETCH):
                return await message.fetch_opener()
        return None

    async def _say(self, message: Incoming, text: str, frames: Sequence[str]) -> None:
        await (await self.open()).say(
            self._name_of(message.speaker),
            text,
            id=message.id,
            bot=message.bot,
            reply_to=self._name_of(message.reply_to) if message.reply_to else None,
            mentions=self._mentions(message),
            frames=frames,
            user=message.user,
            backlog=message.context,
        )

    async def _amend(self, change: Edited | Deleted) -> None:
        """Networks also report changes to messages that the bot never saw. Those open no room."""
        id = change.id if isinstance(change, Deleted) else change.message.id
        if not await self._runtime.journal.find_message(self._name, id):
            return
        room = await self.open()
        with suppress(NotFoundError):  # It has been deleted already.
            if isinstance(change, Deleted):
                await room.delete(id)
            elif (text := text_with_notes(change.message)) or (await room.message(id)).text:
                # An edit needs some text, and people can take away an image's caption.
                await room.edit(id, text or "[no caption]", mentions=self._mentions(change.message))

    def _mentions(self, message: Incoming) -> list[str]:
        return [self._name_of(who) for who in message.mentions[:MAX_MENTIONS]]

    def _name_of(self, who: str | Bot) -> str:
        if who is Bot.ITSELF:
            return self._agents[0].name
        # Anyone can take an agent's name. The room must not mistake them, or calls to them, for the agent's.
        agents = self._seated or self._agents
        names = (name.casefold() for agent in agents for name in (agent.name, *agent.aliases))
        return f"{who}2" if who.casefold() in names else who
