"""Telegram, through aiogram. Long polling needs no public address."""

from chimein.errors import MissingExtraError

try:
    import aiogram  # noqa: F401
except ImportError as error:
    raise MissingExtraError("The Telegram connector", "telegram") from error

from chimein.connectors.telegram.client import Telegram

__all__ = ["Telegram"]
