"""Tokens, each of which lets its holder be one speaker in one room."""

import hashlib
from functools import lru_cache
from typing import Annotated, Any

import jwt
from fastapi import Depends
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from chimein.core.events import ApprovalRequest, Message, person

SCOPE_KEY = "chimein.guest"
_ALGORITHM = "HS256"


class Guest(BaseModel):
    """What a token says of its holder."""

    room: str
    speaker: str
    user: str | None = None
    metadata: dict[str, Any] = {}
    exp: int
    """When it expires, in Unix time."""

    @property
    def person(self) -> str:
        return person(self.speaker, self.user)

    def may_answer(self, request: ApprovalRequest) -> bool:
        """By the same rule as a yes that they wrote in the room."""
        return request.may_be_answered_by(
            Message(self.room, 0, id="", speaker=self.speaker, user=self.user, text="")
        )


def sign(guest: Guest, key: str) -> str:
    return jwt.encode(guest.model_dump(exclude_defaults=True), _signing_key(key), _ALGORITHM)


def read(token: bytes, key: str) -> Guest | None:
    """None if this server's key did not sign it."""
    if token.count(b".") != 2:
        return None
    try:
        return Guest.model_validate(jwt.decode(token, _signing_key(key), [_ALGORITHM]))
    except jwt.ExpiredSignatureError:
        raise HTTPException(401, "The token has expired. Get a new one.") from None
    except jwt.InvalidTokenError, ValidationError:
        return None


@lru_cache(maxsize=4)
def _signing_key(key: str) -> jwt.Key:
    """A token's holder can test guesses at the key against its signature, so each guess is made slow."""
    secret = hashlib.scrypt(key.encode(), salt=b"chimein tokens", n=2**14, r=8, p=1)
    return jwt.Key.from_secret(secret, _ALGORITHM)


async def _guest_of(connection: HTTPConnection) -> Guest | None:
    return connection.scope.get(SCOPE_KEY)


MaybeGuest = Annotated[Guest | None, Depends(_guest_of)]
"""Whom the guard found a request's token to name, or None if the caller may do anything."""
