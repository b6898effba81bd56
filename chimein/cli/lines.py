"""Reading who said what from typed lines."""

import re
from collections.abc import Iterable

from chimein.text import split_speaker

MAX_NAME_WORDS = 3
_HEADINGS = {
    "btw",
    "edit",
    "example",
    "fyi",
    "idea",
    "note",
    "ps",
    "question",
    "re",
    "reminder",
    "todo",
    "update",
}


class Speakers:
    """A line is `speaker: text`. Without a label, it is the previous speaker's."""

    def __init__(self, agents: Iterable[str]) -> None:
        self.current = "user"
        self._calls_agent = re.compile(rf"(?:.*\W)?(?:{'|'.join(map(re.escape, agents))})", re.IGNORECASE)

    def split(self, line: str) -> tuple[str, str]:
        line = line.strip().removeprefix("\ufeff")
        if (parts := split_speaker(line)) and self._is_a_name(parts[0]):
            self.current, line = parts
        return self.current, line

    def _is_a_name(self, label: str) -> bool:
        """Both "Ada:" and "hey @ada:" speak to the agent, as on IRC. "Quick question:" is a heading."""
        words = label.split()
        is_a_sentence = len(words) > MAX_NAME_WORDS or (label[0].isupper() and words[-1][0].islower())
        return not (is_a_sentence or words[-1].casefold() in _HEADINGS or self._calls_agent.fullmatch(label))
