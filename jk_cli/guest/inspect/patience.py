"""Calls code that we did not write, such as a `__repr__`, without waiting on it for long."""

from __future__ import annotations

import ctypes
import threading
from typing import Callable, Sequence, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Counted in looks rather than on the clock, which also runs while a cell holds the GIL.
LOOKS_EACH = 5
SECONDS_PER_LOOK = 0.04


class _Abandoned(BaseException):
    pass


class _Worker(threading.Thread):
    def __init__(self, work: Callable[[int], object], indices: range) -> None:
        super().__init__(name="jk reader", daemon=True)
        self.work, self.indices = work, indices
        self.position = indices.start
        self.abandoned = False

    def run(self) -> None:
        try:
            for index in self.indices:
                if self.abandoned:
                    return
                self.position = index
                self.work(index)
        except _Abandoned:
            pass

    def abandon(self) -> None:
        self.abandoned = True
        # Ends a loop in Python code. A blocked call ends when it returns.
        ident = ctypes.c_ulong(self.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(_Abandoned))


def map_patiently(
    function: Callable[[Item], Answer],
    items: Sequence[Item],
    instead: Callable[[Item, str], Answer],
) -> list[Answer]:
    """Map `function`, using `instead(item, reason)` where it raises or takes too long."""
    answers: dict[int, Answer] = {}

    def work(index: int) -> None:
        try:
            answer = function(items[index])
        except (Exception, SystemExit) as error:
            answer = instead(items[index], f"raised {type(error).__name__}")
        answers.setdefault(index, answer)

    start = 0
    while start < len(items):
        worker = _Worker(work, range(start, len(items)))
        worker.start()
        start = len(items)
        index, looks = -1, 0
        while worker.is_alive():
            worker.join(SECONDS_PER_LOOK)
            index, looks = worker.position, looks + 1 if worker.position == index else 0
            if worker.is_alive() and looks == LOOKS_EACH:
                worker.abandon()
                answers.setdefault(index, instead(items[index], "is slow"))
                start = index + 1
                break
    return [answers[i] if i in answers else instead(item, "failed") for i, item in enumerate(items)]
