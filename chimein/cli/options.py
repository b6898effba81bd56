"""The options that several commands share, and the runtime that they describe."""

from __future__ import annotations

import inspect
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_type_hints

from typer import Option

from chimein.errors import InputError

if TYPE_CHECKING:
    from chimein import Agent, Runtime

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
    talkativeness: Talkativeness = None
    weights: WeightsFile = None
    verbose: Verbose = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Runtime, list[Agent]]]:
        from chimein import Agent, Runtime, calculator, open_engine
        from chimein.runtime.stores import open_journal

        model, url, agents, settings = self._merged()
        if agents and self.name:
            raise InputError("--name cannot be used with a config file that names its agents.")
        agents = agents or [Agent("Ada" if self.name is None else self.name, delegates=[calculator])]
        Runtime(**settings)  # Bad settings and a bad store are reported before a long download.
        async with open_journal(store := store_path(self.store)):
            pass
        async with AsyncExitStack() as stack:
            if not url:
                print(
                    f"Loading {model or 'the default model'} (the first run downloads it)…", file=sys.stderr
                )
            engine = await stack.enter_async_context(await open_engine(model, url=url, backend=self.backend))
            yield await stack.enter_async_context(Runtime(engine, store=store, **settings)), agents

    def _merged(self) -> tuple[str | None, str | None, list[Agent], dict[str, Any]]:
        from chimein.runtime.cues import load_weights

        given = {
            "decide": self.decide,
            "talkativeness": self.talkativeness,
            "weights": self.weights and load_weights(self.weights),
        }
        settings = {name: value for name, value in given.items() if value is not None}
        if self.config is None:
            return self.model, self.url, [], settings
        from chimein.config import load_config

        file = load_config(self.config)
        return (
            self.model or file.model,
            self.url or file.url,
            file.build_agents(),
            file.room_settings() | settings,
        )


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
