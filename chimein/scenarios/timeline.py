"""A run as one self-contained HTML page: time runs down, and each speaker and job has a lane."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files

from chimein.core.events import Delegation, Event, Fact, Message, Progress, Result
from chimein.scenarios.report import Report

Lane = tuple[str, str]
"""Its kind and its name, since a person may share a name with an agent or a job."""


@dataclass(frozen=True, slots=True)
class _Row:
    index: int
    event: Event
    lane: Lane
    running: tuple[Lane, ...]


@dataclass(slots=True)
class _Chart:
    report: Report
    lanes: dict[Lane, str] = field(default_factory=dict)
    rows: list[_Row] = field(default_factory=list)

    @property
    def columns(self) -> dict[Lane, int]:
        """People, then agents, then jobs. The first column holds the clock."""
        order = ("person", "agent", "job")
        return {
            lane: n for n, lane in enumerate(sorted(self.lanes, key=lambda lane: order.index(lane[0])), 2)
        }


def timeline(reports: Iterable[Report]) -> str:
    import jinja2

    source = files("chimein.scenarios").joinpath("timeline.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source).render(charts=[_chart(report) for report in reports])


def _chart(report: Report) -> _Chart:
    chart, running = _Chart(report), list[Lane]()
    for index, event in enumerate(report.events):
        if not isinstance(event, Fact | Progress):
            continue
        lane = _lane(event)
        chart.lanes.setdefault(lane, lane[1])
        if isinstance(event, Delegation):
            running.append(job := ("job", event.job))
            chart.lanes[job] = event.to or "no delegate"
        chart.rows.append(_Row(index, event, lane, tuple(running)))
        if isinstance(event, Result):
            running.remove(lane)
    return chart


def _lane(event: Event) -> Lane:
    if isinstance(event, Message):
        return "person", event.speaker
    if isinstance(event, Result | Progress):
        return "job", event.job
    return "agent", getattr(event, "agent", None) or "(room)"
