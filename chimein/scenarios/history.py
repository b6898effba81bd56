"""Turns a stored room into a scenario.

A journal holds neither the room's settings nor the model's raw outputs. So the messages are replayed against
a stand-in that gives back the stored decisions, and the scenario is what that replay asked for and produced.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal

from chimein.actions import SILENCE, Action, ActionKind, to_token_form
from chimein.agents import Delegate
from chimein.config.document import Document
from chimein.core.events import (
    Announcement,
    Approval,
    ApprovalRequest,
    Configured,
    Delegation,
    Edited,
    Error,
    Event,
    Fact,
    Message,
    Notice,
    Response,
    Result,
    Silence,
)
from chimein.engines import Request
from chimein.errors import InputError
from chimein.scenarios.players import Script
from chimein.scenarios.report import Report
from chimein.scenarios.runner import Run
from chimein.scenarios.schema import Configure, Entry, Scenario
from chimein.scenarios.simulation import exact
from chimein.scenarios.writing import flow, script_lines

_Turn = Silence | Response | Delegation | Error
_Cause = Message | Edited | Notice | Announcement | Configured
"""What comes from outside the room, and so needs a step."""
_EXPECTED_FIELDS = {
    "silence": ("agent",),
    "response": ("agent", "text"),
    "delegate": ("agent", "to", "text", "question"),
    "result": ("ok", "text"),
    "error": ("text",),
}
_SHORTEST_WAIT = 0.01


def from_history(facts: Sequence[Fact]) -> str:
    """A scenario, as YAML, that replays a room's facts and passes."""
    if not any(isinstance(fact, _Cause) and _step(fact, set()) for fact in facts):
        raise InputError("The room has no messages to make a scenario from.")
    history = _History(facts)
    # In a thread of its own, since the caller may be inside an event loop.
    with start_blocking_portal() as portal:
        attempts = []
        for decide, routed in (("blend", False), ("blend", True), ("model", False)):
            attempts.append(portal.call(history.rewrite, decide, routed))
            if not attempts[-1][0]:
                break
        return min(attempts, key=lambda attempt: attempt[0])[1]


class _History:
    def __init__(self, facts: Sequence[Fact]) -> None:
        self.facts = facts
        self.moments = _moments(facts)

    async def rewrite(self, decide: str, routed: bool) -> tuple[int, str]:
        """How many events the replay under this policy loses, and its scenario."""
        head = {"room": self.facts[0].room, "decide": decide}
        agents = list(self._agents())
        data = head | {"agents": agents, "steps": [step for _, step in self._steps()]}
        player = _StandIn(self, decide, routed)
        player.run = Run(Scenario.from_document(Document(Path("history"), data)), player)
        report = await player.run.play()
        steps, lost = self._judged_steps(report)
        lines = [f"{key}: {flow(value)}" for key, value in head.items()]
        lines += ["agents:"] * bool(agents)
        for agent in agents:
            lines.append(f"  - name: {flow(agent['name'])}")
            lines += ["    delegates:"] * bool(agent["delegates"])
            lines += [f"      - {flow(delegate)}" for delegate in agent["delegates"]]
        return lost, "\n".join([*lines, *script_lines(report.script), "steps:", *steps, ""])

    def _steps(self) -> Iterator[tuple[float, dict[str, Any]]]:
        now, edited = 0.0, {fact.id for fact in self.facts if isinstance(fact, Edited)}
        for fact in self.facts:
            if (moment := self.moments[fact.seq]) > now and isinstance(fact, _Cause | Result):
                yield now, {"wait": exact(moment - now)}
                now = moment
            if isinstance(fact, _Cause) and (step := _step(fact, edited)):
                yield now, step

    def _judged_steps(self, replay: Report) -> tuple[list[str], int]:
        """Each stored event becomes an `expect` if the replay has it too, and a comment if not."""
        stored = Counter(_expectations((self.moments[fact.seq], fact) for fact in self.facts))
        # Within a moment, messages come first, then expectations, and then the wait for the next.
        rows = [(at, 2 * ("wait" in step), f"  - {flow(step)[1:-1]}") for at, step in self._steps()]
        for at, wanted in _expectations((exact(event.at), event) for event in replay.events):
            if stored[at, wanted]:
                stored[at, wanted] -= 1
                rows.append((at, 1, f"  - expect: {wanted}"))
        rows += [(at, 1, f"  # Stored, but not reproduced: {wanted}") for at, wanted in stored.elements()]
        return [line for *_, line in sorted(rows, key=lambda row: row[:2])], stored.total()

    def _agents(self) -> Iterator[dict[str, Any]]:
        results = {fact.job: fact for fact in self.facts if isinstance(fact, Result)}
        approved = {fact.job: fact for fact in self.facts if isinstance(fact, Approval)}
        asking = {fact.to for fact in self.facts if isinstance(fact, ApprovalRequest)}
        end = max(self.moments.values()) + 1
        agents: dict[str, dict[str | None, list[dict[str, Any]]]] = {}
        for fact in self.facts:
            if isinstance(fact, _Turn | Notice | Announcement) and fact.agent:
                answers = agents.setdefault(fact.agent, defaultdict(list))
                if isinstance(fact, Delegation):
                    result = results.get(fact.job)
                    began = self.moments[approved.get(fact.job, fact).seq]
                    takes = (self.moments[result.seq] if result else end) - began
                    ran = not (result and result.unapproved)
                    answers[fact.to] += [_ending(result) | {"takes": exact(takes)}] * ran
        for name, answers in agents.items():
            delegates = [
                _delegate(to, each or [{"answer": ""}], None in answers, to in asking)
                for to, each in answers.items()
                if to
            ]
            yield {"name": name, "delegates": delegates}


class _StandIn(Script):
    """Answers each turn with what that agent decided at that moment, or else with silence."""

    run: Run

    def __init__(self, history: _History, decide: str, routed: bool) -> None:
        super().__init__(())
        self.scripted = not routed
        results = {fact.seq for fact in history.facts if isinstance(fact, Result) and not fact.unapproved}
        self._turns: dict[tuple[float, str | None], list[Entry]] = defaultdict(list)
        for before, fact in pairwise(history.facts):
            by_cues = isinstance(fact, Silence) and not fact.by_model and decide == "blend"
            is_stock = (
                isinstance(fact, Response) and not fact.by_model and (routed or fact.upto not in results)
            )
            if isinstance(fact, _Turn) and not by_cues and not is_stock:
                entries, entry = self._turns[history.moments[fact.seq], fact.agent], _entry(fact)
                if routed and isinstance(fact, Delegation):
                    entry.text = fact.question
                if isinstance(fact, Error) and isinstance(before, Response) and before.upto == fact.upto:
                    # One output failed, and the response is what the room made of that.
                    failed = entries.pop() if entries else entry
                    entry.text = failed.text if failed.cut else ""
                entries.append(entry)

    def next_entry(self, request: Request) -> Entry:
        agent = request.key.removeprefix(f"{self.run.room.name}\n").rpartition("\n")[0]
        waiting = self._turns[exact(self.run.room.now), agent]
        entry = waiting.pop(0) if waiting else Entry(text=SILENCE)
        entry.routed = not self.scripted
        return entry


def _moments(facts: Sequence[Fact]) -> dict[int, float]:
    """When each fact happens in the replay, by `seq`.

    The messages that one turn took are said together, and the turn follows at once. That keeps each answer
    with its question, whatever the model's speed was.
    """
    turn_ends = {fact.upto for fact in facts if isinstance(fact, _Turn)}
    started = {fact.job: fact.seq for fact in facts if isinstance(fact, Delegation)}
    moments: dict[int, float] = {}
    now, in_burst = 0.0, True
    for fact in facts:
        if isinstance(fact, _Turn):
            moments[fact.seq] = moments.get(fact.upto, now)
        elif isinstance(fact, Result) and fact.unapproved and fact.outcome == "cancelled":
            moments[fact.seq] = now
        elif isinstance(fact, Result) and fact.to is None:
            moments[fact.seq] = moments.get(started.get(fact.job, 0), now)
        else:
            if isinstance(fact, Result) or (isinstance(fact, _Cause) and not in_burst):
                now = exact(max(now + _SHORTEST_WAIT, round(fact.at - facts[0].at, 2)))
                in_burst = isinstance(fact, _Cause)
            moments[fact.seq] = now
        in_burst = in_burst and fact.seq not in turn_ends
    return moments


def _expectations(events: Iterable[tuple[float, Event]]) -> Iterator[tuple[float, str]]:
    for at, event in events:
        if event.type in _EXPECTED_FIELDS:
            yield at, flow({name: getattr(event, name) for name in ("type", *_EXPECTED_FIELDS[event.type])})


def _step(fact: _Cause, edited: set[str]) -> dict[str, Any] | None:
    """None for what has been deleted. A schedule is replayed as the notices that it gave."""
    match fact:
        case Configured():
            return {"configure": {name: getattr(fact, name) for name in Configure.model_fields}}
        case Message():
            return (
                None if fact.deleted else {"say": _say(fact) | ({"id": fact.id} if fact.id in edited else {})}
            )
        case _ if not fact.text:
            return None
        case Edited():
            return {"edit": {"id": fact.id, "text": fact.text}}
    return {"notify" if isinstance(fact, Notice) else "announce": {"text": fact.text, "agent": fact.agent}}


def _say(message: Message) -> dict[str, Any]:
    """Images are left out: the script does not look at them, and a few would fill the file."""
    details = {
        name: value
        for name in ("user", "bot", "backlog", "reply_to", "mentions")
        if (value := getattr(message, name))
    }
    return {"speaker": message.speaker, "text": message.text or "(an image)", **details}


def _entry(turn: _Turn) -> Entry:
    match turn:
        case Silence():
            return Entry(text=SILENCE)
        case Error():
            return Entry(fails=turn.text)
        case Response():
            return Entry(text=to_token_form(Action(ActionKind.RESPONSE, turn.text)), cut=turn.cut)
        case Delegation():
            return Entry(
                text=to_token_form(Action(ActionKind.DELEGATE, turn.text, turn.question)), to=turn.to
            )


def _ending(result: Result | None) -> dict[str, Any]:
    if result is None:
        return {"fails": "The job was still running when the history ended."}
    return {{"answered": "answer", "declined": "declines"}.get(result.outcome, "fails"): result.text}


def _delegate(
    name: str, answers: list[dict[str, Any]], may_be_passed_over: bool, asks: bool
) -> dict[str, Any]:
    delegate: dict[str, Any] = {"name": name, "description": "Replays stored results."}
    if (longest := max(answer.get("takes", 0) for answer in answers)) >= Delegate.timeout:
        delegate["timeout"] = longest + 1
    if asks:
        delegate["side_effects"] = True
    elif may_be_passed_over:  # Otherwise an only delegate gets every question.
        delegate |= {"side_effects": True, "approval": False}
    return delegate | (answers[0] if len(answers) == 1 else {"answers": answers})
