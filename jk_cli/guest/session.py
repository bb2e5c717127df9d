"""The user's session as jk sees it: its cells, its recent plots, and what runs now."""

from __future__ import annotations

import bdb
import linecache
import os
import signal
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack
from types import FrameType
from typing import Any, Callable, Iterator, Literal, Mapping, NamedTuple

from .hooks import guarded, hook
from .inspect.masking import mask_text
from .inspect.previews import shorten
from .protocol import Ended, Facts, Running, Started
from .run.runs import Run
from .run.tracebacks import is_installed, is_machinery, label
from .snapshot.undo import History

if sys.platform == "win32":
    from .run.waits import end_waits
    from .run.windows import kill_tree

IMAGE_TYPES = ("image/png", "image/jpeg", "image/svg+xml")
REMEMBERED_CELLS = 1000
REMEMBERED_PLOTS = 10
STACK_FRAMES = 8


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been deleted.
        return None


class Paused(NamedTuple):
    """The frame that a debugger's prompt is looking at."""

    frame: FrameType
    # The debugger's own view of the frame's variables, which holds the user's edits.
    edited: Mapping[str, Any] | None


class Session:
    """Subclasses connect this to a kernel, or to a terminal."""

    def __init__(self, shell: Any, undo: ExitStack) -> None:
        self.shell = shell
        self.main_thread = threading.main_thread()
        self.current_run: Run | None = None
        # The code and start time of what occupies the main thread, when it is not ours.
        self.users_work: tuple[str | None, float] | None = None
        self.last_active = time.monotonic()
        self.shown_plots: deque[Facts] = deque(maxlen=REMEMBERED_PLOTS)
        earlier = list(enumerate(shell.history_manager.input_hist_raw))[1:][-REMEMBERED_CELLS:]
        self.cells = {n: {"number": n, "by": "user", "code": code} for n, code in earlier}
        self.history = History(shell)
        for event, ours in (("pre_run_cell", self._note_start), ("post_run_cell", self._note_cell)):
            callback = guarded(undo, lambda info: None, ours, event)
            shell.events.register(event, callback)
            undo.callback(shell.events.unregister, event, callback)
        hook(undo, shell.display_formatter, "format", self._note_plot)

    @property
    def is_busy(self) -> bool:
        return bool(self.current_run or self.users_work)

    def note_activity(self) -> None:
        self.last_active = time.monotonic()

    async def run_cell(
        self, code: str, silent: bool, store_history: bool
    ) -> tuple[str, str] | None:
        """Run a cell on the main thread. If it fails, returns the error's name and message."""
        raise NotImplementedError

    def show(self, msg_type: str, content: Mapping[str, object]) -> None:
        """Pass an `exec`'s input, display or result on to the user's front end, if it has one."""

    def announce_start(self, activity: Started) -> None:
        raise NotImplementedError

    def announce_end(self, activity: Ended) -> None:
        raise NotImplementedError

    def interrupt(self) -> None:
        # Only the main thread: the protocol's interrupt also hits the user's subprocesses.
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
            end_waits(self._frames(), kill_tree)
        else:
            signal.pthread_kill(self.main_thread.ident or 0, signal.SIGINT)

    def refresh_front_end(self) -> None:
        """Spyder's Variable Explorer follows this event."""
        self.shell.events.trigger("post_execute")

    def _note_start(self, _original: object, info: Any) -> None:
        if not self.current_run:
            self.history.before_code(info.raw_cell)

    def _note_cell(self, _original: object, result: Any) -> None:
        if not self.current_run:
            self.history.after_users_cell()
        if result is None or not result.info.store_history or result.execution_count is None:
            return
        error = result.error_before_exec or result.error_in_exec
        self.cells[result.execution_count] = {
            "number": result.execution_count,
            "by": "agent" if self.current_run else "user",
            "code": result.info.raw_cell,
            "error": None if result.success else type(error).__name__,
        }
        if len(self.cells) > REMEMBERED_CELLS:
            del self.cells[next(iter(self.cells))]

    def _note_plot(self, format_object: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # Inline figures are closed once shown, so their images are all that remains.
        forms, run = format_object(*args, **kwargs), self.current_run
        if any(kind in forms[0] for kind in IMAGE_TYPES) and (run is None or run.is_a_cell):
            self.shown_plots.append(forms[0])
        return forms

    def _frames(self) -> Iterator[FrameType]:
        frame = sys._current_frames().get(self.main_thread.ident or 0)
        while frame is not None:
            yield frame
            frame = frame.f_back

    def paused(self) -> Paused | None:
        for frame in self._frames():
            code = frame.f_code
            if code.co_name == "interaction" and is_installed(code.co_filename):
                debugger = frame.f_locals.get("self")
                state = vars(debugger) if issubclass(type(debugger), bdb.Bdb) else {}
                if state.get("curframe"):
                    return Paused(state["curframe"], state.get("curframe_locals"))
        return None

    def locals_of(self, frame: FrameType) -> Mapping[str, Any]:
        """Before Python 3.13, reading `f_locals` throws away what was assigned in a debugger."""
        paused = self.paused()
        if paused and paused.frame is frame and paused.edited is not None:
            return paused.edited
        return frame.f_locals

    def describe_frame(self, frame: FrameType, line: int | None = None) -> Facts:
        filename, line = frame.f_code.co_filename, line or frame.f_lineno or 0
        return {
            "file": label(self.shell, filename),
            "line": line,
            "function": frame.f_code.co_name,
            "code": shorten(mask_text(linecache.getline(filename, line).strip()), 200),
        }

    def _stack(self, innermost: FrameType | None) -> list[Facts]:
        frames = list(self._frames())
        if innermost is not None:
            frames = frames[frames.index(innermost) :] if innermost in frames else [innermost]
        names = [frame.f_code.co_name for frame in frames]
        # What lies outside the outermost `run_code` is the kernel's event loop.
        entries = [i for i, name in enumerate(names) if name in ("run_code", "run_expression")]
        frames = frames[: entries[-1]] if entries else frames[: innermost is not None]
        frames = [f for f in reversed(frames) if not is_machinery(f.f_code.co_filename)]
        if len(frames) > STACK_FRAMES:
            del frames[STACK_FRAMES // 2 : -STACK_FRAMES // 2]
        return [self.describe_frame(frame) for frame in frames]

    def state(self) -> tuple[Literal["idle", "busy", "debugging"], Running | None]:
        run, work = self.current_run, self.users_work
        if run:
            code, started = run.code or f"jk {run.operation.command}", run.started
        elif work:
            code, started = work[0] or "", work[1]
        else:
            return "idle", None
        paused = self.paused()
        running: Running = {
            "by": "agent" if run else "user",
            "id": run.id if run else f"user-{started}",
            "code": shorten(mask_text(code[:2000]), 600),
            "seconds": round(time.monotonic() - started, 1),
            "stack": self._stack(paused.frame if paused else None),
        }
        return "debugging" if paused else "busy", running
