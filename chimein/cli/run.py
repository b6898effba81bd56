"""`chimein run`, which plays scenarios, and `chimein schema`, which describes their files."""

import json
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from chimein.cli import options
from chimein.cli.display import show
from chimein.cli.outputs import prepare_output, write_output
from chimein.errors import InputError
from chimein.text import printable

if TYPE_CHECKING:
    from chimein.engines import Engine
    from chimein.scenarios import Report, Scenario


def run(
    files: Annotated[list[Path], typer.Argument(help="Scenario files, or folders of *.scenario.yaml.")],
    as_json: options.Json = False,
    model: options.Model = None,
    url: options.Url = None,
    backend: options.Backend = "auto",
    device: options.Device = None,
    context: options.Context = None,
    format: options.Format = None,
    record: Annotated[
        bool, typer.Option("--record", help="Play a real model, and save its outputs as the file's script.")
    ] = False,
    repeat: Annotated[int, typer.Option(min=1, help="Play each file this often, for a pass rate.")] = 1,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a timeline page here.")] = None,
) -> None:
    """Play scenarios. Exit 0 if all pass, 1 if one fails, and 2 if a file is bad."""
    import anyio

    from chimein import scenarios

    if record and repeat > 1:
        raise InputError("--record saves one run, so it cannot be used with --repeat.")
    paths = [found for path in files for found in _scenario_files(path)]
    for output in filter(None, (junit, html)):
        if output.suffix in (".yaml", ".yml"):  # `--html *.yaml` would write over the first of them.
            raise InputError(f"--junit and --html take a file to write, and {output} looks like a scenario.")
        prepare_output(output, paths)
    options.configure_logs(verbose=False)
    batch = _Batch(
        options.EngineOptions(model, url, backend, device, context, format), as_json, record, repeat
    )
    anyio.run(batch.play_all, paths)
    if junit:
        write_output(junit, scenarios.junit(batch.reports, batch.bad_files))
    if html:
        write_output(html, scenarios.timeline(batch.reports))
    raise typer.Exit(2 if batch.bad_files else int(not all(report.passed for report in batch.reports)))


def schema(kind: Annotated[Literal["scenario", "config"], typer.Argument()] = "scenario") -> None:
    """Print the JSON Schema of scenario or config files, for editors."""
    from chimein.config import Config
    from chimein.scenarios import Scenario

    typer.echo(json.dumps((Scenario if kind == "scenario" else Config).model_json_schema(), indent=2))


@dataclass
class _Batch:
    wanted: options.EngineOptions
    as_json: bool
    record: bool
    repeat: int
    reports: list[Report] = field(default_factory=list)
    bad_files: dict[Path, str] = field(default_factory=dict)
    _loaded: tuple[options.EngineOptions, Engine] | None = None
    _open: AsyncExitStack = field(default_factory=AsyncExitStack)

    async def play_all(self, paths: list[Path]) -> None:
        async with self._open:
            for path in paths:
                try:
                    await self._play(path)
                except InputError as error:
                    self.bad_files[path] = str(error)
                    typer.echo(f"Error: {printable(str(error))}", err=True)

    async def _play(self, path: Path) -> None:
        from chimein.scenarios import load_scenario, play

        scenario = load_scenario(path)
        engine = await self._engine(scenario) if self.record or scenario.script is None else None
        reports = [await play(scenario, engine) for _ in range(self.repeat)]
        self.reports += reports
        for report in reports if self.as_json else ():
            for event in report.events:
                show(event, as_json=True)
        failed = [report for report in reports if not report.passed]
        if failed or self.repeat == 1:
            self._tell((failed or reports)[0].explain())
        if self.repeat > 1:
            passed = self.repeat - len(failed)
            self._tell(
                printable(f"{path}: passed {passed} of {self.repeat} runs ({passed / self.repeat:.0%})")
            )
        if self.record:
            self._save(scenario, reports[0])

    async def _engine(self, scenario: Scenario) -> Engine:
        """One model is loaded at a time, and kept for as long as the files ask for it."""
        wanted = self.wanted.over(scenario)
        if self._loaded is None or self._loaded[0] != wanted:
            self._loaded = None
            await self._open.aclose()
            self._loaded = wanted, await self._open.enter_async_context(await wanted.open())
        return self._loaded[1]

    def _save(self, scenario: Scenario, report: Report) -> None:
        from chimein.scenarios import write_script

        if report.passed or (scenario.script is None and report.script):
            write_script(scenario, report.script)
            self._tell(f"Recorded {len(report.script)} of the model's outputs as the script.")
        else:
            self._tell("The run failed, so the file is unchanged.")

    def _tell(self, text: str) -> None:
        typer.echo(text, err=self.as_json)


def _scenario_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := sorted([*path.rglob("*.scenario.yaml"), *path.rglob("*.scenario.yml")])):
        raise InputError(f"{path} holds no *.scenario.yaml files.")
    return found
