"""The user's session as jk sees it: its cells, and what runs now."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from types import FrameType
from typing import Any, Literal, Mapping

from .access import Access
from .console import stacks
from .console.cells import Cell, Cells, Output
from .hooks import guarded
from .inspect.masking import mask_text
from .inspect.previews import shorten
from .protocol import Ended, Running, Started
from .run.runs import Run
from .snapshot.undo import History
from .window import Questions

if sys.platform == "win32":
    from .run.waits import end_waits
    from .run.windows import kill_tree


def working_folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # It has been deleted.
        return None


class Session:
    """Subclasses connect this to a kernel, or to a terminal."""

    def __init__(self, shell: Any, undo: ExitStack) -> None:
        self.shell = shell
        self.main_thread = threading.main_thread()
        self.current_run: Run | None = None
        # The code and start time of what occupies the main thread, when it is not ours.
        self.users_work: tuple[str | None, float] | None = None
        self.last_active = time.monotonic()
        self.cells = Cells(undo, shell, self._open_cell)
        self.history = History(shell)
        self.access, self.questions = Access(shell, self.tell_window), Questions()
        for event, ours in (("pre_run_cell", self._note_start), ("post_run_cell", self._note_cell)):
            callback = guarded(undo, lambda info: None, ours, event)
            shell.events.register(event, callback)
            undo.callback(shell.events.unregister, event, callback)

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

    def tell_window(self, msg_type: str, content: Mapping[str, object]) -> None:
        """For Spyder's plugin, if it is listening."""

    def announce_start(self, activity: Started) -> None:
        raise NotImplementedError

    def announce_end(self, activity: Ended) -> None:
        raise NotImplementedError

    def interrupt(self) -> None:
        # Only the main thread: the protocol's interrupt also hits the user's subprocesses.
        if sys.platform == "win32":
            signal.raise_signal(signal.SIGINT)
            end_waits(stacks.main_frames(), kill_tree)
        else:
            signal.pthread_kill(self.main_thread.ident or 0, signal.SIGINT)

    def refresh_front_end(self) -> None:
        """Spyder's Variable Explorer follows this event."""
        if not self.paused():  # It would also show the paused cell's half-drawn figure.
            self.shell.events.trigger("post_execute")

    def _note_start(self, _original: object, info: Any) -> None:
        if not self.current_run:
            self.history.before_code(info.raw_cell, by_user=True)

    def _note_cell(self, _original: object, result: Any) -> None:
        if not self.current_run:
            self.history.after_users_cell(self.cells.latest_scripts())

    def _open_cell(self, cell: Cell) -> None:
        if self.current_run:
            cell.by, cell.run_id = "agent", self.current_run.id
            self.current_run.echo = cell.output.take
        else:
            self.follow_output(cell.output)

    def follow_output(self, output: Output) -> None:
        """Send it a copy of what the user's cell, which is starting, shows."""
        raise NotImplementedError

    def paused(self) -> stacks.Paused | None:
        return stacks.paused_in_pdb() if self.users_work else None

    def wake_debugger(self) -> None:
        """Have it take a step of Python, if it waits where it takes none."""

    def running_steps(self) -> list[stacks.Step]:
        is_a_read = threading.current_thread() is self.main_thread
        if is_a_read or not self.is_busy:
            return []
        steps = stacks.running_steps(stacks.main_frames())
        return steps or stacks.running_steps(self.awaiting_frames())

    def awaiting_frames(self) -> list[FrameType]:
        """Those of a cell that is suspended at an `await`, innermost first."""
        return []

    def state(self) -> tuple[Literal["idle", "busy", "debugging"], Running | None]:
        run, work = self.current_run, self.users_work
        if run:
            code, started = run.code or f"jk {run.operation.command}", run.started
        elif work:
            code, started = work[0] or "", work[1]
        else:
            return "idle", None
        paused = None if run else self.paused()
        steps = paused.steps if paused else self.running_steps()
        running: Running = {
            "by": "agent" if run else "user",
            "id": run.id if run else f"user-{started}",
            "code": shorten(mask_text(code[:2000]), 600),
            "seconds": round(time.monotonic() - started, 1),
            "stack": stacks.outline(self.shell, steps),
        }
        return "debugging" if paused else "busy", running
