"""The options that several commands share, and the runtime that they describe."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from typer import Option

from chimein.errors import InputError
from chimein.text import printable

if TYPE_CHECKING:
    from chimein import Agent, Runtime
    from chimein.config import Config
    from chimein.engines import Engine

DEFAULT_ROOM = "lobby"

Model = Annotated[str | None, Option(help="A Hugging Face name, a folder, or a model at --url.")]
Url = Annotated[
    str | None, Option(help="The /v1 base of a vLLM or OpenAI-compatible server, or several with commas.")
]
Name = Annotated[str | None, Option(help="The agent's name.  [default: Ada]")]
Decide = Annotated[
    Literal["blend", "model", "cues"] | None, Option(help="Who decides whether to speak.  [default: blend]")
]
Store = Annotated[
    str | None,
    Option(
        envvar="CHIMEIN_STORE",
        help="A SQLite file or a nats:// URL.  [default: rooms.db in your data folder]",
    ),
]
ConfigFile = Annotated[Path | None, Option("--config", help="A YAML file of agents and settings.")]
Backend = Annotated[
    Literal["auto", "transformers", "vllm", "chat"], Option("--engine", help="What runs the model.")
]
Device = Annotated[
    str | None, Option(help="Where a local model runs: cpu, cuda, cuda:1 or mps.  [default: a GPU with room]")
]
Context = Annotated[
    int | None, Option(min=1, help="Tokens in a prompt and its output.  [default: the model's or server's]")
]
Format = Annotated[str | None, Option(help="The model's output format, such as hermes.  [default: detected]")]
Talkativeness = Annotated[float | None, Option(help="From 0 (only when asked) to 1.  [default: 0.5]")]
WeightsFile = Annotated[Path | None, Option("--weights", help="Cue weights from `chimein fit`.")]
RoomName = Annotated[str, Option("--room", help="The room's name.")]
Json = Annotated[bool, Option("--json", help="Print one JSON event to a line.")]
Why = Annotated[bool, Option("--why", help="Show each decision's probability and reasons.")]
Verbose = Annotated[bool, Option("--verbose", help="Log to standard error.")]


def store_path(store: str | None) -> str:
    from platformdirs import user_data_path

    return store or str(user_data_path("chimein", appauthor=False) / "rooms.db")


def configure_logs(verbose: bool) -> None:
    import logging

    import structlog

    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    logger = logging.getLogger("chimein")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.INFO if verbose else logging.WARNING)
    logger.propagate = False


def given_settings(decide: Decide, talkativeness: Talkativeness, weights: WeightsFile) -> dict[str, Any]:
    """The keywords of `Settings` that the command line sets."""
    from chimein.core.cues import load_weights

    given = {"decide": decide, "talkativeness": talkativeness, "weights": weights and load_weights(weights)}
    return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True, slots=True)
class EngineOptions:
    """Which model to open, and how."""

    model: Model = None
    url: Url = None
    backend: Backend = "auto"
    device: Device = None
    context: Context = None
    format: Format = None

    def over(self, file: Config) -> EngineOptions:
        """These options, with the file's where the command line gives none."""
        theirs: dict[str, Any] = file.engine_options() | {"model": file.model, "url": file.url}
        if self.url:
            theirs.pop("device", None)
        return replace(self, **{name: value for name, value in theirs.items() if not getattr(self, name)})

    async def open(self) -> Engine:
        from chimein.engines import open_engine

        if not self.url:
            name = printable(self.model or "the default model")
            print(f"Loading {name} (the first run downloads it)…", file=sys.stderr)
        return await open_engine(**asdict(self))


@dataclass(frozen=True, slots=True)
class RuntimeOptions:
    """What the command line says. It overrides the config file."""

    model: Model = None
    url: Url = None
    name: Name = None
    decide: Decide = None
    store: Store = None
    config: ConfigFile = None
    backend: Backend = "auto"
    device: Device = None
    context: Context = None
    format: Format = None
    talkativeness: Talkativeness = None
    weights: WeightsFile = None
    verbose: Verbose = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Runtime, list[Agent]]]:
        from chimein import Runtime
        from chimein.config import Config, default_agent, load_config
        from chimein.stores import open_journal

        file = load_config(self.config) if self.config else Config()
        if file.agents and self.name is not None:
            raise InputError("--name cannot be used with a config file that names its agents.")
        agents = file.build_agents() if self.name is None else [default_agent(self.name)]
        settings = file.room_settings() | given_settings(self.decide, self.talkativeness, self.weights)
        Runtime(**settings)  # Bad settings and a bad store are reported before a long download.
        async with open_journal(store := store_path(self.store)):
            pass
        wanted = EngineOptions(self.model, self.url, self.backend, self.device, self.context, self.format)
        async with (
            await wanted.over(file).open() as engine,
            Runtime(engine, store=store, **settings) as runtime,
        ):
            yield runtime, agents


def with_runtime(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of `RuntimeOptions` as options, in place of its first parameter."""
    hints = get_type_hints(RuntimeOptions, include_extras=True)
    shared = [
        inspect.Parameter(
            each.name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=hints[each.name]
        )
        for each in fields(RuntimeOptions)
    ]
    _, *own = inspect.signature(command, eval_str=True).parameters.values()

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(**values: Any) -> None:
        wanted = RuntimeOptions(**{name: values.pop(name) for name in hints})
        configure_logs(wanted.verbose)
        command(wanted, **values)

    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
    return run
