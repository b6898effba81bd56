"""Collects `*.scenario.yaml` files as tests.

Every pytest run in an environment loads this, so the rest of chimein is imported only when a scenario runs.
"""

from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("chimein").addoption(
        "--scenario-models", action="store_true", help="Also run scenarios with no script, on a real model."
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name.endswith((".scenario.yaml", ".scenario.yml")):
        return ScenarioFile.from_parent(parent, path=file_path)
    return None


class ScenarioFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield ScenarioItem.from_parent(self, name=self.path.name.rpartition(".scenario.")[0] or "scenario")


class ScenarioItem(pytest.Item):
    def runtest(self) -> None:
        import anyio

        from chimein.errors import ChimeinError
        from chimein.scenarios import load_scenario, play

        try:
            scenario = load_scenario(self.path)
            if scenario.script is None and not self.config.getoption("scenario_models"):
                pytest.skip("It has no script. To load a real model, pass --scenario-models.")
            report = anyio.run(play, scenario)
        except ChimeinError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if not report.passed:
            pytest.fail(report.explain(), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"scenario: {self.name}"
