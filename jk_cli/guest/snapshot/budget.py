"""How much time and memory a snapshot may take."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

MAX_BYTES = 10**9
SHARE_OF_FREE_MEMORY = 0.1
# Less than this is never worth a look at the machine.
SMALL_BYTES = 1 << 20

# The thread's own time, so that a busy machine does not make a snapshot too expensive.
_clock = getattr(time, "thread_time", time.process_time)


def free_memory() -> float:
    free = float("inf")
    with suppress(Exception):  # ipykernel has imported psutil, but terminal IPython may not have.
        free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2
    with suppress(Exception):
        free = sys.modules["psutil"].virtual_memory().available
    with suppress(OSError, ValueError):  # A container's limit.
        with open("/sys/fs/cgroup/memory.max") as limit, open("/sys/fs/cgroup/memory.stat") as use:
            free = min(free, int(limit.read()) - int(use.readline().split()[1]))
    return free


class OverBudget(Exception):
    pass


class Budget:
    def __init__(self, seconds: float, max_bytes: float | None) -> None:
        self.seconds = seconds
        self.bytes_used = 0
        self._max_bytes = max_bytes
        self.restart()

    def restart(self) -> None:
        self._end = _clock() + self.seconds

    @property
    def seconds_left(self) -> float:
        return self._end - _clock()

    def has_room(self, size: int) -> bool:
        if self._max_bytes is None and size > SMALL_BYTES:
            self._max_bytes = min(MAX_BYTES, free_memory() * SHARE_OF_FREE_MEMORY)
        return self._max_bytes is None or size <= self._max_bytes

    def take_memory(self, size: int) -> bool:
        fits = self.has_room(self.bytes_used + size)
        self.bytes_used += size * fits
        return fits

    def need_time(self, seconds: float) -> None:
        """Raises if work that is expected to take this long would not fit."""
        if seconds > self.seconds_left:
            raise OverBudget
