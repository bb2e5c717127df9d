"""Faults of ipykernel that are rare in a user's hands, but that jk's traffic would bring out."""

from __future__ import annotations

import gc
import sys
import threading
from functools import partial
from typing import Any, Callable

_POLLIN = 1


def repair(kernel: Any) -> None:
    _close_the_gap_in_gui_loops(kernel)
    tidy = getattr(kernel, "_clean_thread_parent_frames", None)
    if sys.version_info < (3, 9, 7) and tidy in gc.callbacks:
        gc.callbacks[gc.callbacks.index(tidy)] = partial(_unless_threads_are_locked, tidy)


def _unless_threads_are_locked(tidy: Callable[..., None], *arguments: object) -> None:
    """ipykernel 6 lists the threads at each garbage collection. On old Pythons that deadlocks if
    the collection comes while we list them, start one, or fork."""
    if not vars(threading)["_active_limbo_lock"].locked():
        tidy(*arguments)


def _close_the_gap_in_gui_loops(kernel: Any) -> None:
    """Under `%matplotlib qt`, ipykernel leaves the GUI's loop when `flush(limit=1)` finds a
    message. It misses one that comes just as the loop is entered, and then can miss all others."""
    from ipykernel import eventloops

    get_stream = getattr(eventloops, "get_shell_stream", None)  # New in ipykernel 7.
    stream = get_stream(kernel) if get_stream else kernel.shell_stream
    flush = stream.flush

    def flush_or_find_work(*args: Any, **options: Any) -> Any:
        handled = flush(*args, **options)
        if handled or options != {"limit": 1}:
            return handled
        # Version 7 may already have taken the message, for a task that has yet to start.
        if get_stream and getattr(kernel.io_loop.asyncio_loop, "_ready", None):
            return 1
        # `flush` may have used up the socket's one signal after it last looked.
        return stream.socket.events & _POLLIN

    stream.flush = flush_or_find_work
