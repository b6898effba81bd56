"""The preset for JoyAI-VL-Interaction, a vision model that was trained on the action protocol."""

from dataclasses import replace
from typing import Any

from chimein.actions import DELEGATION, RESPONSE, SILENCE
from chimein.agents import Agent
from chimein.core.settings import Settings

_SETTINGS: dict[str, Any] = {"decide": "model", "max_frames": 64, "history_tokens": 8192}

_PROMPT = f"""You are watching a live video. Frames arrive in order, each after its time in seconds, and the \
newest shows the present. What a person asks of you stands until they ask for something else.
Each time, write exactly one of these:
{SILENCE}
if there is nothing new that they would want to hear.
{RESPONSE} a brief reply
if you can answer them now, or what they are waiting for has happened."""

_DELEGATING = f"""
{RESPONSE} a brief note {DELEGATION} the question
if a helper would answer it more reliably than you."""


def adapt(agent: Agent) -> Agent:
    """The agent with short rules in place of the built-in examples, unless it has a prompt of its own."""
    return replace(agent, prompt=agent.prompt or _PROMPT + _DELEGATING * bool(agent.delegates))


def settings(chosen: Settings) -> dict[str, Any]:
    """The preset's settings, apart from those that the user has changed."""
    defaults = Settings()
    return {
        name: each for name, each in _SETTINGS.items() if getattr(chosen, name) == getattr(defaults, name)
    }
