"""The disposable process's line to the kernel: events on standard output, answers on its input."""

from __future__ import annotations

import ctypes
import os
import pickle
import select
import signal
import sys
import threading
import time
from typing import IO, Any, NoReturn

from ..protocol import Outcome
from ..run.processes import kill_tree
from ..run.recorder import as_json

# Tells an event from what a subprocess or a C library prints to the same pipe.
EVENT_MARK = b"\x1e\x00jk\x1f"
_PR_SET_PDEATHSIG = 1

_lock = threading.RLock()
_events: IO[bytes]
from_kernel: IO[bytes]


def connect(kernel_pid: int) -> None:
    """Take the pipes out of the code's way, and see to it that we end with the kernel."""
    global _events, from_kernel
    _events, from_kernel = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    else:
        threading.Thread(target=_end_with, args=[kernel_pid], name="jk", daemon=True).start()


def _end_with(kernel_pid: int) -> None:
    if sys.platform == "win32":
        import _winapi

        kernel = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, kernel_pid)
        _winapi.WaitForSingleObject(kernel, _winapi.INFINITE)
    else:
        while os.getppid() == kernel_pid:
            time.sleep(0.2)
    kill_tree(os.getpid())
    os._exit(1)


def has_mail() -> bool:
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(from_kernel.fileno()))[0])
    return bool(select.select([from_kernel], [], [], 0)[0])


def send_line(line: bytes) -> None:
    with _lock:
        _events.write(EVENT_MARK + line)
        _events.flush()


def tell(kind: str, payload: object) -> None:
    """A message for the supervisor itself. Its braces tell it from the events of the run."""
    send_line(as_json({kind: payload}).encode() + b"\n")


def ask(question: object) -> Any:
    with _lock:
        tell("question", question)
        return pickle.load(from_kernel)


def end(outcome: Outcome) -> NoReturn:
    tell("outcome", outcome)
    os._exit(0)


def refuse(message: str) -> NoReturn:
    """Not an exception, which the code could catch and then carry on to a wrong answer."""
    end({"status": "refused", "evalue": message})
