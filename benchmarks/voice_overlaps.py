"""Balanced accuracy of `classify_overlap`, beside the word counts that other frameworks use.

    python -m benchmarks.voice_overlaps FILE

Each line of FILE is `{"saying", "heard", "label"}`, where the label is `backchannel` or `interrupt`.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from chimein.voice import classify_overlap

RULES: dict[str, Callable[[str, str], bool]] = {
    "classify_overlap": lambda saying, heard: classify_overlap(saying, heard) == "interrupt",
    "two words or more": lambda saying, heard: len(heard.split()) >= 2,
}

if __name__ == "__main__":
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines()]
    for name, interrupts in RULES.items():
        caught, kept = (
            mean(interrupts(row["saying"], row["heard"]) == wanted for row in rows if row["label"] == label)
            for label, wanted in (("interrupt", True), ("backchannel", False))
        )
        print(f"{name}: {(caught + kept) / 2:.1%} (interruptions {caught:.1%}, backchannels {kept:.1%})")
