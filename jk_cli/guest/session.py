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
from types import FrameType
from typing import Any, Iterator

from .inspect.masking import mask_text
from .inspect.summaries import shorten
from .run.runs import Run
from .run.tracebacks import is_machinery, label

IMAGE_TYPES = ("image/png", "image/jpeg", "image/svg+xml")
REMEMBERED_CELLS = 1000
REMEMBERED_PLOTS = 10
STACK_FRAMES = 8


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been deleted.
        return None


class Session:
    """Subclasses connect this to a kernel, or to a terminal."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.main_thread = threading.main_thread()
        self.current_run: Run | None = None
        # The code and start time of what occupies the main thread, when it is not ours.
        self.users_work: tuple[str | None, float] | None = None
        self.last_active = time.monotonic()
        self.shown_plots: deque[dict[str, Any]] = deque(maxlen=REMEMBERED_PLOTS)
        earlier = list(enumerate(shell.history_manager.input_hist_raw))[1:][-REMEMBERED_CELLS:]
        self.cells = {n: {"number": n, "by": "user", "code": code} for n, code in earlier}
        shell.events.register("post_run_cell", self._note_cell)
        self._note_plots()

    async def run_cell(self, code: str, silent: bool, store_history: bool) -> dict[str, Any]:
        """Run a cell on the main thread. Returns the content of an `execute_reply`."""
        raise NotImplementedError

    def broadcast(self, msg_type: str, content: dict[str, Any]) -> None:
        """Tell the user's front end about the agent's work."""
        raise NotImplementedError

    def interrupt(self) -> None:
        # Only the main thread: the protocol's interrupt also hits the user's subprocesses.
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
        else:
            signal.pthread_kill(self.main_thread.ident or 0, signal.SIGINT)

    def _note_cell(self, result: Any) -> None:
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

    def _note_plots(self) -> None:
        # Inline figures are closed once shown, so their images are all that remains.
        format_object = self.shell.display_formatter.format

        def format_and_note(*args: Any, **kwargs: Any) -> Any:
            data, metadata = format_object(*args, **kwargs)
            run = self.current_run
            if any(kind in data for kind in IMAGE_TYPES) and (run is None or run.op == "exec"):
                self.shown_plots.append(data)
            return data, metadata

        self.shell.display_formatter.format = format_and_note

    def _frames(self) -> Iterator[FrameType]:
        frame = sys._current_frames().get(self.main_thread.ident or 0)
        while frame is not None:
            yield frame
            frame = frame.f_back

    def paused_frame(self) -> FrameType | None:
        """The frame that a debugger's prompt is looking at."""
        for frame in self._frames():
            if frame.f_code.co_name == "interaction":
                debugger = frame.f_locals.get("self")
                if isinstance(debugger, bdb.Bdb):
                    return getattr(debugger, "curframe", None)
        return None

    def describe_frame(self, frame: FrameType, line: int | None = None) -> dict[str, Any]:
        filename, line = frame.f_code.co_filename, line or frame.f_lineno or 0
        return {
            "file": label(self.shell, filename),
            "line": line,
            "function": frame.f_code.co_name,
            "code": shorten(mask_text(linecache.getline(filename, line).strip()), 200),
        }

    def _stack(self, innermost: FrameType | None) -> list[dict[str, Any]]:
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

    def status(self) -> dict[str, Any]:
        run, work = self.current_run, self.users_work
        if run:
            code, started = run.code or f"jk {run.op}", run.started
        elif work:
            code, started = work[0] or "", work[1]
        else:
            return {"state": "idle", "running": None}
        paused = self.paused_frame()
        running = {
            "by": "agent" if run else "user",
            "id": run.id if run else f"user-{started}",
            "code": shorten(mask_text(code[:2000]), 600),
            "seconds": round(time.monotonic() - started, 1),
            "stack": self._stack(paused),
        }
        return {"state": "debugging" if paused else "busy", "running": running}
