"""Turns a message's files into images for the model, and notes of the rest."""

import re
from base64 import b64encode
from collections.abc import Mapping

import aiohttp
import anyio

from chimein.connectors.network import Attachment, ConnectorError, Incoming
from chimein.log import log

MAX_IMAGES = 4
MAX_IMAGE_BYTES = 5_000_000
MAX_BYTES_IN_ALL = 10_000_000
SECONDS_TO_FETCH = 20.0

# A file's name and stated type can be wrong, and Slack answers a missing scope with its login page.
_KINDS = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.S)


def text_with_notes(message: Incoming) -> str:
    """The message's text, and a note of each file that is not an image."""
    notes = (_note(each) for each in message.attachments if not each.fetch_image)
    return " ".join(filter(None, [message.text, *notes]))


async def text_and_frames(message: Incoming) -> tuple[str, list[str]]:
    """The same, and its images as data URIs. An image that cannot be had gets a note too."""
    parts, frames, space = [text_with_notes(message)], list[str](), MAX_BYTES_IN_ALL
    deadline = anyio.current_time() + SECONDS_TO_FETCH  # The channel's later messages wait behind this one.
    for attachment in message.attachments:
        if attachment.fetch_image is None:
            continue
        try:
            if len(frames) >= MAX_IMAGES:
                raise ConnectorError(f"a message may have {MAX_IMAGES} images")
            with anyio.fail_after(deadline - anyio.current_time()):
                image = await attachment.fetch_image()
            frames.append(_data_uri(image, space))
            space -= len(image)
        except (ConnectorError, TimeoutError) as error:
            log.warning("image_skipped", room=message.channel.room, reason=str(error) or "it took too long")
            parts.append(_note(attachment))
    return " ".join(filter(None, parts)), frames


async def download(url: str, headers: Mapping[str, str] | None = None) -> bytes:
    """Fetch an image from a network's own file server."""
    image = bytearray()
    try:
        async with (
            aiohttp.ClientSession(raise_for_status=True, trust_env=True) as session,
            session.get(url, headers=headers, allow_redirects=False) as response,
        ):
            async for chunk in response.content.iter_any():
                image += chunk
                if len(image) > MAX_IMAGE_BYTES:
                    raise ConnectorError(f"it is over {MAX_IMAGE_BYTES:,} bytes")
    except (aiohttp.ClientError, OSError, ValueError) as error:  # Its text may hold a token.
        raise ConnectorError(f"the download failed ({type(error).__name__})") from None
    return bytes(image)


def _data_uri(image: bytes, space: int) -> str:
    if not (kind := _KINDS.match(image)):
        raise ConnectorError("what arrived is not a PNG, JPEG, GIF or WebP image")
    if len(image) > space:
        raise ConnectorError(f"a message's images may take {MAX_BYTES_IN_ALL:,} bytes in all")
    return f"data:image/{kind.lastgroup};base64,{b64encode(image).decode()}"


def _note(attachment: Attachment) -> str:
    return f"[attached, not opened: {attachment.name[:100]}]"
