"""What a config file may say, and the agents and settings that it stands for."""

from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from chimein.agents import Agent, Delegate, calculator
from chimein.config.canned import ENDINGS, Canned, CannedAnswer
from chimein.config.code import import_function
from chimein.config.section import File, Names, Seconds, Section, problem
from chimein.prompts.template import Thinking
from chimein.runtime.cues import load_weights
from chimein.runtime.settings import Settings


class DelegateConfig(CannedAnswer):
    """Whom an agent may ask: `calculator`, a `module:function`, a model, or canned answers."""

    short_form = "function"

    name: str | None = None
    description: str | None = None
    """What it answers. By default, the function's docstring."""
    examples: Names | None = None
    """Questions that it suits."""
    timeout: Seconds | None = None
    idempotent: bool | None = None
    """Whether a job that a restart interrupted may be run again."""
    side_effects: bool | None = None
    """If so, it gets only the questions that clearly match it."""
    function: str | None = None
    """`calculator` or `module:function`."""
    answers: list[CannedAnswer] | None = Field(default=None, min_length=1)
    """One for each job, in order. The last is repeated."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return super().expand("calculator" if data == {"name": "calculator"} else data)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        self.need_one_of("a delegate", "function", "answers", *ENDINGS)
        if self.function is None and not (self.name and self.description):
            raise problem("this delegate needs a name and a description.")
        if self.takes and not self.given(*ENDINGS):
            raise problem("takes goes beside a canned answer.", "takes")
        return self

    def build(self, folder: Path) -> Delegate:
        options = self.given(*_keywords(Delegate, but="function"))
        source: Callable[..., Any] | Delegate
        if self.function is None:
            source = Canned(self.answers or [self])
        else:
            source = calculator if self.function == "calculator" else import_function(self.function, folder)
        return replace(source, **options) if isinstance(source, Delegate) else Delegate(source, **options)


class AgentConfig(Section):
    """A participant that a model plays."""

    short_form = "name"

    name: str
    instructions: str | None = None
    delegates: list[DelegateConfig] = Field(default=[])
    aliases: Names | None = None
    """Other names that people call it by."""
    talkativeness: float | None = Field(default=None, ge=0, le=1)
    """From 0 (only when asked) to 1. By default, the room's."""
    thinking: Thinking = False
    """Whether a model that can reason does so, or with how much effort."""
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    check_in_after: Seconds | None = None
    """Seconds of quiet after which it may speak unasked."""

    @field_validator("thinking", mode="wrap")
    @classmethod
    def _names_every_choice(cls, value: Any, validate: Callable[[Any], Thinking]) -> Thinking:
        try:
            return validate(value)
        except ValidationError:
            raise problem(f"thinking is true, false, low, medium or high, not {value!r:.60}.") from None


class Config(File):
    """A model, its agents, and how their rooms behave."""

    model: str | None = None
    """A Hugging Face name, a folder, or a model at `url`."""
    url: str | None = None
    """The /v1 base of a vLLM or OpenAI-compatible server."""
    agents: list[AgentConfig] = Field(default=[])
    decide: str | None = Field(default=None, examples=["blend", "model", "cues"])
    """Who decides whether to speak: `blend`, `model`, `cues`, or a policy as `module:function`."""
    talkativeness: float | None = Field(default=None, ge=0, le=1)
    """From 0 (only when asked) to 1."""
    weights: str | None = None
    """A file of cue weights from `chimein fit`."""
    history_tokens: int | None = None
    """Past about this many, the older half of the conversation is summarised."""
    max_restarts: int | None = None
    """How often a reply that has not begun is dropped for a newer message."""
    max_jobs: int | None = None
    """Jobs running at once."""
    max_depth: int | None = None
    """Delegations in a row for one question."""
    max_agent_run: int | None = None
    """Lines by agents since a person spoke, after which they stop answering agents and bots."""
    check_ins_per_hour: int | None = None
    stale_after: Seconds | None = None
    """Seconds after which a reopened room leaves an old message unanswered."""

    @classmethod
    def read(cls, path: str | Path) -> Self:
        config = super().read(path)
        if config.model and (folder := config._folder / config.model).is_dir():
            config.model = str(folder.resolve())
        return config

    def build_agents(self) -> list[Agent]:
        """New agents, none if the file names none. This imports any `module:function`."""
        agents: list[Agent] = []
        for index, agent in enumerate(self.agents):
            delegates = []
            for place, delegate in enumerate(agent.delegates):
                with self.document.blame("agents", index, "delegates", place):
                    delegates.append(delegate.build(self._folder))
            if agent.name.casefold() in (other.name.casefold() for other in agents):
                raise self.document.error(f"two agents are named {agent.name!r}.", "agents", index)
            with self.document.blame("agents", index):
                agents.append(Agent(**agent.given(*_keywords(Agent, but="delegates")), delegates=delegates))
        return agents

    def room_settings(self) -> dict[str, Any]:
        """The keywords of `Settings` that the file sets."""
        settings = self.given(*_keywords(Settings))
        for name, value in settings.items():
            with self.document.blame(name):
                if name == "weights":
                    settings[name] = load_weights(self._folder / value)
                elif name == "decide" and ":" in value:
                    settings[name] = import_function(value, self._folder)
                Settings(**{name: settings[name]})
        return settings

    @property
    def _folder(self) -> Path:
        return self.document.path.parent


def _keywords(kind: type, but: str = "") -> list[str]:
    return [field.name for field in fields(kind) if field.init and field.name != but]
