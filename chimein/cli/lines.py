"""Reading who said what from typed lines."""

import re
from collections.abc import Iterable

# A name is at most three words. "12:30", "http://" and "Ada, note this: milk" hold no speaker.
_LABEL = re.compile(r"(?P<speaker>[^\s:：,?!]{1,40}(?: [^\s:：,?!]{1,40}){0,2}) ?[:：](?!//|(?<=\d:)\d)\s*")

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
        label = _LABEL.match(line)
        if label and self._is_a_name(label["speaker"]):
            self.current, line = label["speaker"], line[label.end() :]
        return self.current, line

    def _is_a_name(self, label: str) -> bool:
        """Both "Ada:" and "hey @ada:" speak to the agent, as on IRC. "Quick question:" is a heading."""
        last = label.split()[-1]
        starts_a_sentence = label[0].isupper() and last[0].islower()
        return not (self._calls_agent.fullmatch(label) or last.casefold() in _HEADINGS or starts_a_sentence)
