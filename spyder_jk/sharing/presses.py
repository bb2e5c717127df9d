"""Counts quick presses of one shortcut."""

from __future__ import annotations

import time

SECONDS = 2


class Presses:
    def __init__(self) -> None:
        self._subject: object = None
        self._count = 0
        self._time = 0.0

    def choose(self, subject: object, choices: int) -> int:
        """Note a press, and return the index of its choice. Extra presses keep the last one."""
        now = time.monotonic()
        again = subject == self._subject and now - self._time <= SECONDS
        self._subject, self._time, self._count = subject, now, self._count + 1 if again else 0
        return min(self._count, choices - 1)
