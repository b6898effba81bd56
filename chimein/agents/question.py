"""A person's line as the runtime weighs it before anything is written."""

from dataclasses import dataclass

from chimein.agents.agent import Agent


@dataclass(frozen=True, slots=True)
class Exchange:
    """Something that the agent was asked a moment ago, and what it said."""

    asker: str
    question: str
    answer: str
    delegate: str | None = None


@dataclass(frozen=True, slots=True)
class Question:
    agent: Agent
    asker: str
    text: str
    """The asker's own words, without the call to the agent."""
    beside_name: str = ""
    """If the agent's name may or may not be a call: what follows the name, or else what precedes it."""
    heading: str = ""
    """If it is in doubt whether the line opens with a person's name or with a topic: those words."""
    p_called: float = 1.0
    """How likely the cues find it that the line is for the agent."""
    is_follow_up: bool = False
    """Whether it does not call the agent, and can only be carrying `exchange` on."""
    is_open: bool = False
    """Whether it asks the room at large, so that a delegate may take it even if it is not for the agent."""
    leans: bool = False
    """Whether it may need earlier lines to be understood."""
    is_remark: bool = False
    """Whether it has no word that asks, requests or adds: "ah, makes sense"."""
    names_person: bool = False
    """Whether it holds the name of someone in the room."""
    exchange: Exchange | None = None
    lines_since: int = 0
    """How many lines by people came after `exchange`."""
    chat: tuple[tuple[str, str], ...] = ()
    """The last two lines by people, as (speaker, text)."""
    statements: tuple[str, ...] = ()
    """Lines, as "speaker: text", that may hold the answer, so that no delegate is needed."""
    requests: tuple[str, ...] = ()
    """Lines that were put to the agent. They may hold it too, but asking again should be routed again."""

    @property
    def carries_on(self) -> bool:
        """Whether it continues `exchange`. One that calls the agent may too: "ada which terminal"."""
        return self.is_follow_up or (self.leans and not self.lines_since)

    @property
    def is_by_last_asker(self) -> bool:
        return self.exchange is not None and self.exchange.asker == self.asker
