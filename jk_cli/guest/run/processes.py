"""Child processes whose output belongs to a run: `--bash`, and the copy behind `try`."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import IO, Any, Callable

from ..session import Session
from .decoding import Decoder
from .recorder import Recorder, Refusal
from .waits import keep_interruptible

if sys.platform == "win32":
    from . import windows


def text_writer(run: Recorder, channel: str) -> Callable[[bytes], None]:
    """Takes a stream's bytes in pieces. An empty one ends it."""
    decoder = Decoder(run)
    return lambda chunk: run.write(channel, decoder.decode(chunk))


def pump(pipe: IO[bytes], take: Callable[[bytes], object]) -> threading.Thread:
    """Start a thread that hands on each piece from a pipe, and an empty one at its end."""

    def carry() -> None:
        with pipe:
            for chunk in iter(lambda: os.read(pipe.fileno(), 1 << 17), b""):
                take(chunk)
        take(b"")

    thread = threading.Thread(target=carry, name="jk pump", daemon=True)
    thread.start()
    return thread


def drain(*pumps: threading.Thread) -> None:
    deadline = time.monotonic() + 1  # A background job may hold the pipes for ever.
    for thread in pumps:
        thread.join(max(deadline - time.monotonic(), 0))


def spawn(command: list[str], stdin: Any = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True)


def kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        windows.kill_tree(pid)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def run_bash(session: Session, run: Recorder, code: str) -> None:
    bash = shutil.which("bash")
    if bash is None:
        raise Refusal("The kernel's machine has no bash on its PATH. Use Python's subprocess.")
    process = spawn([bash, "-c", code])
    assert process.stdout and process.stderr
    printed = pump(process.stdout, text_writer(run, "stdout"))
    errors = pump(process.stderr, text_writer(run, "stderr"))
    try:
        with ExitStack() as undo:
            keep_interruptible(undo)
            with run.interruptible():
                process.wait()
    except KeyboardInterrupt:
        kill_tree(process.pid)
        process.wait()
        run.fail("KeyboardInterrupt", "")
        return
    finally:
        drain(printed, errors)
    if process.returncode:
        run.fail("CalledProcessError", f"bash exited with status {process.returncode}")
