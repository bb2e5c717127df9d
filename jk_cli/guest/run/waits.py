"""Windows does not end a wait for a process, a thread or a lock when an interrupt arrives."""

from __future__ import annotations

import math
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from types import FrameType
from typing import Any, Callable, Iterable

from ..hooks import hook

SLICE_SECONDS = 0.05

# Spyder puts a subclass in its place, which a module imported earlier does not use.
POPEN = next(kind for kind in subprocess.Popen.__mro__ if kind.__module__ == "subprocess")


def _sliced(has_ended: Callable[[Any], bool]) -> Callable[..., Any]:
    def wait(original: Callable[..., Any], awaited: Any, timeout: float | None = None) -> Any:
        if threading.current_thread() is not threading.main_thread():
            return original(awaited, timeout)
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while deadline - time.monotonic() > SLICE_SECONDS:
            with suppress(subprocess.TimeoutExpired):
                answer = original(awaited, SLICE_SECONDS)
                if has_ended(awaited):
                    return answer
        try:
            return original(awaited, max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired as error:
            error.timeout = timeout or 0
            raise

    return wait


def _wait_outside(
    wait: Callable[..., Any], thread: Any, block: bool = True, timeout: float = -1
) -> Any:
    """Before Python 3.13, an interrupt within that wait marks the living thread as ended."""
    lock = thread._tstate_lock
    if not (block and lock and threading.current_thread() is threading.main_thread()):
        return wait(thread, block, timeout)
    deadline = time.monotonic() + (math.inf if timeout < 0 else timeout)
    while lock.locked() and time.monotonic() < deadline:
        time.sleep(0.001)
    return None if lock.locked() and time.monotonic() >= deadline else wait(thread)


def keep_interruptible(undo: ExitStack) -> None:
    """Until `undo` closes, wait for threads and processes in short slices."""
    if hasattr(threading.Thread, "_wait_for_tstate_lock"):
        hook(undo, threading.Thread, "_wait_for_tstate_lock", _wait_outside)
    elif sys.platform == "win32":
        hook(undo, threading.Thread, "join", _sliced(lambda thread: not thread.is_alive()))
    if sys.platform == "win32":
        hook(undo, POPEN, "wait", _sliced(lambda process: True))


def _interrupt_will_raise() -> bool:
    """Under a handler of the user's own, a wait that we ended would seem to have succeeded."""
    handler = signal.getsignal(signal.SIGINT)
    package = str(getattr(handler, "__module__", "")).partition(".")[0]
    known = ("spyder_kernels", __name__.partition(".")[0])
    return handler is signal.default_int_handler or package in known


def end_waits(frames: Iterable[FrameType], kill_tree: Callable[[int], None]) -> None:
    """Wake the main thread, whose `frames` these are, so that it notices an interrupt."""
    if not _interrupt_will_raise():
        return
    for frame in frames:
        place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
        if place == ("threading", "wait"):  # Under events, queues, futures and semaphores.
            with suppress(KeyError, RuntimeError):
                frame.f_locals["waiter"].release()
        elif place in (("subprocess", "run"), ("subprocess", "call")):
            # On an interrupt, these two kill their child themselves.
            for value in list(frame.f_locals.values()):
                if issubclass(type(value), POPEN) and vars(value).get("returncode", 0) is None:
                    kill_tree(value.pid)
