"""What a channel is told about each event in its room."""

import re
from collections import deque
from collections.abc import Sequence

from chimein.agents import Agent
from chimein.core.events import Delegation, Error, Event, Message, Response, Result, Silence

APOLOGY = "Sorry, {asker}, something went wrong and I couldn't answer."


class Replies:
    """Speech is passed on. An error's own text never is, because it may name servers and files."""

    def __init__(self, agents: Sequence[Agent], *, private: bool) -> None:
        self._agents = agents
        self._private = private
        # Who awaits each agent's answer, by `seq`. The room's limit on waiting messages bounds these.
        self._askers: dict[str, deque[tuple[int, str]]] = {agent.name: deque() for agent in agents}

    def to(self, event: Event) -> str | None:
        match event:
            case Message(bot=False):  # Apologising to a bot could start a loop.
                for agent in self._agents:
                    if self._private or _calls(event, agent):
                        self._askers[agent.name].append((event.seq, event.speaker))
            case Result() if event.agent in self._askers:
                self._askers[event.agent].append((event.seq, event.asker))
            case Silence():
                self._settle(event.agent, event.upto)
            case Response() | Delegation():
                self._settle(event.agent, event.upto)
                cut = isinstance(event, Response) and event.cut
                return self._signed(event.agent, event.text + ("…" if cut else "")) if event.text else None
            case Error(agent=str(name)) if asker := self._settle(name, event.upto):
                return self._signed(name, APOLOGY.format(asker=asker))
        return None

    def _settle(self, agent: str, upto: int) -> str | None:
        """Forget the questions that a turn has dealt with, and give the last one's asker."""
        waiting, asker = self._askers[agent], None
        while waiting and waiting[0][0] <= upto:
            _, asker = waiting.popleft()
        return asker

    def _signed(self, agent: str, text: str) -> str:
        return text if len(self._agents) == 1 else f"[{agent}] {text}"


def _calls(message: Message, agent: Agent) -> bool:
    if agent.name in (message.reply_to, *message.mentions):
        return True
    names = "|".join(map(re.escape, (agent.name, *agent.aliases)))
    return bool(re.search(rf"(?<!\w)({names})(?!\w)", message.text, re.IGNORECASE))
