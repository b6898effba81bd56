"""The chat in a terminal: replies stream in above a prompt that stays free for typing."""

from collections.abc import Sequence

import anyio
from prompt_toolkit import ANSI, PromptSession, print_formatted_text
from prompt_toolkit.patch_stdout import patch_stdout

from chimein import Room
from chimein.cli.display import describe, note, spoken
from chimein.cli.lines import Speakers
from chimein.core.events import Error, Event
from chimein.errors import ChimeinError
from chimein.runtime.subscription import Subscription
from chimein.text import printable

SHOWN_REASONING = 200


class Terminal:
    def __init__(self, room: Room, *, why: bool) -> None:
        self._room = room
        self._why = why
        self._speakers = Speakers(agent.name for agent in room.agents)
        self._agent = self._speech = self._reasoning = ""
        self._waiting = False
        self._failure: ChimeinError | None = None
        # The room echoes a line once it is stored, so what was typed is erased.
        self._session: PromptSession[str] = PromptSession(self._prompt, erase_when_done=True)

    async def run(self, model: str, earlier: Sequence[Event], events: Subscription) -> None:
        """Chat until Ctrl-C or Ctrl-D."""
        agents = [agent.name for agent in self._room.agents]
        for event in earlier:
            self._show(event)
        self._print(note(f"In {self._room.name} with {', '.join(agents)}, played by {model}. Ctrl-C leaves."))
        self._print(note(f"Write as anyone, like this:  sam: {agents[0]}, what is 17.5% of 2340?"))
        with patch_stdout(raw=True):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._room.warm)
                tasks.start_soon(self._follow, events, tasks.cancel_scope)
                await self._read()
                tasks.cancel_scope.cancel()
        if self._speech:
            self._print(spoken(self._agent, self._speech, "green"))
        if self._failure:
            raise self._failure

    async def _read(self) -> None:
        unsent: list[str] = []
        while True:
            try:
                typed = await self._session.prompt_async(default="\n".join(unsent))
            except KeyboardInterrupt, EOFError:
                return
            unsent = typed.splitlines()  # A paste brings several lines at once.
            try:
                while unsent:
                    speaker, text = self._speakers.split(unsent[0])
                    if text:
                        await self._room.say(speaker, text)
                    del unsent[0]
            except ChimeinError as error:
                self._show(Error(self._room.name, 0, text=str(error)))

    async def _follow(self, events: Subscription, chat: anyio.CancelScope) -> None:
        try:
            async for event in events:
                self._show(event)
                self._session.app.invalidate()
        except ChimeinError as error:
            self._failure = error
        chat.cancel()

    def _show(self, event: Event) -> None:
        if event.type == "delta":
            self._agent, self._speech = event.agent, self._speech + event.text
        elif event.type == "reasoning":
            self._reasoning += event.text
        elif event.type in ("response", "delegate", "silence", "error"):
            if self._reasoning:
                self._print(note(self._reasoning.strip()))
            self._speech = self._reasoning = ""
        if lines := describe(event, why=self._why):
            self._waiting = event.type not in ("response", "silence", "error", "summary", "trimmed")
            self._print(lines)

    def _prompt(self) -> ANSI:
        """The reply so far is part of the prompt, since only whole lines can be printed above one."""
        if self._speech:
            above = spoken(self._agent, self._speech, "green") + "\n"
        else:
            above = note(self._reasoning[-SHOWN_REASONING:] + "…") + "\n" if self._waiting else ""
        return ANSI(f"{above}{printable(self._speakers.current)}> ")

    def _print(self, text: str) -> None:
        print_formatted_text(ANSI(text))
