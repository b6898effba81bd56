"""Where a bot's secrets may be sent."""

import ipaddress
from contextlib import suppress

from yarl import URL

from chimein.errors import InputError


def checked_api_url(url: str) -> str:
    with suppress(ValueError):
        parts = URL(url)
        if parts.host and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.host))):
            return url
    raise InputError("The API's URL must start with https://, or with http:// if it is on this machine.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
