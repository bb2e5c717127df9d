"""Plain tracebacks that show the caller's frames and none of ours."""

from __future__ import annotations

import linecache
import os
import traceback
from typing import Any

from ..bootstrap import FILENAME_PREFIX
from .recorder import Recorder, Refusal

_RUNNERS = (
    "interactiveshell.py",
    "ipkernel.py",
    "zmqshell.py",
    "async_helpers.py",
    "compilerop.py",
)
_INSTALLED = (os.path.dirname(os.__file__), "site-packages", "dist-packages", ".pyx", ".pxi")


def is_machinery(filename: str) -> bool:
    return filename.startswith(FILENAME_PREFIX) or filename.endswith(_RUNNERS)


def is_installed(filename: str) -> bool:
    """Whether it belongs to Python or a library, and not to the user."""
    return any(part in filename for part in _INSTALLED)


def label(shell: Any, filename: str) -> str:
    """`In[3]` for a cell's temporary file name."""
    if hasattr(shell.compile, "_filename_map"):
        number = shell.compile._filename_map.get(filename)
    else:  # IPython 7.
        cells = reversed(list(enumerate(shell.history_manager.input_hist_raw))[-200:])
        name_of = shell.compile.get_code_name
        found = (n for n, code in cells if name_of(code, code, n) == filename)
        number = next(found, None) if "ipykernel_" in filename[-40:] else None
    return filename if number is None else f"In[{number}]"


def remember_source(filename: str, source: str) -> None:
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[filename] = (len(source), None, lines, filename)


def users_frames(shell: Any, stack: traceback.StackSummary) -> list[traceback.FrameSummary]:
    frames = [frame for frame in stack if not is_machinery(frame.filename)]
    for frame in frames:
        frame.filename = label(shell, frame.filename)
    return frames


def format_error(shell: Any, error: BaseException) -> list[str]:
    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        frames = users_frames(shell, part.stack)
        # A syntax error in the caller's own text was raised by the parser, not by a frame.
        parsing = isinstance(error, SyntaxError) and all(f.name != "<module>" for f in frames)
        part.stack[:] = [] if parsing else frames
        if getattr(part, "filename", None):
            part.filename = label(shell, part.filename)
        related = [part.__cause__, part.__context__, *(getattr(part, "exceptions", None) or [])]
        pending.extend(other for other in related if other is not None)
    return "".join(report.format()).splitlines()


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<the message could not be shown>"


def record_error(shell: Any, run: Recorder, error: BaseException) -> None:
    if isinstance(error, Refusal):
        run.refuse(error)
        return
    # An interrupt reaches a cell with top-level `await` as a cancellation.
    name = type(error).__name__
    interrupted = run.stop_requested and name == "CancelledError"
    run.fail(
        "KeyboardInterrupt" if interrupted else name, message_of(error), format_error(shell, error)
    )
