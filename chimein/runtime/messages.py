"""Checking a message as it comes in."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from secrets import token_hex
from typing import Any

from chimein.agents.agent import check_name, well_formed
from chimein.core.events import Message
from chimein.errors import InputError

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_MENTIONS = 100
MAX_METADATA_CHARACTERS = 4096
MAX_METADATA_DEPTH = 16
MAX_FRAMES = 32
MAX_FRAME_CHARACTERS = 16_000_000

# Only data: given an address, the model's server would fetch whatever a client names.
_FRAME = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/]++={0,2}", re.ASCII)


def new_message(
    room: str,
    speaker: str,
    text: str,
    *,
    id: str | None = None,
    user: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    bot: bool = False,
    reply_to: str | None = None,
    mentions: Sequence[str] = (),
    frames: Sequence[str] = (),
    frame_time: float | None = None,
    backlog: bool = False,
    at: float | None = None,
) -> Message:
    """A checked message, yet to be numbered."""
    check_name("A speaker's name", speaker)
    if not isinstance(text, str) or not (text.strip() or frames):
        raise InputError(f"A message needs some text, not {text!r:.60}.")
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise InputError(f"A message holds up to {MAX_MESSAGE_CHARACTERS:,} characters, not {len(text):,}.")
    if user is not None:
        check_name("A user id", user)
    if at is not None and not (backlog and isinstance(at, int | float) and 0 <= at < math.inf):
        raise InputError(f"at is the Unix time of a backlog message, and cannot be {at!r:.40} here.")
    if id is not None:
        check_name("A message's id", id)
    if reply_to is not None:
        check_name("reply_to", reply_to)
    if frames or frame_time is not None:
        _check_frames(frames, frame_time)
    return Message(
        room,
        time.time() if at is None else min(at, time.time()),
        id=id or token_hex(16),
        speaker=speaker,
        text=well_formed(text) if text.strip() else "",
        bot=bool(bot),
        reply_to=reply_to,
        mentions=checked_mentions(mentions),
        frames=tuple(frames),
        frame_time=frame_time,
        user=user,
        metadata={} if metadata is None else _checked_metadata(metadata),
        backlog=bool(backlog),
    )


def checked_mentions(mentions: Sequence[str]) -> tuple[str, ...]:
    if isinstance(mentions, str) or len(mentions) > MAX_MENTIONS:
        raise InputError(f"mentions must be a list of up to {MAX_MENTIONS} names.")
    for name in mentions:
        check_name("A mention", name)
    return tuple(mentions)


def _checked_metadata(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, as it will read back from any store."""
    try:
        text = json.dumps({**metadata}, allow_nan=False, ensure_ascii=False)
    except TypeError, ValueError, RecursionError:
        raise InputError("metadata must be a dict of values that JSON can hold.") from None
    if len(text) > MAX_METADATA_CHARACTERS:
        raise InputError(
            f"metadata holds up to {MAX_METADATA_CHARACTERS:,} characters as JSON, not {len(text):,}."
        )
    copy: dict[str, Any] = json.loads(well_formed(text))
    if _depth(copy) > MAX_METADATA_DEPTH:  # The journal could not read a much deeper one back.
        raise InputError(f"metadata nests up to {MAX_METADATA_DEPTH} deep.")
    return copy


def _depth(value: object, reached: int = 0) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    if inner is None or reached > MAX_METADATA_DEPTH:
        return reached
    return max((_depth(each, reached + 1) for each in inner), default=reached + 1)


def _check_frames(frames: Sequence[str], frame_time: float | None) -> None:
    if isinstance(frames, str) or len(frames) > MAX_FRAMES or not all(isinstance(f, str) for f in frames):
        raise InputError(f"frames must be a list of up to {MAX_FRAMES} data URIs.")
    if sum(map(len, frames)) > MAX_FRAME_CHARACTERS:
        raise InputError(f"A message's frames hold up to {MAX_FRAME_CHARACTERS:,} characters in all.")
    for frame in frames:
        if not _FRAME.fullmatch(frame):
            raise InputError(f"A frame must be a base64 data URI of an image, not {frame!r:.40}.")
    if frame_time is not None and not (isinstance(frame_time, int | float) and math.isfinite(frame_time)):
        raise InputError(f"frame_time must be a number of seconds, not {frame_time!r:.40}.")
