"""Plain tracebacks that show the caller's frames, none of ours, and the code that really ran."""

from __future__ import annotations

import bdb
import linecache
import os
import traceback
from types import CodeType, TracebackType
from typing import Any, NamedTuple

from ..bootstrap import FILENAME_PREFIX
from . import sources
from .recorder import Recorder, Refusal

_RUNNER_PATHS = """
    core/interactiveshell.py core/async_helpers.py core/compilerop.py core/magic.py
    magics/execution.py utils/py3compat.py ipykernel/ipkernel.py ipykernel/zmqshell.py
    spyder_kernels/customize/code_runner.py spyder_kernels/customize/utils.py
    spyder_kernels/customize/spyderpdb.py
"""
_RUNNERS = (*map(os.path.normpath, _RUNNER_PATHS.split()), bdb.__file__)
_INSTALLED = (os.path.dirname(os.__file__), "site-packages", "dist-packages", ".pyx", ".pxi")


def is_installed(filename: str) -> bool:
    """Whether it belongs to Python or a library, and not to the user."""
    return any(part in filename for part in _INSTALLED)


def is_machinery(filename: str) -> bool:
    """Whether it is what jk, IPython or Spyder run the user's code with."""
    return filename.startswith((FILENAME_PREFIX, "<decorator-gen")) or filename.endswith(_RUNNERS)


def is_users(filename: str) -> bool:
    is_generated = filename.startswith(("<frozen ", "<string>", "<__array_function__"))
    return not (is_generated or is_installed(filename) or is_machinery(filename))


def cell_numbers(shell: Any) -> dict[str, int]:
    """By each cell's temporary file name."""
    if hasattr(shell.compile, "_filename_map"):
        return shell.compile._filename_map  # type: ignore[no-any-return]
    cells = list(enumerate(shell.history_manager.input_hist_raw))[-200:]  # IPython 7.
    # Not by their folder, which has the id of the process, and so is another in a fork.
    numbers = {os.path.basename(shell.compile.get_code_name(c, c, n)): n for n, c in cells}
    files = {file: os.path.basename(file) for file in vars(linecache)["_ipython_cache"].copy()}
    return {file: numbers[name] for file, name in files.items() if name in numbers}


def label(shell: Any, filename: str) -> str:
    """`In[3]` for a cell."""
    number = cell_numbers(shell).get(filename) if is_users(filename) else None
    return filename if number is None else f"In[{number}]"


def remember_source(filename: str, source: str) -> None:
    lines = [line + "\n" for line in source.split("\n")]
    linecache.cache[filename] = (len(source), None, lines, filename)


class Place(NamedTuple):
    """A line of some code. Unlike a frame, it keeps no variables alive."""

    code: CodeType
    line: int
    # The text of the script whose top level this is, since it may run again with another.
    script: str | None = None

    @property
    def function(self) -> str:
        # IPython 7 names each statement of a cell.
        return "<module>" if self.code.co_name.startswith("<cell line") else self.code.co_name

    def source(self) -> tuple[int, str]:
        """The line's number in the file, and its text."""
        if is_users(self.code.co_filename):
            number, text = sources.line_of(self.code, self.line, self.script)
            return number, text.strip()
        return self.line, linecache.getline(self.code.co_filename, self.line).strip()

    def summary(self, shell: Any) -> traceback.FrameSummary:
        filename, (number, text) = label(shell, self.code.co_filename), self.source()
        return traceback.FrameSummary(filename, number, self.function, line=text)


def place_at(code: CodeType, line: int | None) -> Place:
    is_a_script = code.co_name == "<module>" and is_users(code.co_filename)
    return Place(code, line or 0, sources.text_of(code) if is_a_script else None)


def places_in(steps: TracebackType | None) -> list[Place]:
    codes = ((frame.f_code, line) for frame, line in traceback.walk_tb(steps))
    return [place_at(code, line) for code, line in codes if not is_machinery(code.co_filename)]


def is_the_parsers(error: BaseException, places: list[Place]) -> bool:
    """A syntax error in the text that was about to run has no frame of its own."""
    has_run = any(is_users(place.code.co_filename) for place in places)
    return issubclass(type(error), SyntaxError) and not has_run


def format_error(shell: Any, error: BaseException) -> list[str]:
    report = traceback.TracebackException.from_exception(error)
    pending: list[tuple[Any, Any]] = [(report, error)]
    while pending:
        part, cause = pending.pop()
        places = places_in(cause.__traceback__)
        frames = [frame for frame in part.stack if not is_machinery(frame.filename)]
        for index, (frame, place) in enumerate(zip(frames, places)):
            frame.filename = label(shell, frame.filename)
            if is_users(place.code.co_filename) and (frame.lineno, frame.line) != place.source():
                frames[index] = place.summary(shell)
        part.stack[:] = [] if is_the_parsers(cause, places) else frames
        if getattr(part, "filename", None):
            part.filename = label(shell, part.filename)
        related = [(part.__cause__, cause.__cause__), (part.__context__, cause.__context__)]
        if getattr(part, "exceptions", None):
            related += zip(part.exceptions, cause.exceptions)
        pending.extend(pair for pair in related if pair[0] is not None)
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
