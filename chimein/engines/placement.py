"""Choosing the device, and the default model, by the memory that is free."""

from collections.abc import Sequence

from chimein.engines import devices
from chimein.log import log

# The size of each possible default at 16 bits, so that choosing needs no download.
WEIGHT_BYTES = {
    "Qwen/Qwen3-4B-Instruct-2507": 8_045_000_000,
    "HuggingFaceTB/SmolLM3-3B": 6_150_000_000,
    "ibm-granite/granite-3.3-2b-instruct": 5_067_000_000,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 3_423_000_000,
}

Place = tuple[str, str]
"""A model and a device."""


def first_that_fits(places: Sequence[Place], otherwise: Place, dtype: str | None = None) -> Place:
    """A model of unknown size is taken to fit. Any choice but the first is logged, with the reason."""
    if len(set(places)) == 1:
        return places[0]
    chosen = next((place for place in places if _shortage(*place, dtype) is None), otherwise)
    if chosen != places[0]:
        because = _shortage(*places[0], dtype)
        log.warning("short_of_memory", because=because, using=f"{chosen[0]} on {chosen[1]}")
    return chosen


def weight_bytes(model: str) -> int | None:
    return WEIGHT_BYTES.get(model) or devices.weight_bytes(model)


def _shortage(model: str, device: str, dtype: str | None) -> str | None:
    if (weights := weight_bytes(model)) is None:
        return None
    needed, free = devices.needed_bytes(weights, device, dtype), devices.free_bytes(device)
    if needed <= free:
        return None
    return f"{model} needs {needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB free."
