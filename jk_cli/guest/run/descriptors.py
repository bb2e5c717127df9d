"""What subprocesses and C libraries print, which goes past `sys.stdout`.

ipykernel can forward it, but not in Spyder, and with no way to know when it all has arrived.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Callable, Iterator

from ..hooks import hook
from .owners import user_has_threads
from .processes import pump, text_writer
from .recorder import Recorder
from .waits import POPEN, keep_interruptible

# Marks the run's end in the pipe, which a background process may hold open for ever.
_END = b"\0" + os.urandom(8)
_LONGEST_WAIT_SECONDS = 5
_libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)


def _flush_c_streams() -> None:
    _libc.fflush(None)


def _hand_over(get_handles: Callable[..., Any], process: Any, stdin: Any, *outputs: Any) -> Any:
    """Spyder gives each child a hidden console, which it prints to unless it is told otherwise."""
    stdout, stderr = outputs
    return get_handles(
        process, stdin, 1 if stdout is None else stdout, 2 if stderr is None else stderr
    )


@contextmanager
def _piped(run: Recorder, descriptor: int, channel: str, may_be_users: bool) -> Iterator[None]:
    original, (source, sink) = os.dup(descriptor), os.pipe()
    ended, write, onward = threading.Event(), text_writer(run, channel), os.fdopen(original, "wb")

    def take(chunk: bytes) -> None:
        rest = chunk
        if not ended.is_set():
            ours, end, rest = chunk.partition(_END)
            write(ours)
            rest = ours + rest if may_be_users else rest
            if end:
                write(b"")
                ended.set()
        # A process that outlives the run prints where it otherwise would have.
        with suppress(OSError):
            onward.write(rest)
            onward.flush() if chunk else onward.close()

    pump(os.fdopen(source, "rb"), take)
    os.dup2(sink, descriptor)
    try:
        yield
    finally:
        os.dup2(original, descriptor)
        os.write(sink, _END)
        os.close(sink)
        ended.wait(_LONGEST_WAIT_SECONDS)


@contextmanager
def capture_descriptors(run: Recorder) -> Iterator[None]:
    _flush_c_streams()  # What is waiting there is the user's.
    # Nothing tells which thread wrote to a descriptor. If it may be the user's, both get it.
    may_be_users = user_has_threads()
    with ExitStack() as stack:
        with suppress(OSError):  # A windowed Python has no descriptors.
            stack.enter_context(_piped(run, 1, "stdout", may_be_users))
            stack.enter_context(_piped(run, 2, "stderr", may_be_users))
            if sys.platform == "win32":
                hook(stack, POPEN, "_get_handles", _hand_over)
        keep_interruptible(stack)
        stack.callback(_flush_c_streams)
        yield
