"""Serves jk in terminal IPython, on the main thread, while the user is at the prompt."""

from __future__ import annotations

import time
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any, Callable

from ..run.capture import patch
from ..service import RUNS_CODE, Reply, Request, Service
from ..session import Session

_WAKE = object()
_LINES_SHOWN = 30


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line.expandtabs(4))


class TerminalSession(Session):
    async def run_cell(self, code: str, silent: bool, store_history: bool) -> dict[str, Any]:
        with ExitStack() as undo:
            patch(undo, self.shell, "system", self.shell.system_piped)  # So `!ls` is captured.
            result = self.shell.run_cell(code, store_history=store_history, silent=silent)
        error = result.error_before_exec or result.error_in_exec
        status = "ok" if result.success else "error"
        return {"status": status, "ename": type(error).__name__, "evalue": str(error)}

    def broadcast(self, msg_type: str, content: dict[str, Any]) -> None:
        if msg_type != "jk_activity" or content["op"] not in RUNS_CODE:
            return
        if "code" in content:
            lines = content["code"].strip().splitlines()
            if len(lines) > _LINES_SHOWN:
                lines[_LINES_SHOWN:] = [f"... and {len(lines) - _LINES_SHOWN} more lines"]
        else:
            lines = [] if content["status"] == "ok" else [content["ename"] or content["status"]]
        for line in lines:
            print(f"[agent {content['op']}] {_printable(line)}", flush=True)


class Terminal:
    """Takes requests from any thread. Code runs between two prompts, as the user's does."""

    def __init__(self, shell: Any) -> None:
        self.session = TerminalSession(shell)
        self.session.users_work = ("%jk_share", time.monotonic())
        self.service = Service(self.session)
        self.waiting: deque[tuple[Request | None, Callable[[Reply], None]]] = deque()
        self._shell = shell
        self._typed: Any = None
        self._prompt = shell.prompt_for_code
        shell.prompt_for_code = self._prompt_and_serve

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
            request = self.waiting[0][0]
            if request and request["op"] in RUNS_CODE:
                # Leave the prompt, so that the code meets no running event loop.
                app.erase_when_done = True
                self._typed = self._shell.pt_app.default_buffer.document
                app.exit(result=_WAKE)
                return
            self._serve_one()

    def _serve_one(self) -> None:
        request, reply = self.waiting.popleft()
        if request is None:
            reply({"jk": self.service.hello()})
            return
        with suppress(StopIteration):  # Nothing in it suspends, so one step runs it all.
            self.service.on_shell(request, reply).send(None)

    def _prompt_and_serve(self) -> Any:
        self.session.users_work = None
        while True:
            text = self._prompt()
            if text is not _WAKE:
                self.session.users_work = (text, time.monotonic())
                return text
            prompt = self._shell.pt_app
            prompt.app.erase_when_done = False
            if self.waiting:
                self._serve_one()
            prompt.app.pre_run_callables.append(self._retype)

    def _retype(self) -> None:
        self._shell.pt_app.default_buffer.document = self._typed
