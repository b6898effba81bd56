"""How a file describes a delegate."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from chimein.agents import Delegate, McpServer, Tool, calculator, reminders, tool, tool_user
from chimein.agents.tool_user import without_approval
from chimein.config.canned import ENDINGS, Canned, CannedAnswer
from chimein.config.references import import_function, resolve_model
from chimein.config.section import Names, Seconds, Section, ThinkingChoice, problem
from chimein.errors import InputError

_COMMON = ("name", "description", "examples", "timeout", "idempotent", "side_effects", "approval")
_BUILT_IN = {"calculator": calculator, "reminders": reminders}
_MAKE_A_MODEL = ("tools", "mcp", "model", "url")
_TUNE_A_MODEL = ("instructions", "api_key", "max_steps", "max_tokens", "thinking", "require_tool")


class ToolConfig(Section):
    """A Python function that a model may call."""

    short_form = "function"

    function: str
    """`module:function`."""
    name: str | None = None
    description: str | None = None
    read_only: bool | None = None
    approval: bool | None = None
    """False lets it run without asking first, although it is not `read_only`."""

    def build(self, folder: Path) -> Tool:
        found = import_function(self.function, folder)
        options = self.given("name", "description", "read_only", "approval")
        return replace(found, **options) if isinstance(found, Tool) else tool(found, **options)


class McpConfig(Section):
    """An MCP server: a `command` to start, or a `url`."""

    command: list[str] | None = None
    env: dict[str, str] | None = None
    """Values may hold `${VARIABLE}`."""
    cwd: str = "."
    """By default, this file's folder."""
    url: str | None = None
    headers: dict[str, str] | None = None
    """Values may hold `${VARIABLE}`."""
    tools: Names | None = None
    """The tools to offer the model. By default, all."""
    read_only: bool | None = None
    """Offer only the tools that the server marks as read-only."""
    approval: bool | None = None
    """False lets its other tools run without asking first."""

    def build(self, folder: Path) -> McpServer:
        options = self.given("command", "url", "tools", "read_only", "approval")
        for name, values in self.given("env", "headers").items():
            options[name] = {key: _with_variables(value) for key, value in values.items()}
        if self.command or self.given("cwd"):
            options["cwd"] = (folder / self.cwd).resolve()
        return McpServer(**options)


class DelegateConfig(CannedAnswer):
    """Whom an agent may ask: a built-in, a `module:function`, a model with tools, or canned answers."""

    short_form = "function"

    name: str | None = None
    description: str | None = None
    """What it answers. By default, the function's docstring."""
    examples: Names | None = None
    """Questions that it suits."""
    rephrasings: list[tuple[str, str]] | None = None
    """Pairs of what someone might ask, and how to put that to this delegate."""
    timeout: Seconds | None = None
    idempotent: bool | None = None
    """Whether a job that a restart interrupted may be run again."""
    side_effects: bool | None = None
    """If so, it gets only the questions that clearly match it, and each waits for approval."""
    approval: bool | None = None
    """False lets it, and any tools that it has, run without asking first."""
    users: Names | None = None
    """The user ids of the only people whom it serves. By default it serves everyone."""
    function: str | None = None
    """`calculator`, `reminders` or `module:function`."""
    answers: list[CannedAnswer] | None = Field(default=None, min_length=1)
    """One for each job, in order. The last is repeated."""
    tools: list[ToolConfig] = Field(default=[])
    mcp: list[McpConfig] = Field(default=[])
    model: str | None = None
    """A model of its own. By default, the room's calls the tools."""
    url: str | None = None
    api_key: str | None = None
    """For `url`. Write `${VARIABLE}` to keep it out of the file."""
    instructions: str | None = None
    max_steps: int | None = None
    max_tokens: int | None = None
    thinking: ThinkingChoice = False
    require_tool: bool | None = None
    """Whether an answer that rests on no tool is refused."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return super().expand(next((name for name in _BUILT_IN if data == {"name": name}), data))

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        is_model = bool(self.given(*_MAKE_A_MODEL))
        if len(self.given("function", "answers", *ENDINGS)) + is_model != 1:
            kinds = ", ".join(("function", "answers", *ENDINGS))
            raise problem(f"a delegate needs either one of {kinds}, or any of {', '.join(_MAKE_A_MODEL)}.")
        if self.function is None and not (self.name and self.description):
            raise problem("this delegate needs a name and a description.")
        if self.takes and not self.given(*ENDINGS):
            raise problem("takes goes beside a canned answer.", "takes")
        if not is_model and (key := next(iter(self.given(*_TUNE_A_MODEL)), None)):
            raise problem(f"{key} is for a delegate that has one of: {', '.join(_MAKE_A_MODEL)}.", key)
        return self

    def build(self, folder: Path) -> Delegate:
        if self.given(*_MAKE_A_MODEL):
            return self._build_model(folder)
        source: Any
        if self.function is None:
            source = Canned(self.answers or [self])
        else:
            source = _BUILT_IN.get(self.function) or import_function(self.function, folder)
        options = self.given(*_COMMON, "rephrasings", "users")
        if isinstance(source, Delegate) and self.approval is False:
            source = without_approval(source)
        return replace(source, **options) if isinstance(source, Delegate) else Delegate(source, **options)

    def _build_model(self, folder: Path) -> Delegate:
        options = self.given(*_COMMON, *_TUNE_A_MODEL, "url")
        if self.api_key:
            options["api_key"] = _with_variables(self.api_key)
        delegate = tool_user(
            tools=[each.build(folder) for each in self.tools],
            mcp=[server.build(folder) for server in self.mcp],
            model=resolve_model(self.model, folder),
            **options,
        )
        return replace(delegate, **self.given("rephrasings", "users"))


def _with_variables(text: str) -> str:
    try:
        return re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], text)
    except KeyError as error:
        raise InputError(f"the environment variable {error.args[0]} is not set.") from None
