"""Serves jk in terminal IPython, on the main thread, while the user is at the prompt."""

from __future__ import annotations

import sys
import time
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any, Callable

from ..console.cells import Output
from ..hooks import guarded, hook, swap
from ..operations import OPERATIONS
from ..protocol import Ended, Reply, Start, Started
from ..service import Service
from ..session import Session


class _Wake(str):
    """Should our part fail, IPython takes this for an empty line."""


_WAKE = _Wake()
_LINES_SHOWN = 30


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line.expandtabs(4))


class TerminalSession(Session):
    def __init__(self, shell: Any, undo: ExitStack) -> None:
        super().__init__(shell, undo)
        self._following = undo.enter_context(ExitStack())
        stop = guarded(undo, lambda result: None, self._stop_following, "post_run_cell")
        shell.events.register("post_run_cell", stop)
        undo.callback(shell.events.unregister, "post_run_cell", stop)

    def follow_output(self, output: Output) -> None:
        def copy(write: Callable[[str], Any], text: str) -> Any:
            written = write(text)
            output.write(text)
            return written

        for stream in (sys.stdout, sys.stderr):
            hook(self._following, stream, "write", copy)

    def _stop_following(self, _original: object, result: object) -> None:
        if not self.cells.running:
            self._following.close()

    async def run_cell(
        self, code: str, silent: bool, store_history: bool
    ) -> tuple[str, str] | None:
        with ExitStack() as undo:
            swap(undo, self.shell, "system", self.shell.system_piped)  # So `!ls` is captured.
            result = self.shell.run_cell(code, store_history=store_history, silent=silent)
        error = result.error_before_exec or result.error_in_exec
        return None if result.success else (type(error).__name__, str(error))

    def announce_start(self, activity: Started) -> None:
        lines = activity["code"].strip().splitlines()
        if len(lines) > _LINES_SHOWN:
            lines[_LINES_SHOWN:] = [f"... and {len(lines) - _LINES_SHOWN} more lines"]
        for line in lines if OPERATIONS[activity["op"]].runs_code else ():
            print(f"[agent {activity['op']}] {_printable(line)}", flush=True)

    def announce_end(self, activity: Ended) -> None:
        if activity["status"] != "ok":
            ending = activity["ename"] or activity["status"]
            print(f"[agent {activity['op']}] {_printable(ending)}", flush=True)


class Terminal:
    """Takes requests from any thread. Code runs between two prompts, as the user's does."""

    def __init__(self, shell: Any, undo: ExitStack) -> None:
        self.session = TerminalSession(shell, undo)
        self.session.users_work = ("%jk_share", time.monotonic())
        self.service = Service(self.session)
        # Each is called on the main thread. With true, it needs the prompt to be left first.
        self.waiting: deque[tuple[bool, Callable[[], None]]] = deque()
        self._shell = shell
        self._typed: Any = None
        hook(undo, shell, "prompt_for_code", self._prompt_and_serve)

    def enqueue(self, request: Start, reply: Callable[[Reply], None]) -> None:
        def serve() -> None:
            with suppress(StopIteration):  # Nothing in it suspends, so one step runs it all.
                self.service.on_shell(request, reply).send(None)

        self.waiting.append((OPERATIONS[request["op"]].runs_code, serve))

    def wake(self) -> None:
        """Have the main thread look at `waiting`, if it is at the prompt."""
        app = self._shell.pt_app.app
        loop = app.loop
        if self.waiting and app.is_running and loop:
            with suppress(RuntimeError):  # The prompt has just closed.
                loop.call_soon_threadsafe(self._at_prompt)

    def _at_prompt(self) -> None:
        app = self._shell.pt_app.app
        if not app.is_running or app.is_done:
            return
        while self.waiting:
            if self.waiting[0][0]:
                # Leave the prompt, so that the code meets no running event loop.
                app.erase_when_done = True
                self._typed = self._shell.pt_app.default_buffer.document
                app.exit(result=_WAKE)
                return
            self.waiting.popleft()[1]()

    def _prompt_and_serve(self, ask: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.session.users_work = None
        while True:
            text = ask(*args, **kwargs)
            if text is not _WAKE:
                self.session.users_work = (text, time.monotonic())
                return text
            prompt = self._shell.pt_app
            prompt.app.erase_when_done = False
            if self.waiting:
                self.waiting.popleft()[1]()
            prompt.app.pre_run_callables.append(self._retype)

    def _retype(self) -> None:
        self._shell.pt_app.default_buffer.document = self._typed


terminal: Terminal | None = None
session: Session | None = None


def install(shell: Any) -> None:
    global terminal, session
    if terminal is None:
        with ExitStack() as undo:
            terminal = Terminal(shell, undo)
            session = terminal.session
            undo.pop_all()
