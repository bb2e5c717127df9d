"""Questions about other processes, which can neither hang nor crash a command.

psutil raises more than its own errors, such as `SystemError` on macOS, and some of its calls
never return: on a stalled network drive, for one. So each runs in a thread that can be left.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import psutil

Answer = TypeVar("Answer")

STALL_SECONDS = 1
STALLS_IN_A_SEARCH = 3


def _in_thread(work: Callable[[], object]) -> threading.Thread:
    def quietly() -> None:
        with suppress(Exception):
            work()

    thread = threading.Thread(target=quietly, name="jk process table", daemon=True)
    thread.start()
    return thread


def ask(question: Callable[[], Answer], seconds: float = STALL_SECONDS) -> Answer | None:
    """None if the system does not answer."""
    answers: list[Answer] = []
    _in_thread(lambda: answers.append(question())).join(seconds)
    return answers[0] if answers else None


def search(question: Callable[[psutil.Process], Answer | None]) -> list[Answer]:
    """What each process answers, unless that is nothing. One that stalls is passed over."""
    waiting = list(ask(psutil.pids, STALLS_IN_A_SEARCH * STALL_SECONDS) or [])
    answers: list[Answer] = []
    last_progress = time.monotonic()

    def work() -> None:
        nonlocal last_progress
        while waiting:
            with suppress(Exception):
                if answer := question(psutil.Process(waiting.pop())):
                    answers.append(answer)
            last_progress = time.monotonic()

    for _ in range(STALLS_IN_A_SEARCH):
        last_progress, worker = time.monotonic(), _in_thread(work)
        while worker.is_alive() and time.monotonic() - last_progress < STALL_SECONDS:
            worker.join(STALL_SECONDS / 10)
        if not waiting:
            break
    waiting.clear()
    return answers.copy()
