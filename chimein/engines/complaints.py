"""What a server's error reply means. Its words may quote a key or the prompt, so they go no further."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, Self

from chimein.errors import ContextOverflowError, EngineError, EngineUnavailableError, RefusedRequestError

MAX_CHARACTERS = 20_000
MAX_RETRY_AFTER_SECONDS = 24 * 3600.0
FILTERED = "The content filter of the model's provider blocked this reply."

_OVERFLOW = re.compile(
    r"context[ _](?:length|size|window)|maximum (?:model|allowed|prompt) length|prompt is too long"
    r"|input token count|reduce the length of the messages|reduce your message size"
)
_LABEL = re.compile(r"[A-Za-z_.\[\]]{1,40}(?:\d{1,3}[A-Za-z_.\[\]]{0,40}){0,2}|\d{1,5}")
# Where servers repeat the request, or the model's own output.
_ECHOES = ("input", "failed_generation")


class NotFoundError(EngineError):
    """The server has no such path or model."""


@dataclass(eq=False)
class Complaint(Exception):
    """One error reply. It is the `__cause__` of the error that is raised for it."""

    status: int
    labels: dict[str, str]
    """The error's `type`, `code` and `param`, where they are plain names that may be logged."""
    words: str = field(repr=False)
    """In lower case. Only for matching."""
    retry_after: float | None = None
    after_output: bool = False
    """Whether it came in a stream that had already given output."""

    def __str__(self) -> str:
        return f"HTTP {self.status} {self.labels}"

    @classmethod
    def read(cls, status: int, body: str, headers: Mapping[str, str]) -> Self:
        try:
            error = json.loads(body)
            error = error[0] if isinstance(error, list) and error else error  # Gemini sends a list of one.
            words = " ".join(_strings(error))
        except ValueError, RecursionError:
            error, words = None, body
        error = error if isinstance(error, dict) else {}
        error = error["error"] if isinstance(error.get("error"), dict) else error
        labels = {name: str(error[name]) for name in ("type", "code", "param") if error.get(name)}
        if status == 200:  # An error inside a stream.
            given = str(error.get("status_code") or error.get("code"))
            status = int(given) if re.fullmatch("[45][0-9][0-9]", given) else 500
        labels = {name: label for name, label in labels.items() if _LABEL.fullmatch(label)}
        return cls(status, labels, words[:MAX_CHARACTERS].lower(), _retry_after(headers))

    def as_error(self, server: str) -> EngineError:
        """With a message that anyone may be shown."""
        status, code = self.status, self.labels.get("code")
        if status in (401, 403):
            return EngineError(f"{server} answered HTTP {status}. Put its key in CHIMEIN_MODEL_API_KEY.")
        if status == 402 or code == "insufficient_quota":  # OpenAI sends this as a 429 that never passes.
            return EngineError(f"{server} answered HTTP {status}: the account has no credit left.")
        if status == 429:
            return EngineUnavailableError(f"{server} is over its rate limit (HTTP 429).", self.retry_after)
        if _OVERFLOW.search(self.words):
            return ContextOverflowError("The prompt is too long for the model's context.")
        if code == "content_filter":
            return RefusedRequestError(FILTERED)
        if status in (404, 405, 501):
            return NotFoundError(f"{server} has no such model or path (HTTP {status}).")
        if status in (400, 413, 415, 422):
            return RefusedRequestError(f"{server} refused the request (HTTP {status}).")
        if status == 408 or status >= 500:
            return EngineUnavailableError(
                f"{server} is failing or overloaded (HTTP {status}).", self.retry_after
            )
        return EngineError(f"{server} answered HTTP {status}.")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [each for key, each in value.items() if key not in _ECHOES]
    if isinstance(value, list):
        for each in value:
            yield from _strings(each)
    elif isinstance(value, str):
        yield value


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The header holds seconds or a date."""
    value, seconds = headers.get("Retry-After", ""), math.nan
    try:
        seconds = float(value)
    except ValueError:
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(value)
            seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return None if math.isnan(seconds) else min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
