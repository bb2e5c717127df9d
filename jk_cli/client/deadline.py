"""How long a caller will wait."""

from __future__ import annotations

import time
from collections.abc import Callable


class Deadline:
    def __init__(self, seconds: float, cancelled: Callable[[], bool] | None = None) -> None:
        self.seconds = seconds
        self.cancelled = cancelled
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def within(self, seconds: float) -> Deadline:
        return Deadline(min(seconds, self.left), self.cancelled)
