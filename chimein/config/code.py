"""`module:function` entries, which are how a file runs Python."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from chimein.errors import InputError


def import_function(entry: str, folder: Path) -> Callable[..., Any]:
    """Look for the module in `folder`, and then among those installed."""
    module, _, name = entry.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise InputError(f"{entry!r:.60} is not of the form module:function.")
    if str(folder := folder.resolve()) not in sys.path:
        sys.path.append(str(folder))  # The module may import its own neighbours.
    beside = folder / f"{module}.py"
    try:
        function: Callable[..., Any] = getattr(
            _load(beside) if beside.is_file() else import_module(module), name
        )
    except (Exception, SystemExit) as error:
        raise InputError(f"Could not load {entry}. {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"{entry} is not a function.")
    return function


@cache
def _load(path: Path) -> ModuleType:
    """Under a name of its own, since two folders may each hold a `helpers.py`."""
    spec = spec_from_file_location(f"{path.stem}_{crc32(bytes(path)):x}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
