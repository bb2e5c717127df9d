"""Answers jk's requests. Transports hand them in: see `ipykernel_host`."""

from __future__ import annotations

import inspect
import os
import signal
import socket
import sys
import threading
import time
from typing import Any, Callable, Dict

from .inspect import export, reads
from .inspect.figures import borrowed_figures
from .run import cells, processes
from .run.capture import capture
from .run.recorder import Refusal
from .run.runs import Run, Runs
from .run.tracebacks import record_error
from .session import Session, working_folder
from .trial import supervisor

Request = Dict[str, Any]
Reply = Dict[str, Any]

RUNS_CODE: dict[str, Callable[..., Any]] = {
    "exec": cells.execute,
    "eval": cells.evaluate,
    "bash": processes.run_bash,
    "try": supervisor.try_code,
}
READS: dict[str, Callable[..., None]] = {
    "get": reads.get,
    "vars": reads.variables,
    "context": reads.context,
    "describe": reads.describe,
    "history": reads.history,
    "error": reads.last_error,
    "plots": reads.plots,
    "export": export.export,
}
ACTIVITY_CODE_CHARS = 100_000


class Service:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._runs = Runs()
        self._lock = threading.RLock()
        self._host = socket.gethostname()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._share_spool_with_workers)

    def _share_spool_with_workers(self) -> None:
        run = self.session.current_run
        if run and run.op != "try":
            run.spool.move_to_file()

    def hello(self) -> Reply:
        busy = bool(self.session.current_run or self.session.users_work)
        return {"clock": time.monotonic(), "busy": busy, "pid": os.getpid(), "host": self._host}

    async def on_shell(self, request: Request, reply: Callable[[Reply], None]) -> None:
        """Start a run on the main thread, unless its sender may have given up on it."""
        run = Run(request)

        def report() -> None:
            with self._lock:
                progress = self._runs.progress(run.id, 0)
            reply({**progress, "clock": time.monotonic()})

        with self._lock:
            admitted = run.id not in self._runs and time.monotonic() <= request["expires"]
            if admitted:
                self._runs.add(run)
                self.session.current_run = run
        if not admitted:
            report()
            return
        previous_handler = signal.signal(signal.SIGINT, run.on_sigint)
        try:
            self._announce(run, request)
            if request.get("detach"):
                report()
                time.sleep(0.02)  # Lets the reply leave before code that may hold the GIL.
            await self._perform(run, request["args"])
        finally:
            with self._lock:
                self.session.current_run = None
            self._finish(run)
            signal.signal(signal.SIGINT, previous_handler)
        if not request.get("detach"):
            report()

    async def _perform(self, run: Run, args: dict[str, Any]) -> None:
        shell = self.session.shell
        try:
            if run.op in READS:
                with capture(shell, run), borrowed_figures(run), run.interruptible():
                    READS[run.op](self.session, run, **args)
            else:
                pending = RUNS_CODE[run.op](self.session, run, **args)
                if inspect.isawaitable(pending):
                    await pending
        except BaseException as error:
            self._fail(run, error)

    def _fail(self, run: Run, error: BaseException) -> None:
        if isinstance(error, Refusal):
            run.outcome["refusal"] = str(error)
        record_error(self.session.shell, run, error)

    def _announce(self, run: Run, request: Request) -> None:
        code = (run.code or request["args"].get("name", ""))[:ACTIVITY_CODE_CHARS]
        self.session.broadcast("jk_activity", {"id": run.id, "op": run.op, "code": code})

    def _finish(self, run: Run) -> None:
        run.finish()
        self.session.last_active = time.monotonic()
        # Not for reads: ipykernel opens a socket for each thread that publishes.
        if run.op in RUNS_CODE:
            summary = {key: run.outcome.get(key) for key in ("status", "ename", "seconds")}
            self.session.broadcast("jk_activity", {"id": run.id, "op": run.op, **summary})

    def on_control(self, request: Request) -> Reply:
        """Answer at once, whatever the main thread is doing."""
        actions: dict[str, Callable[[Request], Reply]] = {
            "progress": self._progress,
            "withdraw": self._withdraw,
            "read": self._read_aside,
            "status": self._status,
            "interrupt": self._interrupt,
            "expire": self._expire_when_idle,
        }
        return actions[request["action"]](request)

    def _progress(self, request: Request) -> Reply:
        with self._lock:
            return self._runs.progress(request["id"], request.get("offset", 0))

    def _withdraw(self, request: Request) -> Reply:
        """Make sure that a run which has not started never does."""
        with self._lock:
            run = self._runs.get(request["id"])
            if run:
                run.awaited_later = True
            elif request["id"] not in self._runs:
                self._runs.forget(request["id"], "withdrawn")
            return self._progress(request)

    def _read_aside(self, request: Request) -> Reply:
        run = Run(request)

        def read() -> None:
            try:
                READS[run.op](self.session, run, **request["args"])
            except BaseException as error:
                self._fail(run, error)
            self._finish(run)

        busy = self.hello()["busy"]
        with self._lock:
            # A copy that is queued for a free main thread is better left to it.
            is_new = run.id not in self._runs and (busy or "expires" not in request)
            if is_new:
                self._runs.add(run)
        if is_new:
            run.outcome["while_running"] = busy
            self._announce(run, request)
            threading.Thread(target=read, name="jk read", daemon=True).start()
            run.done.wait(0.25)
        return self._progress(request)

    def _status(self, request: Request) -> Reply:
        return {
            **self.session.status(),
            "pid": os.getpid(),
            "executable": sys.executable,
            "cwd": working_folder(),
        }

    def _interrupt(self, request: Request) -> Reply:
        # The lock keeps the run from ending, and the user's next cell from taking the signal.
        with self._lock:
            run, only = self.session.current_run, request.get("id")
            running = self.session.status()["running"]
            if only and not (run and run.id == only):
                self._withdraw(request)
                return {"signalled": False, "running": None}
            if running is None or not (run or request["force"]):
                return {"signalled": False, "running": running}
            if run:
                run.stop_requested = True
            self.session.interrupt()
            return {"signalled": True, "running": running}

    def _expire_when_idle(self, request: Request) -> Reply:
        """End a kernel of jk's own after `seconds` without work, leaving `note` behind."""

        def watch() -> None:
            while True:
                with self._lock:
                    idle = time.monotonic() - self.session.last_active
                    if self.hello()["busy"]:
                        idle = 0
                    if idle >= request["seconds"]:
                        try:
                            os.close(os.open(request["note"], os.O_CREAT | os.O_WRONLY, 0o600))
                        finally:
                            processes.kill_tree(os.getpid())
                            os._exit(0)
                time.sleep(request["seconds"] - idle)

        threading.Thread(target=watch, name="jk idle timeout", daemon=True).start()
        return {}
