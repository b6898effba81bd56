"""Reading who said what from typed lines."""

import re
from collections.abc import Iterable

# A name is at most three words. "12:30", "http://" and "Ada, note this: milk" hold no speaker.
_LABEL = re.compile(r"(?P<speaker>[^\s:：,?!]{1,40}(?: [^\s:：,?!]{1,40}){0,2}) ?[:：](?!//|(?<=\d:)\d)\s*")


class Speakers:
    """A line is `speaker: text`. Without a label, it is the previous speaker's."""

    def __init__(self, agents: Iterable[str]) -> None:
        self.current = "user"
        self._agents = {name.casefold() for name in agents}

    def split(self, line: str) -> tuple[str, str]:
        line = line.strip().removeprefix("\ufeff")
        label = _LABEL.match(line)
        # "Ada: are you there?" speaks to the agent, as on IRC. Nobody can speak for it.
        if label and label["speaker"].casefold() not in self._agents:
            self.current, line = label["speaker"], line[label.end() :]
        return self.current, line
