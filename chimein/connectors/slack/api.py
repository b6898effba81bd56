"""Slack's Web API, with its failures sorted into those worth another try and the rest."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse
from yarl import URL

from chimein.connectors.attachments import download
from chimein.connectors.delivery import TryAgainError
from chimein.connectors.network import Attachment, ConnectorError
from chimein.errors import InputError

SLACK_API = "https://slack.com/api/"
SECONDS_TO_ANSWER = 15

_PASSING = ("ratelimited", "rate_limited", "internal_error", "service_unavailable", "request_timeout")


class Api:
    def __init__(self, bot_token: str, app_token: str, url: str) -> None:
        for name, token, start in (("bot", bot_token, "xoxb-"), ("app", app_token, "xapp-")):
            if not re.fullmatch(rf"{start}[!-~]+", token):
                raise InputError(f"Slack: the {name} token starts with {start} and has no spaces.")
        self.app_token = app_token
        self.web = AsyncWebClient(bot_token, url, SECONDS_TO_ANSWER, retry_handlers=[])
        self._origin = URL(url).origin()
        self._authorization = {"Authorization": f"Bearer {bot_token}"}

    async def call(self, method: Callable[..., Awaitable[AsyncSlackResponse]], **arguments: Any) -> Any:
        """Call a method of `web`. Slack's answers can quote a message, so only their codes are passed on."""
        try:
            return (await method(**arguments)).data
        except SlackApiError as error:
            raise _failure(error.response) from None
        except (aiohttp.ClientError, OSError) as error:
            raise TryAgainError(f"Slack could not be reached ({type(error).__name__})") from None

    def attachment(self, file: dict[str, Any]) -> Attachment:
        """A shared file can live on anyone's server, and the bot's token goes only to Slack's."""
        url = file.get("url_private", "")
        is_at_slack = url.startswith((f"{self._origin}/", f"https://files.{self._origin.host}/"))
        wanted = is_at_slack and file.get("mimetype", "").startswith("image/")
        fetch = partial(download, url, self._authorization)
        return Attachment(file.get("name") or "a file", fetch if wanted else None)


def _failure(response: object) -> ConnectorError:
    if not isinstance(response, AsyncSlackResponse):
        return TryAgainError("Slack's answer was not JSON")
    code = response.data.get("error") if isinstance(response.data, dict) else None
    reason = f"Slack answered {code or response.status_code}"
    if response.status_code == 429 or response.status_code >= 500 or code in _PASSING:
        after = str(response.headers.get("Retry-After", ""))
        return TryAgainError(reason, int(after) if after.isdecimal() else 0)
    return ConnectorError(reason)
