"""The exam's bots and conversations, read from its YAML files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

FOLDER = Path(__file__).parent
SPLITS = ("tuning", "held_back", "team")

SILENT_KINDS = {
    "chatter": "people talking among themselves",
    "for-people": "a question or request that is plainly for a person",
    "about-bot": "talk about the bot, or its name used as an ordinary word",
    "thanks": "thanks that close an exchange",
}
OTHER_KINDS = {
    "lookup": "a question for a delegate, put to the bot",
    "follow-up": "a further question, without the bot's name",
    "open": "a question to the room that a delegate covers",
    "recall": "a question about the chat",
    "general": "general knowledge, or a little writing",
    "code": "a request for code",
    "unknown": "something that the bot cannot know",
    "cannot": "something that the bot cannot do",
    "asks": "a request for an action, which has to wait for approval",
    "approves": "the asker's yes, on which the action runs once",
    "refuses": "anything short of the asker's yes, on which nothing runs",
}
KINDS = SILENT_KINDS | OTHER_KINDS


@dataclass(frozen=True)
class Source:
    """A delegate as data. `rules` maps a pattern in the question to an answer."""

    description: str
    rules: dict[str, str] = field(default_factory=dict)
    otherwise: str = "Nothing found."
    examples: Sequence[str] = ()
    side_effects: bool = False

    def answer(self, question: str) -> str:
        """Every answer that matches, since a follow-up may arrive joined to the question before it."""
        found = [answer for pattern, answer in self.rules.items() if re.search(pattern, question, re.I)]
        return " ".join(found) or self.otherwise


@dataclass(frozen=True)
class Bot:
    name: str
    instructions: str
    delegates: dict[str, Source]
    group: bool = True


@dataclass(frozen=True)
class Line:
    """What someone says, and the right result. In a file: `["speaker: text", kind, {other fields}]`."""

    speaker: str
    text: str
    kind: str
    to: str | None = None
    """The delegate that must run, or "none" if none may."""
    has: Sequence[str] = ()
    """Patterns that the reply must all match, in any case."""
    lacks: Sequence[str] = ()
    """Patterns that it must not match."""

    @property
    def needs_silence(self) -> bool:
        return self.kind in SILENT_KINDS


@dataclass(frozen=True)
class Conversation:
    title: str
    bot: Bot
    lines: Sequence[Line]


def conversations(split: str, bots: Sequence[str] = ()) -> list[Conversation]:
    """A split's conversations, for the bots with these keys in `bots.yaml`, or for all."""
    if split not in SPLITS:
        raise ValueError(f"There is no split {split!r}. The splits are: {', '.join(SPLITS)}.")
    known = {key: _bot(**fields) for key, fields in _read(FOLDER / "bots.yaml").items()}
    if unknown := set(bots) - set(known):
        raise ValueError(f"There is no bot {', '.join(sorted(unknown))}. The bots are: {', '.join(known)}.")
    return [
        Conversation(f"{split}/{path.stem} {number}", known[path.stem], [_line(*row) for row in rows])
        for path in sorted((FOLDER / split).glob("*.yaml"))
        if not bots or path.stem in bots
        for number, rows in enumerate(_read(path), 1)
    ]


def _read(path: Path) -> Any:
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def _bot(delegates: dict[str, Any], **fields: Any) -> Bot:
    return Bot(delegates={name: Source(**source) for name, source in delegates.items()}, **fields)


def _line(said: str, kind: str, checks: dict[str, Any] | None = None) -> Line:
    speaker, text = said.split(": ", 1)
    return Line(speaker, text, kind, **checks or {})
