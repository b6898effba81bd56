"""Prometheus metrics, worked out from the rooms' events. No label holds a room's or a person's words."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from chimein.core.events import Decision, Delta, Error, Event, Message, Quiet, Result, Silence
from chimein.engines import Engine
from chimein.errors import ChimeinError
from chimein.runtime.room import MAX_WAITING_MESSAGES, Room
from chimein.runtime.subscription import Subscription

SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self, engine: Engine, rooms: Callable[[], Iterable[Room]]) -> None:
        self.failed_at: float | None = None
        """When the latest turn that used the model failed, if it did."""
        self.registry = registry = CollectorRegistry()
        registry.register(_Tokens(engine))
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"chimein_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"chimein_{name}", meaning, registry=registry)

        def seconds(name: str, meaning: str, *labels: str) -> Histogram:
            return Histogram(f"chimein_{name}_seconds", meaning, labels, registry=registry, buckets=SECONDS)

        self._messages = counter("messages", "Messages stored.")
        self._turns = counter("turns", "Turns, by how they ended and why.", "action", "cause")
        self._jobs = counter("jobs", "Jobs that have ended.", "outcome")
        self._decision = seconds("decision", "From a turn's oldest input to its stored outcome.", "action")
        self._first_word = seconds("first_word", "From a turn's oldest input to its first word.")
        self.sockets = gauge("sockets", "Open WebSockets.")
        gauge("open_rooms", "Rooms in memory.").set_function(lambda: sum(1 for _ in rooms()))
        gauge("queue_depth", "Inputs waiting for a turn.").set_function(
            lambda: sum(room.backlog for room in rooms())
        )

    async def follow(self, events: Subscription, agents: Iterable[str]) -> None:
        """Count one room's events until it closes."""
        waits = {agent: _Wait() for agent in agents}
        with suppress(ChimeinError):  # Whoever is using the room is told.
            async for event in events:
                self._count(event, waits)

    def _count(self, event: Event, waits: dict[str, _Wait]) -> None:
        match event:
            case Message():
                self._messages.inc()
                for wait in waits.values():
                    wait.inputs.append((event.seq, event.at))
            case Result() | Quiet() if event.agent in waits:
                waits[event.agent].inputs.append((event.seq, event.at))
                if isinstance(event, Result):
                    self._jobs.labels(event.outcome).inc()
            case Delta() if (wait := waits[event.agent]).inputs and not wait.speaking:
                wait.speaking = True
                self._first_word.observe(event.at - wait.inputs[0][1])
            case Decision() | Error() if event.agent:
                self._turns.labels(event.type, _cause(event)).inc()
                if (began := waits[event.agent].end(event.upto)) is not None:
                    self._decision.labels(event.type).observe(event.at - began)
                if not isinstance(event, Silence) or event.by_model:
                    self.failed_at = time.monotonic() if isinstance(event, Error) else None


class _Wait:
    """The `seq` and time of each input that one agent has yet to deal with."""

    def __init__(self) -> None:
        self.inputs: deque[tuple[int, float]] = deque(maxlen=MAX_WAITING_MESSAGES)
        self.speaking = False

    def end(self, upto: int) -> float | None:
        """When the oldest input of the turn that has just ended arrived."""
        self.speaking, taken = False, []
        while self.inputs and self.inputs[0][0] <= upto:
            taken.append(self.inputs.popleft()[1])
        return min(taken, default=None)


class _Tokens(Collector):
    def __init__(self, engine: Engine) -> None:
        self._usage = engine.usage

    def collect(self) -> Iterator[CounterMetricFamily]:
        yield CounterMetricFamily("chimein_prompt_tokens", "Tokens in prompts.", self._usage.prompt_tokens)
        yield CounterMetricFamily("chimein_cached_tokens", "Those found cached.", self._usage.cached_tokens)


def _cause(turn: Decision | Error) -> str:
    """Causes and reasons are the runtime's own phrases, so there are few of them."""
    if isinstance(turn, Error):
        return "the turn failed"
    return turn.cause if isinstance(turn, Silence) else next(iter(turn.reasons), "")
