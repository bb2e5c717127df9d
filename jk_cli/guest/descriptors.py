"""What subprocesses and C libraries print, which goes past `sys.stdout`."""

from __future__ import annotations

import codecs
import ctypes
import os
import select
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Iterator

from .recorder import Recorder

# A background process can hold a pipe open for ever.
LAST_OUTPUT_SECONDS = 0.1


def _wait_for_forwarders(streams: list[Any]) -> None:
    deadline = time.monotonic() + 0.5
    while time.monotonic() < deadline:
        drained = not select.select([stream._fid for stream in streams], [], [], 0)[0]
        time.sleep(0.0001)
        if drained:
            return


def _flush_c_streams() -> None:
    if sys.platform != "win32":
        ctypes.CDLL(None).fflush(None)


@contextmanager
def _piped(run: Recorder, descriptor: int, channel: str) -> Iterator[None]:
    original, (source, sink) = os.dup(descriptor), os.pipe()
    ended = threading.Event()

    def pump() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with open(source, "rb", 0), open(original, "wb") as onward:
            for chunk in iter(lambda: os.read(source, 1 << 16), b""):
                if ended.is_set():  # A process that outlives the run prints where it would have.
                    onward.write(chunk)
                    onward.flush()
                else:
                    run.write(channel, decoder.decode(chunk))

    thread = threading.Thread(target=pump, name="jk pump", daemon=True)
    thread.start()
    restore = os.dup(descriptor)
    os.dup2(sink, descriptor)
    os.close(sink)
    try:
        yield
    finally:
        os.dup2(restore, descriptor)
        os.close(restore)
        thread.join(LAST_OUTPUT_SECONDS)
        ended.set()


@contextmanager
def capture_descriptors(run: Recorder) -> Iterator[None]:
    """Use it inside `capture`, which gets what ipykernel's own threads forward."""
    forwarded = [s for s in (sys.stdout, sys.stderr) if getattr(s, "watch_fd_thread", None)]
    _flush_c_streams()  # What is waiting there is the user's.
    with ExitStack() as stack:
        if forwarded:
            stack.callback(_wait_for_forwarders, forwarded)
        else:  # Spyder and the terminal have no such threads.
            with suppress(OSError):  # A windowed Python has no descriptors.
                stack.enter_context(_piped(run, 1, "stdout"))
                stack.enter_context(_piped(run, 2, "stderr"))
        stack.callback(_flush_c_streams)
        yield
