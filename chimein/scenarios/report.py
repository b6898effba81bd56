"""How a run went, as data and as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from chimein.core.events import Event, Fact
from chimein.prompts.escaping import clip
from chimein.scenarios.schema import Entry
from chimein.scenarios.writing import flow, visible

EVENTS_BEFORE, EVENTS_AFTER = 12, 5
SHOWN_CHARACTERS = 200
_SHOWN_FIELDS = (
    *("speaker", "user", "agent", "to", "job", "by", "ok", "outcome", "text", "question", "action"),
    *("cause", "heard", "cut", "every", "instructions", "talkativeness", "timezone"),
)


@dataclass(frozen=True, slots=True)
class Failure:
    line: int
    problem: str
    at: float
    position: int
    """How many events there had been."""


@dataclass(frozen=True, slots=True)
class Report:
    path: Path
    events: Sequence[Event]
    failure: Failure | None
    matched: Mapping[int, int]
    """For each event that an `expect` matched, by its index, that step's line."""
    script: Sequence[Entry]
    """The model's outputs."""

    @property
    def passed(self) -> bool:
        return self.failure is None

    @property
    def verdict(self) -> str:
        if self.failure:
            return visible(f"{self.path}:{self.failure.line}: {self.failure.problem}")
        return visible(f"{self.path}: passed")

    def check(self) -> None:
        """Raise `AssertionError`, with the explanation, unless it passed."""
        if not self.passed:
            raise AssertionError(self.explain())

    def explain(self) -> str:
        """The verdict and, for a failure, the events around it."""
        if (failure := self.failure) is None:
            return self.verdict
        # Pieces of streams would crowd out the rest.
        shown = [i for i, event in enumerate(self.events) if isinstance(event, Fact) or i in self.matched]
        before = [index for index in shown if index < failure.position]
        lines = [f"{'…':>12}"] * (len(before) > EVENTS_BEFORE)
        lines += map(self._row, before[-EVENTS_BEFORE:])
        lines.append(f"{failure.at:10.2f} s  >>> line {failure.line} fails")
        lines += map(self._row, shown[len(before) :][:EVENTS_AFTER])
        return "\n".join([self.verdict, *lines])

    def _row(self, index: int) -> str:
        fields = self.events[index].to_dict()
        shown = {
            name: clip(value, SHOWN_CHARACTERS) if isinstance(value, str) else value
            for name in _SHOWN_FIELDS
            if (value := fields.get(name)) is not None and (value or name != "cut")
        }
        met = f"  (met line {self.matched[index]})" if index in self.matched else ""
        return f"{fields['at']:10.2f} s  {fields['type']:<8} {flow(shown)}{met}"


def junit(reports: Iterable[Report], bad_files: Mapping[Path, str] = {}) -> str:
    """JUnit XML with a case for each run. A file that could not be run is a case with an error."""
    suite = ElementTree.Element("testsuite", name="chimein")

    def case(path: Path) -> ElementTree.Element:
        return ElementTree.SubElement(suite, "testcase", classname="chimein", name=visible(str(path)))

    for report in reports:
        element = case(report.path)
        if not report.passed:
            ElementTree.SubElement(element, "failure", message=report.verdict).text = report.explain()
    for path, problem in bad_files.items():
        ElementTree.SubElement(case(path), "error", message=visible(problem))
    for total, found in (("tests", "*"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(total, str(len(suite.findall(found))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"
