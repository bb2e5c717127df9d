"""What subprocesses and C libraries print, which goes past `sys.stdout`.

ipykernel can forward it, but not in Spyder, and with no way to know when it all has arrived.
"""

from __future__ import annotations

import codecs
import ctypes
import os
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from typing import Iterator

from .recorder import Recorder

# Marks the run's end in the pipe, which a background process may hold open for ever.
_END = b"\0" + os.urandom(8)
_LONGEST_WAIT_SECONDS = 5
_libc = None if sys.platform == "win32" else ctypes.CDLL(None)


def _flush_c_streams() -> None:
    if _libc:
        _libc.fflush(None)


@contextmanager
def _piped(run: Recorder, descriptor: int, channel: str) -> Iterator[None]:
    original, (source, sink) = os.dup(descriptor), os.pipe()
    ended = threading.Event()

    def pump() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with open(source, "rb", 0) as pipe, open(original, "wb") as onward:
            for chunk in iter(lambda: pipe.read(1 << 17), b""):
                if not ended.is_set():
                    ours, end, chunk = chunk.partition(_END)
                    run.write(channel, decoder.decode(ours, final=bool(end)))
                    if end:
                        ended.set()
                # A process that outlives the run prints where it otherwise would have.
                onward.write(chunk)
                onward.flush()

    threading.Thread(target=pump, name="jk pump", daemon=True).start()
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
    with ExitStack() as stack:
        with suppress(OSError):  # A windowed Python has no descriptors.
            stack.enter_context(_piped(run, 1, "stdout"))
            stack.enter_context(_piped(run, 2, "stderr"))
        stack.callback(_flush_c_streams)
        yield
