"""Who plays the model's part: a script, or a real model whose outputs are noted as one."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from chimein import parsers
from chimein.actions import SILENCE
from chimein.agents import Delegate
from chimein.core.commands import Route, Summarise, Think
from chimein.core.inputs import Failed, Finished, Generated, Input, Passed, Routed, Unavailable
from chimein.engines import Emit, Engine, Output, Request, ScriptedEngine
from chimein.errors import EngineError, cause_of
from chimein.runtime import effects, memory
from chimein.scenarios.schema import Entry


class Player(Engine):
    """Each call runs to its end at once. The time that it stands for is added to `spent`."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        """The outputs so far."""
        self.spent = 0.0
        self.fault: str | None = None
        """Why it can play no further."""
        self._turn = Entry()

    @abstractmethod
    async def think(self, work: Think, post: effects.Post, look_up: effects.LookUp) -> None: ...

    @abstractmethod
    async def route(self, work: Route, post: effects.Post) -> None: ...

    @abstractmethod
    async def remember(self, work: Summarise) -> tuple[str, ...]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class _VirtualOutput(Output):
    """Reports its waits in place of sleeping through them."""

    spend: Callable[[float], None]

    def chunks(self) -> Iterator[tuple[float, str]]:
        for wait, text in Output.chunks(self):
            self.spend(wait)
            yield 0, text


class Script(Player):
    """Plays entries through the real parsers."""

    name = "scripted"

    def __init__(self, entries: Sequence[Entry]) -> None:
        super().__init__()
        self._script = entries
        self.scripted = not any(entry.routed for entry in entries)

    async def think(self, work: Think, post: effects.Post, look_up: effects.LookUp) -> None:
        """In a routed script, the entry stands for all that the model was asked about the line."""
        if not work.question:
            await effects.think(self, work, post)
        elif (entry := self._take(work.request)) is None:
            post(Failed(work.turn, "The script has run out."))
        elif entry.to:
            self.spent += entry.takes
            post(Routed(work.turn, entry.to, entry.text))
        elif entry.text == SILENCE and work.needs is not None:
            post(Passed(work.turn, effects.NOT_FOR_AGENT))
        else:
            await effects.think(self._playing(entry), replace(work, question=None), post)
        self._turn = self.entries[-1] if self.entries else self._turn

    def next_entry(self, request: Request) -> Entry | None:
        return self._script[len(self.entries)] if len(self.entries) < len(self._script) else None

    async def generate(self, request: Request, emit: Emit) -> bool:
        if (entry := self._take(request)) is None:
            raise EngineError("The script has run out.")
        return await self._playing(entry).generate(request, emit)

    def _take(self, request: Request) -> Entry | None:
        if entry := self.next_entry(request):
            self.entries.append(entry)
        else:
            self.fault = f"the model is asked for output {len(self.entries) + 1}, and the script has run out"
        return entry

    def _playing(self, entry: Entry) -> Engine:
        fields = entry.text, entry.takes, entry.chunk, entry.cut, entry.fails
        return ScriptedEngine([_VirtualOutput(*fields, spend=self._spend)])

    async def route(self, work: Route, post: effects.Post) -> None:
        """The real router needs a model. In its place, the entry says where, or else shared words do."""
        delegates = work.agent.delegates_by_name
        to = self._turn.to if self._turn.given("to") else _by_words(work.question, list(delegates.values()))
        post(Routed(work.turn, to, work.question))

    async def remember(self, work: Summarise) -> tuple[str, ...]:
        return work.memory

    def _spend(self, seconds: float) -> None:
        self.spent += seconds


class Recorder(Player):
    """A real model. It takes no virtual time, so that a result does not depend on the machine's speed."""

    def __init__(self, model: Engine) -> None:
        super().__init__()
        self.name, self.context = model.name, model.context
        self.scripted = model.scripted
        self._model = model

    async def generate(self, request: Request, emit: Emit) -> bool:
        """For delegates and personas. Turns go through `think`."""
        events: list[parsers.Event] = []
        try:
            complete = await self._model.generate(request, events.append)
        except Exception as error:
            self.fault = f"the model failed: {cause_of(error)}"
            raise
        self.entries.append(Entry(text=_as_written(parsers.collect(events)), cut=not complete))
        for event in events:
            emit(event)
        return complete

    async def think(self, work: Think, post: effects.Post, look_up: effects.LookUp) -> None:
        sent: list[Input] = []
        await effects.think(self._model, work, sent.append, look_up)
        self._turn = Entry(routed=True) if work.question else Entry()
        match sent[-1]:
            case Failed(overflow=True):
                pass  # The core shortens the prompt, and asks again.
            case Failed(error=error) | Unavailable(error=error):
                self.fault = f"the model failed: {error}"  # Otherwise it would pass every `never`.
            case Passed():
                self._turn.text = SILENCE
            case Routed(to=to, question=question):
                self._turn.text, self._turn.to = question, to
            case Finished(complete=complete):
                pieces = [each for each in sent if isinstance(each, Generated)]
                events = [
                    (parsers.Reasoning if each.reasoning else parsers.Content)(each.text) for each in pieces
                ]
                self._turn.text, self._turn.cut = _as_written(parsers.collect(events)), not complete
        self.entries += [self._turn] * (not isinstance(sent[-1], Failed | Unavailable))
        for each in sent:
            post(each)

    async def route(self, work: Route, post: effects.Post) -> None:
        def note(signal: Input) -> None:
            if isinstance(signal, Routed):
                self._turn.to = signal.to
            post(signal)

        await effects.route(work, note)

    async def remember(self, work: Summarise) -> tuple[str, ...]:
        return await memory.remember(self._model, work) or work.memory


def _as_written(output: parsers.Parsed) -> str:
    """An output in the format that scripts are parsed in, whatever the model's own."""
    calls = (json.dumps({"name": call.name, "arguments": call.arguments}) for call in output.tool_calls)
    reasoning = f"<think>{output.reasoning}</think>" if output.reasoning else ""
    return reasoning + output.content + "".join(f"<tool_call>{call}</tool_call>" for call in calls)


def _by_words(question: str, delegates: Sequence[Delegate]) -> str | None:
    """A word counts for less the more delegates share it. On a tie, the first without side effects wins."""
    asked = _stems(question)
    shared = [asked & _stems(" ".join([each.name, each.description, *each.examples])) for each in delegates]
    scores = {
        delegate.name: sum(1 / sum(stem in other for other in shared) for stem in stems)
        for delegate, stems in zip(delegates, shared, strict=True)
        if stems or not delegate.side_effects
    }
    return max(scores, key=scores.__getitem__, default=None)


def _stems(text: str) -> set[str]:
    return {word[:4] for word in re.findall(r"[^\W\d_]{4,}", text.casefold())}
