"""Hands work to the main thread while a cell has it."""

from __future__ import annotations

import _thread
import ctypes
import os
import re
import sys
import threading
from collections import deque
from types import FrameType
from typing import Callable

from ..hooks import note_fault

# The functions in which pdb, Spyder's debugger and JupyterLab's wait for the user.
_PROMPTS = ("_input_request", "cmd_input", "_do_wait_suspend")
_WAITING = re.compile(
    r"(zmq/.*|ipykernel/(eventloops|kernelbase)|comms/frontendcomm|customize/spyderpdb"
    r"|/threading|/enum|/tkinter/__init__|^<jk>/.*)\.py$"
)

_work: deque[Callable[[], object]] = deque()
_is_scheduled = threading.Lock()


def _do_the_work(_: object) -> int:
    _is_scheduled.release()
    try:
        while _work:
            _work.popleft()()
    except KeyboardInterrupt:  # It was meant for the user's cell, and ctypes would swallow it.
        threading.Timer(0.01, _thread.interrupt_main).start()
    except Exception as error:
        note_fault("main thread", error)
    return 0


_Callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
_CALLBACK = _Callback(_do_the_work)
_add_pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, _Callback, ctypes.c_void_p)(
    ("Py_AddPendingCall", ctypes.pythonapi)
)


def call_soon(work: Callable[[], object]) -> None:
    """Between two steps of whatever Python code runs there, so `work` must look where it is."""
    _work.append(work)
    if _is_scheduled.acquire(blocking=False) and _add_pending_call(_CALLBACK, None):
        _is_scheduled.release()


def is_at_a_prompt() -> bool:
    """On the main thread: whether the debugger only waits, so that no library is half way."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name not in _PROMPTS:
        if not _WAITING.search(frame.f_code.co_filename.replace(os.sep, "/")):
            return False
        frame = frame.f_back
    while frame and frame.f_code.co_name not in ("cmdloop", "do_wait_suspend"):
        if frame.f_code.co_name in ("onecmd", "run_code"):  # The user's code asks for input.
            return False
        frame = frame.f_back
    return frame is not None
