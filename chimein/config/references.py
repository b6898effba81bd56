"""What a file refers to beside itself: `module:function` entries, and model folders."""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from chimein.agents import Agent, Delegate, Tool
from chimein.errors import InputError


def import_function(entry: str, folder: Path) -> Any:
    function = _import(entry, folder)
    if not callable(function) and not isinstance(function, Delegate | Tool):
        raise InputError(f"{entry} is not a function.")
    return function


def import_agent(entry: str, folder: Path) -> Agent:
    if not isinstance(agent := _import(entry, folder), Agent):
        raise InputError(f"{entry} is not an Agent, but a {type(agent).__name__}.")
    return agent


def is_reference(entry: str) -> bool:
    module, _, name = entry.partition(":")
    return all(part.isidentifier() for part in (*module.split("."), name))


def _import(entry: str, folder: Path) -> Any:
    """Look for the module in `folder`, and then among those installed."""
    module, _, name = entry.partition(":")
    if not is_reference(entry):
        raise InputError(f"{entry!r:.60} is not of the form module:function.")
    if str(folder := folder.resolve()) not in sys.path:
        sys.path.append(str(folder))  # The module may import its own neighbours.
    beside = folder / f"{module}.py"
    try:
        return getattr(_load(beside) if beside.is_file() else import_module(module), name)
    except (Exception, SystemExit) as error:
        raise InputError(f"Could not load {entry}. {type(error).__name__}: {error}") from error


def resolve_model(model: str | None, folder: Path) -> str | None:
    """The full path if `model` is a folder there. Otherwise it is a name."""
    path = folder / os.path.expanduser(model or "")
    return str(path.resolve()) if model and os.path.isdir(path) else model


@cache
def _load(path: Path) -> ModuleType:
    """Under a name of its own, since two folders may each hold a `helpers.py`."""
    spec = spec_from_file_location(f"{path.stem}_{crc32(bytes(path)):x}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
