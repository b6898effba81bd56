"""Engines drive a model: embedded, in vLLM, behind a chat server, or from a script."""

from chimein.engines.base import Emit, Engine, Priority, Request
from chimein.engines.opening import CPU_MODEL, GPU_MODEL, Backend, open_engine
from chimein.engines.scripted import Output, ScriptedEngine

__all__ = [
    "CPU_MODEL",
    "GPU_MODEL",
    "Backend",
    "Emit",
    "Engine",
    "Output",
    "Priority",
    "Request",
    "ScriptedEngine",
    "open_engine",
]
