"""Joins a chat network to a runtime: each channel becomes a room."""

from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup, TaskStatus

from chimein.agents import Agent
from chimein.connectors.conversation import Conversation
from chimein.connectors.network import Change, FindsChannels, Incoming, Network
from chimein.errors import ChimeinError, InputError, RoomBusyError, first_cause
from chimein.log import log
from chimein.runtime.host import Runtime
from chimein.runtime.room import Room

MAX_OPEN_ROOMS = 500


async def connect(
    network: Network,
    runtime: Runtime,
    agents: Sequence[Agent],
    *,
    task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
) -> None:
    """Seat `agents` in each of the network's channels until cancelled. The first answers to the bot's name.

    Once it has started, `runtime.room(name)` gives the room of any of those channels. Raises
    `ConnectorError` if the network refuses the bot, and `SecondWriterError` if another process is running
    the same rooms.
    """
    if not agents:
        raise InputError("A connector needs at least one agent.")
    try:
        async with anyio.create_task_group() as tasks:
            with runtime.hosting(bridge := _Bridge(network, runtime, agents, tasks)):
                task_status.started()
                await network.listen(bridge.hear)
                await anyio.sleep_forever()  # A network that has no more to say still gets its replies.
    except* ChimeinError as group:
        raise first_cause(group) from None


class _Bridge:
    """Hosts the network's rooms, and so learns of those that a schedule or a program opens."""

    def __init__(self, network: Network, runtime: Runtime, agents: Sequence[Agent], tasks: TaskGroup) -> None:
        self._network = network
        self._runtime = runtime
        self._agents = agents
        self._tasks = tasks
        self._open: dict[str, Conversation] = {}  # The most recently used comes last.

    def hear(self, change: Change) -> None:
        room = change.channel.room
        if isinstance(change, Incoming) and not change.text.strip() and not change.attachments:
            return
        if self._make_way_for(room):
            self._conversation(room).hear(change)
        else:
            log.warning("message_dropped", room=room, reason=f"{MAX_OPEN_ROOMS} rooms are busy")

    def claims(self, name: str) -> bool:
        return name in self._open or (
            isinstance(self._network, FindsChannels) and self._network.has_room(name)
        )

    async def wake(self, name: str) -> Room:
        if not self._make_way_for(name):
            raise RoomBusyError(f"{MAX_OPEN_ROOMS} rooms are busy. Try again later.")
        return await self._conversation(name).open()

    def opened(self, room: Room) -> None:
        self._make_way_for(room.name)
        self._conversation(room.name).relay(room)

    def _conversation(self, room: str) -> Conversation:
        if room not in self._open:
            self._open[room] = Conversation(room, self._network, self._runtime, self._agents, self._tasks)
        conversation = self._open[room] = self._open.pop(room)
        return conversation

    def _make_way_for(self, room: str) -> bool:
        if room in self._open or len(self._open) < MAX_OPEN_ROOMS:
            return True
        idle = [name for name, conversation in self._open.items() if conversation.idle]
        # Those with no open room go first, since an edit or a deletion alone can leave one behind.
        if oldest := min(idle, key=lambda name: self._open[name].has_room, default=None):
            self._tasks.start_soon(self._open.pop(oldest).aclose)
        return oldest is not None
