"""Runs the benchmarks. A ratio above 1 means that chimein is ahead."""

import argparse
import json
import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module

SUITES = (
    "silent_pass",
    "decode",
    "start",
    "embedded",
    "overhead",
    "footprint",
    "parsers",
    "server",
    "on_vllm",
    "voice",
    "rooms",
    "answers",
    "delegate_note",
    "recall",
    "precision",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)"
    )
    parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer rounds")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {', '.join(unknown)}")
    rows, failed = {}, False
    for suite in options.suites or SUITES:
        print(f"Running {suite}…", file=sys.stderr)
        try:
            with redirect_stdout(sys.stderr):
                rows |= import_module(f"benchmarks.{suite}").run(options.quick)
        except Exception:  # One peer that will not install should not cost the other figures.
            traceback.print_exc()
            failed = True
    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        print(f"{'':<56}{'ours':>11}{'peer':>11}{'ratio':>8}  unit")
        for name, row in rows.items():
            print(f"{name:<56}{row['ours']:>11.4g}{row['peer']:>11.4g}{row['ratio']:>8.2f}  {row['unit']}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
