"""The main thread's frames: which are the user's, how they are numbered, and their variables."""

from __future__ import annotations

import bdb
import ctypes
import sys
import threading
import time
from inspect import CO_OPTIMIZED
from itertools import accumulate, chain, repeat, starmap, takewhile, tee
from operator import attrgetter, itemgetter
from types import FrameType
from typing import Any, Iterator, Mapping, NamedTuple

from ..inspect.masking import mask_text
from ..inspect.previews import shorten
from ..protocol import Facts
from ..run.recorder import Refusal
from ..run.tracebacks import Place, is_installed, is_machinery, is_users, label, place_at
from . import main_thread

OWN_FRAMES = 24


def outwards_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _walk(after_seconds: float) -> Iterator[tuple[FrameType, int]]:
    pause: Any = filter(None, map(time.sleep, [after_seconds] if after_seconds else []))
    threads = chain(pause, starmap(sys._current_frames, [()]))
    innermost = map(itemgetter(threading.main_thread().ident), threads)
    outwards: Any = accumulate(chain(innermost, repeat("f_back")), getattr)
    frames, again = tee(takewhile(bool, outwards))
    return zip(frames, map(attrgetter("f_lineno"), again))


def main_lines(after_seconds: float = 0) -> dict[FrameType, int]:
    """The main thread's frames, innermost first, with the line that each is at.

    All in one call to C, during which it cannot move on: a generator forgets its caller.
    """
    return dict(_walk(after_seconds))  # A local that held this very frame would be a cycle.


def main_frames() -> list[FrameType]:
    return list(main_lines())


class Step(NamedTuple):
    frame: FrameType
    place: Place

    @property
    def is_users(self) -> bool:
        return is_users(self.place.code.co_filename)


def cell_frames(frames: list[FrameType]) -> list[FrameType]:
    """Of frames given innermost first, those of the cell and what it called, outermost first."""
    names = [frame.f_code.co_name for frame in frames]
    # What lies outside the outermost `run_code` is the kernel's event loop.
    entries = [i for i, name in enumerate(names) if name in ("run_code", "run_expression")]
    entries = entries or [i + 1 for i, f in enumerate(frames) if is_users(f.f_code.co_filename)]
    inside = frames[: entries[-1]] if entries else []
    return [frame for frame in reversed(inside) if not is_machinery(frame.f_code.co_filename)]


def running_steps(frames: list[FrameType]) -> list[Step]:
    return [Step(frame, place_at(frame.f_code, frame.f_lineno)) for frame in cell_frames(frames)]


def describe_place(shell: Any, place: Place) -> Facts:
    number, text = place.source()
    return {
        "file": label(shell, place.code.co_filename),
        "line": number,
        "function": place.function,
        "code": shorten(mask_text(text[:1000]), 200),
    }


def outline(shell: Any, steps: list[Step]) -> list[Facts]:
    """The user's own frames, the library call that each makes, and the innermost frame."""
    own = [index for index, step in enumerate(steps) if step.is_users]
    if len(own) > OWN_FRAMES:  # A recursion.
        del own[OWN_FRAMES // 2 : -OWN_FRAMES // 2]
    calls = [i + 1 for i in own if i + 1 < len(steps) and not steps[i + 1].is_users]
    shown = sorted({*own, *calls, len(steps) - 1} if steps else ())
    return [
        {"number": i + 1, **describe_place(shell, steps[i].place), "left_out_before": i - last - 1}
        for last, i in zip([-1, *shown], shown)
    ]


class Paused(NamedTuple):
    """Where a debugger has stopped."""

    # The frame that its prompt is looking at, and the innermost of those that it can look at.
    frame: FrameType
    steps: list[Step]
    # The debugger's own view of `frame`'s variables, which holds the user's edits.
    edited: Mapping[str, Any] | None = None
    # The frame that will go on, unless this is a look at an error afterwards.
    stopped: FrameType | None = None


def paused_in_pdb() -> Paused | None:
    for frame in main_frames():
        code = frame.f_code
        if code.co_name == "interaction" and is_installed(code.co_filename):
            arguments = frame.f_locals
            debugger = arguments.get("self")
            state = vars(debugger) if issubclass(type(debugger), bdb.Bdb) else {}
            if state.get("curframe"):
                stopped = arguments.get("frame")
                if stopped and state["stack"][-1][0] is stopped:
                    steps = running_steps(list(outwards_from(stopped)))
                else:
                    steps = failed_steps(state["stack"])
                return Paused(state["curframe"], steps, state.get("curframe_locals"), stopped)
    return None


def failed_steps(lines: Any) -> list[Step]:
    """From pairs of a frame and a line, as a traceback has."""
    return [
        Step(frame, place_at(frame.f_code, line))
        for frame, line in lines
        if not is_machinery(frame.f_code.co_filename)
    ]


def _is_being_debugged() -> bool:
    files = [frame.f_code.co_filename for frame in main_frames()]
    return any(file == bdb.__file__ or "pydev" in file for file in files)


def locals_of(frame: FrameType, paused: Paused | None, is_running: bool) -> dict[str, Any]:
    """A copy. Before Python 3.13, reading `f_locals` refills a dict that the frame keeps."""
    if paused and paused.edited is not None:
        if paused.frame is frame:
            return dict(paused.edited)
        if paused.stopped is frame and sys.version_info < (3, 13):
            # The user has moved up from it. Store their edits now, as going on would.
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
    code = frame.f_code
    is_refilled = is_running and sys.version_info < (3, 13) and code.co_flags & CO_OPTIMIZED
    if is_refilled and {"locals", "vars"}.intersection(code.co_names):
        raise Refusal(
            f"{code.co_name} uses `locals()`, and on this Python a look at its variables would "
            "change the dict that it got. Nothing was read. Choose another frame, or wait."
        )
    kept = frame.f_locals

    def let_go() -> None:
        """Or that dict keeps alive what the function goes on to delete: an open file, say."""
        # A trace function would write the gaps back into the frame.
        is_traced = sys.gettrace() or sys.getprofile() or _is_being_debugged()
        # The frame holds it, we do and this call does. Anyone else has it from `locals()`.
        if not is_traced and sys.getrefcount(kept) <= 3:
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                kept.pop(name, None)

    variables = dict(kept)
    if is_refilled and frame.f_trace is None:
        main_thread.call_soon(let_go)
    return variables
