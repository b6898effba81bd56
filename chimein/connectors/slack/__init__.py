"""Slack, through slack-sdk. Socket Mode needs no public address."""

from chimein.errors import MissingExtraError

try:
    import slack_sdk  # noqa: F401
except ImportError as error:
    raise MissingExtraError("The Slack connector", "slack") from error

from chimein.connectors.slack.client import Slack

__all__ = ["Slack"]
