"""An AI participant that knows when to speak."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chimein.actions import Action, to_token_form
    from chimein.agents import Agent, Answer, Delegate, Job, calculator, reminders
    from chimein.core.events import Event
    from chimein.core.policy import AskModel, Situation
    from chimein.engines import Output, ScriptedEngine, open_engine
    from chimein.errors import ChimeinError
    from chimein.parsers import parse_action
    from chimein.runtime.host import Runtime
    from chimein.runtime.room import Room

__all__ = [
    "Action",
    "Agent",
    "Answer",
    "AskModel",
    "ChimeinError",
    "Delegate",
    "Event",
    "Job",
    "Output",
    "Room",
    "Runtime",
    "ScriptedEngine",
    "Situation",
    "calculator",
    "open_engine",
    "parse_action",
    "reminders",
    "to_token_form",
]

# Names load on first use, lightest module first, so that `chimein --help` and the parsers start at once.
_HOMES = (
    "errors",
    "actions",
    "parsers",
    "engines",
    "agents",
    "core.events",
    "core.policy",
    "runtime.host",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES if name != "Event" else ("core.events",):
            if hasattr(module := import_module(f"chimein.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'chimein' has no attribute {name!r}")
