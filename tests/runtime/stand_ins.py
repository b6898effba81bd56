"""A model that is no script, so that rooms take the default path: route first, then a plain reply."""

from chimein.engines import Engine, Priority
from chimein.errors import EngineUnavailableError
from chimein.parsers import Content


class Plain(Engine):
    """Writes the next of `replies`. It has no opinion on the runtime's short questions, apart from
    `opinions`, which maps the first word of a question's name to an answer or a function of the text."""

    name = "plain"

    def __init__(self, *replies, chunk=3, **opinions):
        self.replies, self.chunk, self.opinions = list(replies), chunk, opinions
        self.turns, self.summaries = [], []
        self.down = False

    async def generate(self, request, emit):
        if self.down:
            raise EngineUnavailableError("The model cannot be reached.")
        heard = request.messages[-1]["content"]
        if request.priority is Priority.BACKGROUND:
            self.summaries.append(heard)
            text = f"Note {len(self.summaries)}."
        elif request.key.startswith("\n"):
            opinion = self.opinions.get(request.key.split()[0], "")
            text = opinion(heard) if callable(opinion) else opinion
        else:
            self.turns.append(request)
            text = self.replies.pop(0) if self.replies else "Fine."
        for start in range(0, len(text), self.chunk):
            emit(Content(text[start : start + self.chunk]))
        return True

    @property
    def prompt(self):
        return "\n".join(str(message["content"]) for message in self.turns[-1].messages)


async def play(room, *lines, **options):
    """Say each `speaker: text` in turn, and return the stored events that the last one led to."""
    for line in lines:
        events = [event async for event in await room.say(*line.split(": ", 1), **options) if event.seq]
    return events[1:]


def said(events):
    return [event.text for event in events if event.type in ("response", "delegate") and event.text]


def kinds(events):
    return [event.type for event in events]
