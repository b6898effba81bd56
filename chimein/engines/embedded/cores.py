"""Using only the cores that other programs leave free.

torch's threads spin while they wait for each other, hundreds of times in a pass. If one of them has to share
its core, each wait lasts until its turn comes round, and two threads can be 20 times slower than one.
"""

import time
from typing import NamedTuple

import psutil
import torch

from chimein.engines.threads import set_own_threads

# The system counts in hundredths of a second, so a shorter look would be mostly noise.
LOOK_SECONDS = 0.5
# A core still counts as free when others use this much of it.
TOLERATED = 0.4


class Reading(NamedTuple):
    cores: int
    at: float
    used_by_others: float
    """Seconds, over all the cores that this process may use."""


def read_cores() -> Reading:
    process, times = psutil.Process(), psutil.cpu_times(percpu=True)
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(times))
    used = sum(each.user + each.system for core, each in enumerate(times) if core in allowed)
    return Reading(len(allowed), time.monotonic(), used - time.process_time())


# So that the very first pass has something to go by: the time that the model took to load.
_AT_IMPORT = read_cores()


class CoreShare:
    """Sets how many threads torch gives the thread that calls `adjust`, up to the number it began with."""

    def __init__(self) -> None:
        self._most = torch.get_num_threads()
        self._last = _AT_IMPORT

    def adjust(self) -> None:
        if self._most == 1 or time.monotonic() - self._last.at < LOOK_SECONDS:
            return
        before, now = self._last, read_cores()
        self._last = now
        taken = (now.used_by_others - before.used_by_others) / (now.at - before.at)
        threads = max(1, min(int(now.cores - taken + TOLERATED), self._most))
        if threads != torch.get_num_threads():
            set_own_threads(threads)
