"""Runs as one self-contained HTML page: time runs down, and each speaker and delegate has a lane."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files

from chimein.core import events
from chimein.core.events import Delegation, Event, Fact, Progress, Result
from chimein.scenarios.report import Report

MAX_LANES = 6
"""Past this many, the delegates share a lane, and then the people do, so that the agent's stays in view."""

Lane = tuple[str, str]
"""Its kind and its name, since a person may share a name with an agent or a delegate."""

_KINDS = ("person", "program", "agent", "job")
_FROM_PROGRAM = events.Bulletin | events.Scheduled | events.Unscheduled | events.Deleted | events.Configured


@dataclass(frozen=True, slots=True)
class _Row:
    index: int
    event: Event
    lane: Lane
    running: tuple[Lane, ...]
    started: Lane | None


@dataclass(slots=True)
class _Chart:
    report: Report
    rows: list[_Row] = field(default_factory=list)

    @property
    def columns(self) -> dict[Lane, int]:
        """The first column holds the clock."""
        seen = dict.fromkeys(lane for row in self.rows for lane in (row.lane, *row.running))
        places = {lane: lane for lane in sorted(seen, key=lambda lane: _KINDS.index(lane[0]))}
        for kind in ("job", "person"):
            if len(set(places.values())) > MAX_LANES:
                places |= {lane: (kind, "") for lane in places if lane[0] == kind}
        order = list(dict.fromkeys(places.values()))
        return {lane: order.index(place) + 2 for lane, place in places.items()}


def timeline(reports: Iterable[Report]) -> str:
    import jinja2

    source = files("chimein.scenarios").joinpath("timeline.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source).render(charts=[_chart(report) for report in reports])


def _chart(report: Report) -> _Chart:
    chart, running = _Chart(report), dict[str, Lane]()
    for index, event in enumerate(report.events):
        if not isinstance(event, Fact | Progress):
            continue
        started = None
        if isinstance(event, Delegation):
            started = running[event.job] = "job", event.to or "no delegate"
        lane = running.get(event.job) if isinstance(event, Result | Progress) else None
        busy = tuple(dict.fromkeys(running.values()))
        chart.rows.append(_Row(index, event, lane or _lane(event), busy, started))
        if isinstance(event, Result):
            running.pop(event.job, None)
    return chart


def _lane(event: Event) -> Lane:
    if isinstance(event, events.Message | events.Edited):
        return "person", event.speaker
    if isinstance(event, events.Approval):
        return "person", event.by
    if isinstance(event, _FROM_PROGRAM) or not (agent := getattr(event, "agent", None)):
        return "program", "room"
    return "agent", agent
