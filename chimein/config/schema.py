"""What a config file may say, and the agents and settings that it stands for."""

import os
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from chimein import parsers
from chimein.agents import Agent, Delegate, calculator
from chimein.config.delegates import DelegateConfig
from chimein.config.document import Document, Null
from chimein.config.references import import_agent, import_function, is_reference, resolve_model
from chimein.config.section import File, Names, Seconds, Section, ThinkingChoice, problem
from chimein.core.cues import load_weights
from chimein.core.settings import Settings
from chimein.core.speech.settings import VoiceSettings

DEFAULT_NAME = "Ada"
# Keys whose text is handed to the operating system, which takes no NUL character.
_FOR_THE_SYSTEM = {"model", "url", "device", "weights", "command", "cwd", "env"}


def default_agent(name: str = DEFAULT_NAME) -> Agent:
    return Agent(name, delegates=[calculator])


class AgentConfig(Section):
    """A participant that a model plays."""

    short_form = "name"

    name: str | None = None
    agent: str | None = None
    """An `Agent` in your code, as `module:variable`. Any other keys replace its fields."""
    instructions: str | None = None
    delegates: list[DelegateConfig] = Field(default=[])
    aliases: Names | None = None
    """Other names that people call it by."""
    talkativeness: float | None = Field(default=None, ge=0, le=1)
    """From 0 (only when asked) to 1. By default, the room's."""
    thinking: ThinkingChoice = False
    """Whether a model that can reason does so, or with how much effort."""
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    check_in_after: Seconds | None = None
    """Seconds of quiet after which it may speak unasked."""
    prompt: str | None = None
    """Replaces the built-in rules and examples, for a model that was trained on the protocol."""
    note: str | None = None
    """What it says as the runtime hands a question to a delegate."""
    check_telling: str | None = None
    """A `module:function` that says whether people may hear the model's telling of a result."""
    review: str | None = None
    """A `module:function` that passes, rewrites or blocks each reply before anyone hears it."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"agent": data} if isinstance(data, str) and is_reference(data) else super().expand(data)

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if self.name is None and self.agent is None:
            raise problem("the key 'name' is missing.")
        return self

    def build(self, delegates: list[Delegate], folder: Path) -> Agent:
        options = self.given(*_keywords(Agent))
        options |= dict.fromkeys(self.given("delegates"), delegates)
        for key, entry in self.given("check_telling", "review").items():
            options[key] = import_function(entry, folder)
        return replace(import_agent(self.agent, folder), **options) if self.agent else Agent(**options)


class VoiceConfig(Section):
    """How a room takes turns while it has a voice line."""

    short_wait: Seconds | None = None
    """The pause that ends a turn after a finished thought."""
    wait: Seconds | None = None
    """The same after anything but a question, where no model can judge."""
    long_wait: Seconds | None = None
    """The same after an unfinished one."""
    dictation_wait: Seconds | None = None
    """The least after a part of a number or an address."""
    ending_model: str | None = None
    """The local model that judges who has finished, if the engine cannot. With null, word rules do."""
    draft_ahead: bool | None = None
    """Whether to draft during that pause."""
    pause_after: Seconds | None = None
    """How long the agent talks on through a sound that has no words yet."""
    words_per_second: float | None = Field(default=None, gt=0)
    """The voice's pace. Scenarios play replies at it."""
    max_hold: Seconds | None = None
    """The longest that other people's talk keeps an agent waiting."""
    speech_timeout: Seconds | None = None
    transcript_timeout: Seconds | None = None
    playback_timeout: Seconds | None = None

    @classmethod
    def is_unset(cls, key: str, value: Any) -> bool:
        return key != "ending_model" and super().is_unset(key, value)

    @field_validator("ending_model", mode="before")
    @classmethod
    def _may_be_none(cls, model: Any) -> Any:
        return None if isinstance(model, Null) else model


class Config(File):
    """A model, its agents, and how their rooms behave."""

    model: str | None = None
    """A Hugging Face name, a folder, or a model at `url`."""
    url: str | None = None
    """The /v1 base of a vLLM or OpenAI-compatible server."""
    device: str | None = Field(default=None, examples=["cpu", "cuda", "cuda:1", "mps"])
    """Where a local model runs. By default, a GPU that has room for it."""
    context: int | None = Field(default=None, ge=1)
    """Tokens in a prompt and its output. By default, what the model or the server says."""
    format: str | None = None
    """The model's output format, such as `hermes`. By default, it is detected."""
    agents: list[AgentConfig] = Field(default=[])
    decide: str | None = Field(default=None, examples=["blend", "model", "cues"])
    """Who decides whether to speak: `blend`, `model`, `cues`, or a policy as `module:function`."""
    markers: bool | None = None
    """Whether the model's own markers choose each action, as they always do under `decide: model`."""
    talkativeness: float | None = Field(default=None, ge=0, le=1)
    """From 0 (only when asked) to 1."""
    group: bool | None = None
    """Whether others are there even if they have not spoken."""
    weights: str | None = None
    """A file of cue weights from `chimein fit`."""
    history_tokens: int | None = None
    """Past about this many, the older half of the conversation is summarised."""
    max_frames: int | None = None
    """Images in a prompt."""
    max_restarts: int | None = None
    """How often a reply that has not begun is dropped for a newer message."""
    max_jobs: int | None = None
    """Jobs running at once."""
    max_depth: int | None = None
    """Delegations in a row for one question."""
    max_agent_run: int | None = None
    """Lines by agents since a person spoke, after which they stop answering agents and bots."""
    max_schedules: int | None = None
    """Schedules and reminders that wait in one room."""
    check_ins_per_hour: int | None = None
    stale_after: Seconds | None = None
    """Seconds after which a question that met a restart or an outage is left unanswered."""
    waits_for_model: bool | None = None
    """Whether a question waits out an outage of the model. If not, it fails at once."""
    max_wait: Seconds | None = None
    """Seconds after which a question that is stuck in a flood of others is given up."""
    approvers: Names | None = None
    """Who may approve anyone's action: user ids, or names where people have none."""
    approval_timeout: Seconds | None = None
    """Seconds after which an action that nobody has approved is dropped."""
    timezone: str | None = Field(default=None, examples=["Europe/Lisbon"])
    """For the date and time that agents are told, and for reminders. By default, the machine's."""
    show_prompts: bool | None = None
    """Whether subscribers get a `prompt` event for each call to the model in a turn."""
    voice: VoiceConfig | None = None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        config = super().read(path)
        _refuse_nul(config.document, config.document.data)
        config.model = resolve_model(config.model, config._folder)
        if config.url and config.device:
            raise config.document.error("device is for a local model, and url names a server.", "device")
        if config.format is not None:
            with config.document.blame("format"):
                parsers.get_format(config.format)
        return config

    def engine_options(self) -> dict[str, Any]:
        """The keywords of `open_engine` that the file sets, beside `model` and `url`."""
        return self.given("device", "context", "format")

    def build_agents(self) -> list[Agent]:
        """New agents, or the default one if the file names none. This imports any `module:function`."""
        agents: list[Agent] = []
        for index, agent in enumerate(self.agents):
            delegates = []
            for place, delegate in enumerate(agent.delegates):
                with self.document.blame("agents", index, "delegates", place):
                    delegates.append(delegate.build(self._folder))
            with self.document.blame("agents", index):
                built = agent.build(delegates, self._folder)
            if built.name.casefold() in (other.name.casefold() for other in agents):
                raise self.document.error(f"two agents are named {built.name!r}.", "agents", index)
            agents.append(built)
        return agents or [default_agent()]

    def room_settings(self) -> dict[str, Any]:
        """The keywords of `Settings` that the file sets."""
        settings = self.given(*_keywords(Settings))
        for name, value in settings.items():
            with self.document.blame(name):
                if name == "weights":
                    settings[name] = load_weights(self._folder / os.path.expanduser(value))
                elif name == "voice":
                    settings[name] = VoiceSettings(**value.given(*_keywords(VoiceSettings)))
                elif name == "decide" and ":" in value:
                    settings[name] = import_function(value, self._folder)
                Settings(**{name: settings[name]})
        return settings

    @property
    def _folder(self) -> Path:
        return self.document.path.parent


def _keywords(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


def _refuse_nul(document: Document, value: Any, *keys: str | int) -> None:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_nul(document, inner, *keys, key)
    elif "\0" in value and _FOR_THE_SYSTEM.intersection(keys):
        raise document.error(f"a name or path cannot hold a NUL character: {value!r:.60}.", *keys)
