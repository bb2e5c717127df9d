"""Faults of ipykernel that are rare in a user's hands, but that jk's traffic would bring out."""

from __future__ import annotations

import gc
import sys
import threading
from contextlib import ExitStack
from typing import Any, Callable

from ..hooks import guarded, hook

_POLLIN = 1


def repair(undo: ExitStack, kernel: Any) -> None:
    _close_the_gap_in_gui_loops(undo, kernel)
    tidy = getattr(kernel, "_clean_thread_parent_frames", None)
    if sys.version_info < (3, 9, 7) and tidy in gc.callbacks:
        index = gc.callbacks.index(tidy)
        gc.callbacks[index] = guarded(undo, gc.callbacks[index], _unless_threads_are_locked, "gc")


def _unless_threads_are_locked(tidy: Callable[..., None], *arguments: object) -> None:
    """ipykernel 6 lists the threads at each garbage collection. On old Pythons that deadlocks if
    the collection comes while we list them, start one, or fork."""
    if not vars(threading)["_active_limbo_lock"].locked():
        tidy(*arguments)


def _close_the_gap_in_gui_loops(undo: ExitStack, kernel: Any) -> None:
    """Under `%matplotlib qt`, ipykernel leaves the GUI's loop when `flush(limit=1)` finds a
    message. It misses one that comes just as the loop is entered, and then can miss all others."""
    from ipykernel import eventloops

    get_stream = getattr(eventloops, "get_shell_stream", None)  # New in ipykernel 7.
    stream = get_stream(kernel) if get_stream else kernel.shell_stream

    def flush_or_find_work(flush: Callable[..., Any], *args: Any, **options: Any) -> Any:
        handled = flush(*args, **options)
        if handled or options != {"limit": 1}:
            return handled
        # Version 7 may already have taken the message, for a task that has yet to start.
        if get_stream and getattr(kernel.io_loop.asyncio_loop, "_ready", None):
            return 1
        # `flush` may have used up the socket's one signal after it last looked.
        return stream.socket.events & _POLLIN

    hook(undo, stream, "flush", flush_or_find_work)
