"""Child processes whose output belongs to a run: `--bash`, and the copy behind `try`."""

from __future__ import annotations

import codecs
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, Any, Callable

from ..session import Session
from .recorder import Recorder, Refusal

Pump = Callable[[], None]


def text_pump(run: Recorder, channel: str, pipe: IO[bytes]) -> Pump:
    def pump() -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with pipe:
            for chunk in iter(lambda: os.read(pipe.fileno(), 1 << 16), b""):
                run.write(channel, decoder.decode(chunk))
        run.write(channel, decoder.decode(b"", final=True))

    return pump


def start_pumps(*pumps: Pump) -> Callable[[], None]:
    """Start the pumps, and return a function that waits for them to run dry."""
    threads = [threading.Thread(target=pump, name="jk pump", daemon=True) for pump in pumps]
    for thread in threads:
        thread.start()

    def drain() -> None:
        deadline = time.monotonic() + 1  # A background job may hold the pipes for ever.
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))

    return drain


def spawn(command: list[str], stdin: Any = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True)


def kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def run_bash(session: Session, run: Recorder, code: str) -> None:
    bash = shutil.which("bash")
    if bash is None:
        raise Refusal("The kernel's machine has no bash on its PATH. Use Python's subprocess.")
    process = spawn([bash, "-c", code])
    assert process.stdout and process.stderr
    drain = start_pumps(
        text_pump(run, "stdout", process.stdout), text_pump(run, "stderr", process.stderr)
    )
    try:
        with run.interruptible():
            process.wait()
    except KeyboardInterrupt:
        kill_tree(process.pid)
        process.wait()
        run.fail("KeyboardInterrupt", "")
        return
    finally:
        drain()
    if process.returncode:
        run.fail("CalledProcessError", f"bash exited with status {process.returncode}")
