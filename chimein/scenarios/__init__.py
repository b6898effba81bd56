"""Scenarios: conversations on a virtual clock, tested like code."""

from pathlib import Path

import anyio

from chimein.engines import Engine, open_engine
from chimein.scenarios.history import from_history
from chimein.scenarios.players import Recorder, Script
from chimein.scenarios.report import Failure, Report, junit
from chimein.scenarios.runner import Run
from chimein.scenarios.schema import Scenario
from chimein.scenarios.timeline import timeline
from chimein.scenarios.writing import write_script

__all__ = [
    "Failure",
    "Report",
    "Scenario",
    "from_history",
    "junit",
    "load_scenario",
    "play",
    "run_scenario",
    "timeline",
    "write_script",
]


def load_scenario(path: str | Path) -> Scenario:
    """Read and check a file. A fault in it is an `InputError` that names the line."""
    return Scenario.read(path)


async def play(scenario: Scenario, engine: Engine | None = None) -> Report:
    """Run a scenario once, with `engine` as the model, or else the script, or else the file's model."""
    if engine is not None:
        return await Run(scenario, Recorder(engine)).play()
    if scenario.script is not None:
        return await Run(scenario, Script(scenario.script)).play()
    async with await open_engine(scenario.model, url=scenario.url, **scenario.engine_options()) as opened:
        return await play(scenario, opened)


def run_scenario(path: str | Path) -> Report:
    """Load a file and play it, from code that is not async."""
    return anyio.run(play, load_scenario(path))
