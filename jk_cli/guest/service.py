"""Answers jk's requests, which one of the `hosts` hands in."""

from __future__ import annotations

import importlib
import inspect
import os
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any, Callable, cast

from . import hooks, window
from .console import main_thread
from .inspect.figures import borrowed_figures
from .operations import OPERATIONS
from .protocol import (
    Done,
    Expire,
    Hello,
    Interrupt,
    Interruption,
    Poll,
    Progress,
    Reply,
    Request,
    Start,
    Status,
)
from .run import processes
from .run.capture import capture
from .run.recorder import Refusal
from .run.runs import Run, Runs
from .run.stale import warn_of_unsaved
from .run.tracebacks import record_error
from .session import Session, working_folder
from .snapshot.arrays import finish_checksums

PACKAGE = __name__.partition(".")[0]
ACTIVITY_CODE_CHARS = 100_000
PROMPT_SECONDS = 0.6
WHILE_RUNNING = "Taken from a running kernel: the values may be changing."
_READ_INSTEAD = "Nothing was run. `jk vars`, `get`, `describe` and `export` can read its variables."
_CANNOT_REACH = f"This debugger cannot run code for jk just now. {_READ_INSTEAD}"
_NOT_PAUSED = f"Code cannot run in a frame while the cell is running. {_READ_INSTEAD}"


def _load(handler: str) -> Callable[..., Any]:
    module, _, function = handler.partition(":")
    return getattr(importlib.import_module(f"{PACKAGE}.{module}"), function)  # type: ignore[no-any-return]


_HANDLERS = {name: _load(op.handler) for name, op in OPERATIONS.items() if op.handler}


class Service:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._lock = threading.RLock()
        self._runs = Runs(self._lock)
        self._host = socket.gethostname()
        self._has_stopped: Callable[[], bool] = bool

    def hello(self, greeting: dict[str, Any]) -> Hello | None:
        """Every kernel answers `kernel_info_request`, so it is a safe way to ask if we are here."""
        if greeting.get("jk") != PACKAGE:
            return None
        access = self.session.access
        access.take(greeting)
        return {
            "kind": "hello",
            "grant": access.grant,
            "has_window": access.has_window,
            "clock": time.monotonic(),
            "busy": self.session.is_busy,
            "paused": self.session.paused() is not None,
            "pid": os.getpid(),
            "host": self._host,
            "log": list(hooks.log) if greeting.get("debug") else [],
        }

    async def on_shell(self, request: Start, reply: Callable[[Reply], None]) -> None:
        """Run a request on the main thread, unless its sender may have given up on it."""
        try:
            if denied := self._check_access(request):
                reply(denied)
                return
            run = Run(request)
            with self._lock:
                admitted = run.id not in self._runs and time.monotonic() <= (
                    request["expires"] or 0
                )
                if admitted:
                    self._runs.add(run)
                    self.session.current_run = run
            if admitted:
                await self._run_on_main_thread(run, request, reply)
            if not (admitted and request["detach"]):
                reply(self._runs.progress(run.id, 0))
        except Exception as error:
            reply(hooks.note_fault("start", error))
        finally:
            finish_checksums()

    def _check_access(self, request: Request) -> Reply | None:
        """Every request passes this. One that has started is not denied after the fact."""
        with self._lock:
            if request["action"] == "start" and request["id"] in self._runs:
                return None
            return self.session.access.check(request)

    async def _run_on_main_thread(
        self, run: Run, request: Start, reply: Callable[[Reply], None]
    ) -> None:
        with ExitStack() as undo:
            try:
                undo.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, run.on_sigint)
                )
                self._announce(run, request)
                if run.operation.runs_code:
                    # The client's evidence that it started, should the code then hold the GIL.
                    reply(self._runs.progress(run.id, 0))
                    if request["detach"]:
                        time.sleep(0.02)  # Lets that reply leave.
                    pending = _HANDLERS[run.operation.name](self.session, run, **request["args"])
                    if inspect.isawaitable(pending):
                        await pending
                    warn_of_unsaved(self.session, run)
                else:
                    with capture(self.session.shell, run), borrowed_figures(run):
                        with run.interruptible():
                            _HANDLERS[run.operation.name](self.session, run, **request["args"])
            except BaseException as error:
                self._fail(run, error)
            finally:
                with self._lock:
                    self.session.current_run = None
                self._finish(run)

    def _fail(self, run: Run, error: BaseException) -> None:
        hooks.note_fault(run.operation.name, error)
        run.outcome["status"] = "error"  # In case the next line fails too.
        record_error(self.session.shell, run, error)

    def _announce(self, run: Run, request: Start) -> None:
        code = (run.code or request["args"].get("name", ""))[:ACTIVITY_CODE_CHARS]
        op = run.operation.name
        self.session.announce_start({"id": run.id, "op": op, "status": "running", "code": code})

    def _finish(self, run: Run) -> None:
        run.finish()
        self._runs.discard_when_abandoned(run)
        self.session.note_activity()
        # Not for reads: ipykernel opens a socket for each thread that publishes.
        if run.operation.runs_code:
            self.session.announce_end(
                {
                    "id": run.id,
                    "op": run.operation.name,
                    "status": run.outcome["status"],
                    "ename": run.outcome.get("ename"),
                    "seconds": run.outcome["seconds"],
                }
            )

    def on_control(self, request: Request) -> Reply:
        """Answer at once, whatever the main thread is doing."""
        try:
            reply = self._check_access(request) or window.serve(self.session, request)
            if reply:
                return reply
            if request["action"] == "start" and OPERATIONS[request["op"]].uses_editor:
                return self._put_to_window(request)
            if request["action"] == "start":
                runs_code = OPERATIONS[request["op"]].runs_code
                return self._run_at_a_prompt(request) if runs_code else self._read_aside(request)
            if request["action"] == "status":
                return self._status()
            if request["action"] == "interrupt":
                return self._interrupt(request)
            if request["action"] == "expire":
                return self._expire_when_idle(request)
            return self._poll(cast(Poll, request))
        except Exception as error:
            return hooks.note_fault(str(request.get("action")), error)

    def _poll(self, request: Poll) -> Progress:
        if request["action"] == "withdraw":
            self._runs.withdraw(request["id"])
        self.session.questions.give_up_on_stale()
        from_caller = request["action"] == "progress"
        return self._runs.progress(request["id"], request["offset"], from_caller)

    def _run_at_a_prompt(self, request: Start) -> Progress:
        """The main thread waits in a debugger, and can run code while it does."""
        heard, begun = threading.Event(), threading.Event()
        give_up = time.monotonic() + PROMPT_SECONDS

        def serve() -> None:
            heard.set()
            if time.monotonic() < give_up and main_thread.is_at_a_prompt():
                with suppress(StopIteration):  # Nothing in it suspends, so one step runs it all.
                    self.on_shell(request, lambda reply: begun.set()).send(None)

        # A request that is neither run nor refused is void, and the client sends it again.
        refusal = None
        if self.session.paused() is None:
            where = request["args"].get("where")
            refusal = _NOT_PAUSED if where and not where["error"] and self.session.is_busy else None
        elif OPERATIONS[request["op"]].runs_when_paused and not self.session.current_run:
            while time.monotonic() < give_up and not begun.is_set():
                main_thread.call_soon(serve)
                self.session.wake_debugger()
                begun.wait(0.02)
            refusal = None if heard.is_set() else _CANNOT_REACH
        with self._lock:
            if refusal and request["id"] not in self._runs:
                run = Run(request)
                run.refuse(Refusal(refusal))
                run.finish()
                self._runs.add(run)
        return self._runs.progress(request["id"], 0)

    def _put_to_window(self, request: Start) -> Progress:
        with self._lock:
            if request["id"] not in self._runs:
                self._runs.add(run := Run(request))
                try:
                    _HANDLERS[request["op"]](self.session, run, **request["args"])
                    self._announce(run, request)
                except Exception as error:
                    self._fail(run, error)
                    run.finish()
        return self._runs.progress(request["id"], 0)

    def _read_aside(self, request: Start) -> Progress:
        run, busy = Run(request), self.session.is_busy

        def read() -> None:
            try:
                _HANDLERS[run.operation.name](self.session, run, **request["args"])
            except BaseException as error:
                self._fail(run, error)
            finally:
                self._finish(run)

        with self._lock:
            # A copy that is queued for a free main thread is better left to it.
            is_new = run.id not in self._runs and (busy or request["expires"] is None)
            if is_new:
                self._runs.add(run)
        if is_new:
            if busy:
                run.warn(WHILE_RUNNING)
            self._announce(run, request)
            threading.Thread(target=read, name="jk read", daemon=True).start()
            run.done.wait(0.25)
        return self._runs.progress(run.id, 0)

    def _status(self) -> Status:
        state, running = self.session.state()
        return {
            "kind": "status",
            "state": state,
            "running": running,
            "pid": os.getpid(),
            "executable": sys.executable,
            "cwd": working_folder(),
            "has_stopped": self._has_stopped(),
        }

    def _interrupt(self, request: Interrupt) -> Interruption:
        # The lock keeps the run from ending, and the user's next cell from taking the signal.
        with self._lock:
            run, only, running = self.session.current_run, request["id"], self.session.state()[1]
            if only and not (run and run.id == only):
                self._runs.withdraw(only)
                running = None
            signalled = running is not None and bool(run or request["force"])
            if signalled:
                cell = self.session.cells.running
                self._has_stopped = lambda: (
                    run.outcome["status"] != "ok" if run else not cell or bool(cell.error)
                )
                if run:
                    run.stop_requested = True
                self.session.interrupt()
            return {"kind": "interruption", "signalled": signalled, "running": running}

    def _expire_when_idle(self, request: Expire) -> Done:
        def watch() -> None:
            while True:
                with self._lock:
                    idle = (
                        0 if self.session.is_busy else time.monotonic() - self.session.last_active
                    )
                    if idle >= request["seconds"]:
                        try:
                            os.close(os.open(request["note"], os.O_CREAT | os.O_WRONLY, 0o600))
                        finally:
                            processes.kill_tree(os.getpid())
                            os._exit(0)
                time.sleep(request["seconds"] - idle)

        threading.Thread(target=watch, name="jk idle timeout", daemon=True).start()
        return {"kind": "done"}
