"""Config files. They are data: code runs only through a `module:function` or MCP entry."""

from pathlib import Path

from chimein.config.schema import DEFAULT_NAME, Config, default_agent

__all__ = ["DEFAULT_NAME", "Config", "default_agent", "load_config"]


def load_config(path: str | Path) -> Config:
    """Read and check a file. A fault in it is an `InputError` that names the line."""
    return Config.read(path)
