"""Errors as clients see them: a status, and a body in OpenAI's shape."""

from collections.abc import Sequence
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from chimein.agents.agent import well_formed
from chimein.errors import ChimeinError, EngineError, InputError, NotFoundError, RoomBusyError

EXPECTED = (ChimeinError, HTTPException, RequestValidationError, ValidationError)

_STATUSES = ((NotFoundError, 404), (InputError, 422), (RoomBusyError, 429), (EngineError, 502))
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    # The message is stored by now, and OpenAI's clients would send it again.
    502: {"x-should-retry": "false"},
    503: {"retry-after": "1"},
}


class Problem(BaseModel):
    code: int
    message: str


class Refusal(BaseModel):
    """The body of an error."""

    error: Problem


def explain(error: Exception) -> Problem:
    match error:
        case HTTPException():
            code, message = error.status_code, error.detail
        case RequestValidationError() | ValidationError():
            code, message = _explain_invalid(error.errors())
        case _:
            code = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
            message = str(error)
    return Problem(code=code, message=well_formed(message))


def refuse(error: Exception) -> JSONResponse:
    problem = explain(error)
    headers = getattr(error, "headers", None) or _HEADERS.get(problem.code)
    return JSONResponse(Refusal(error=problem).model_dump(), problem.code, headers)


def _explain_invalid(errors: Sequence[Any]) -> tuple[int, str]:
    """The input is not repeated: it may be huge, or not fit for JSON."""
    if isinstance(errors[0].get("input"), bytes) and errors[0]["loc"] == ("body",):
        return 415, "Send the body as JSON, with the header Content-Type: application/json."
    too_long = any(error["type"] in ("too_long", "string_too_long") for error in errors)
    faults = (f"{'.'.join(map(str, error['loc'])) or 'input'}: {error['msg']:.200}" for error in errors[:3])
    return 413 if too_long else 422, f"{'; '.join(faults)}."
