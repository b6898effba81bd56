"""Joins a chat network to a runtime: each channel becomes a room."""

from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from chimein.agents import Agent
from chimein.connectors.conversation import Conversation
from chimein.connectors.network import Incoming, Network
from chimein.errors import ChimeinError, InputError, first_cause
from chimein.log import log
from chimein.runtime.host import Runtime

MAX_OPEN_ROOMS = 500


async def connect(network: Network, runtime: Runtime, agents: Sequence[Agent]) -> None:
    """Seat `agents` in each of the network's channels until cancelled. The first answers to the bot's name.

    Raises `ConnectorError` if the network refuses the bot, and `SecondWriterError` if another process is
    running the same rooms.
    """
    if not agents:
        raise InputError("A connector needs at least one agent.")
    try:
        async with anyio.create_task_group() as tasks:
            await network.listen(_Bridge(network, runtime, agents, tasks).hear)
    except* ChimeinError as group:
        raise first_cause(group) from None


class _Bridge:
    def __init__(self, network: Network, runtime: Runtime, agents: Sequence[Agent], tasks: TaskGroup) -> None:
        self._network = network
        self._runtime = runtime
        self._agents = agents
        self._tasks = tasks
        self._open: dict[str, Conversation] = {}  # The most recently used comes last.

    def hear(self, incoming: Incoming) -> None:
        room = incoming.channel.room
        if not incoming.text.strip():
            return
        conversation = self._open.pop(room, None)
        if conversation and conversation.channel.alias != incoming.channel.alias and conversation.idle:
            self._tasks.start_soon(conversation.aclose)  # A room learns the bot's new name by reopening.
            conversation = None
        if conversation is None:
            if len(self._open) >= MAX_OPEN_ROOMS and not self._close_one():
                log.warning("message_dropped", room=room, reason=f"{MAX_OPEN_ROOMS} rooms are busy")
                return
            conversation = Conversation(incoming.channel, self._network, self._runtime, self._agents)
            self._tasks.start_soon(conversation.run)
        self._open[room] = conversation
        conversation.hear(incoming)

    def _close_one(self) -> bool:
        room = next((room for room, conversation in self._open.items() if conversation.idle), None)
        if room is not None:
            self._tasks.start_soon(self._open.pop(room).aclose)
        return room is not None
