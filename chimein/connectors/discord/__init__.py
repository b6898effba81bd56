"""Discord, through discord.py, which resumes sessions and keeps to the rate limits."""

from chimein.errors import MissingExtraError

try:
    import discord  # noqa: F401
except ImportError as error:
    raise MissingExtraError("The Discord connector", "discord") from error

from chimein.connectors.discord.client import Discord

__all__ = ["Discord"]
