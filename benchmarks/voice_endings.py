"""Whether the agent waits through a pause and answers a finished turn, beside word rules and fixed waits.

    python -m benchmarks.voice_endings [--model MODEL] [--tuning] [FILE ...]

A FILE has JSON lines, each with a "question" or with "messages" that have a "text". Every second line was
held back while the constants were chosen, and is what is measured unless `--tuning` is given.
"""

import argparse
import json
import random
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import NormalDist

import anyio
import numpy as np
import yaml

from benchmarks.common import SMALL_MODEL
from chimein.core.speech.ending import END_TOKENS, ending_request, wait_after, words_to_judge
from chimein.core.speech.plain import CJK
from chimein.engines import Engine, open_engine
from chimein.voice import VoiceSettings

OWN_CASES = Path(__file__).with_suffix(".yaml")
NAMES = ["Ada"]
CUTS = 3
MOST_LINES, MOST_WORDS = 220, 25
THINKING_PAUSE = 0.9
# Text has no timing, so each pause is tried at these lengths. Half are over 0.5 s, and one in six over 0.9 s.
PAUSES = np.exp([NormalDist(np.log(0.5), 0.6).inv_cdf((each + 0.5) / 200) for each in range(200)])


@dataclass(frozen=True)
class Pause:
    text: str
    is_end: bool
    asked: str = ""
    p_end: float | None = None


def pauses_in(line: str) -> Iterator[Pause]:
    """Without a last mark, which a recogniser would as soon put after a part as after the whole."""
    before, _, line = line.rpartition(" > ")
    asked, line = before * before.endswith("?"), line.rstrip(" .?!。？")
    if " | " in line:
        pieces = line.split(" | ")
        gap = "" if re.search(f"[{CJK}]", line) else " "
        parts = [gap.join(pieces[:count]) for count in range(1, len(pieces) + 1)]
    else:
        ends = [word.end() for word in re.finditer(r"\S*\w", line)][:-1] * (not before)
        cuts = random.Random(line).choices(ends, k=CUTS) if ends else []
        parts = [*(line[:end] for end in sorted(cuts)), line]
    for count, part in enumerate(parts, 1):
        yield Pause(part.rstrip(".,"), count == len(parts), asked)


def lines_in(file: Path) -> list[str]:
    records = [json.loads(line) for line in file.read_text().splitlines()]
    if "question" in records[0]:
        return [record["question"] for record in records]
    said = dict.fromkeys(each["text"] for record in records for each in record["messages"])
    whole = [text for text in said if text.endswith((".", "?")) and 4 <= len(text.split()) <= MOST_WORDS]
    return random.Random(0).sample(whole, min(MOST_LINES, len(whole)))


async def judged(engine: Engine, lines: Iterable[str]) -> list[Pause]:
    pauses, verdicts = [pause for line in lines for pause in pauses_in(line)], {}
    for pause in dict.fromkeys(pauses):
        request = ending_request(words_to_judge(pause.text, NAMES), pause.asked)
        verdicts[pause] = await engine.p_end(request, END_TOKENS)
    return [replace(pause, p_end=verdicts[pause]) for pause in pauses]


def report(name: str, pauses: list[Pause]) -> None:
    ends, usual = np.array([pause.is_end for pause in pauses]), VoiceSettings()
    print(f"\n{name}: {ends.sum()} ends and {(~ends).sum()} pauses")
    print("              outwaits 0.9 s  short wait  cuts at 0.3 s  at 0.6 s  delay at 5%")
    tried = [
        VoiceSettings(
            short_wait=short, wait=short, long_wait=long, dictation_wait=min(long, usual.dictation_wait)
        )
        for short, long in product(np.arange(0.05, 1.5, 0.05), (0.6, 0.9, 1.2, 1.5, 2.0, 3.0))
        if short <= long
    ]
    for policy, cases in ("model", pauses), ("word rules", [replace(each, p_end=None) for each in pauses]):
        waits = _waits(cases, usual)
        outwaits = (waits[~ends] > THINKING_PAUSE).mean() if not ends.all() else np.nan
        # With no marks to go by, the least that the rules ever wait is `wait`.
        short = (waits[ends] <= (usual.short_wait if policy == "model" else usual.wait)).mean()
        curve = _curve((_waits(cases, settings) for settings in tried), ends)
        print(f"{policy:12}{outwaits:16.1%}{short:12.1%}{curve}")
    print(f"{'fixed wait':40}{_curve((np.full(len(ends), wait / 100) for wait in range(300)), ends)}")


def _waits(pauses: list[Pause], settings: VoiceSettings) -> np.ndarray:
    return np.array([wait_after(p.text, settings, p_end=p.p_end, asked=p.asked, names=NAMES) for p in pauses])


def _curve(tried: Iterable[np.ndarray], ends: np.ndarray) -> str:
    """As eot-bench does: the best of the settings at each mean delay, and at 5% false cut-offs."""
    if ends.all():
        return ""
    points = [(waits[ends].mean(), (waits[~ends, None] < PAUSES).mean()) for waits in tried]
    quick, slow = (
        min((cuts for delay, cuts in points if delay <= most), default=np.nan) for most in (0.301, 0.601)
    )
    return f"{quick:15.1%}{slow:10.1%}{min(delay for delay, cuts in points if cuts <= 0.05):11.2f} s"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--tuning", action="store_true")
    options = parser.parse_args()
    sets = {file.name: lines_in(file) for file in options.files} | yaml.safe_load(OWN_CASES.read_text())
    async with await open_engine(options.model) as engine:
        for name, lines in sets.items():
            report(name, await judged(engine, lines[not options.tuning :: 2]))


if __name__ == "__main__":
    anyio.run(main)
