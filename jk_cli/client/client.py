"""An open client: every command that works on one kernel."""

from __future__ import annotations

import keyword
import os
import re
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from jk_cli import settings
from jk_cli.client import control, dispatch, guest_source
from jk_cli.client.call import Call
from jk_cli.client.deadline import Deadline
from jk_cli.client.journal import UNFINISHED, Journal
from jk_cli.client.pool import Pool
from jk_cli.client.result import Record, Result
from jk_cli.errors import (
    InvalidRequest,
    KernelClientError,
    KernelDead,
    KernelUnreachable,
    UnknownRun,
)
from jk_cli.transport.base import Target

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from jk_cli.client.call import Options
    from jk_cli.guest.protocol import Limits, Where

Frame = str | int | None

MAX_PROFILE_SECONDS = 45
MAX_CODE_CHARS = 4_000_000
# Of the time that a snapshot may take for an `exec`.
EVALS_SHARE = 0.05
STATUS_SECONDS = 2
INTERRUPT_SECONDS = 10


def _checked(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):  # Parsing takes a slow import.
        from jk_cli.guest.inspect import names

        try:
            names.parse(name)
        except ValueError:
            raise InvalidRequest(
                f"{name[:80]!r} is not a variable with attributes and literal subscripts, such as "
                'cfg.paths["raw"]. For anything else, use `jk eval` if you may run code.'
            ) from None
    return name


def _snapshot_budget(share: float) -> Limits:
    seconds = settings.seconds(settings.text("JK_UNDO_SECONDS", "1"), "JK_UNDO_SECONDS", True)
    given = settings.text("JK_UNDO_MB")
    size = settings.count(given, "JK_UNDO_MB") * 1e6 if given else None
    return {"seconds": seconds * share, "bytes": size}


def _where(error: bool, frame: str | int | None) -> Where | None:
    wanted = None if frame is None else str(frame)
    return {"error": error, "frame": wanted} if error or wanted is not None else None


def _checked_id(run_id: str) -> str:
    if not re.fullmatch("[0-9a-f]{21}", run_id):
        raise UnknownRun(f"{run_id[:80]!r} is not the id of a run. `jk log` lists them.")
    return run_id


def _in_editor(file: str | os.PathLike[str]) -> dict[str, str]:
    return {"name": os.fspath(file), "path": os.path.abspath(os.path.expanduser(file))}


class Client:
    """Safe to share between threads."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._pool = Pool(target)
        self.conversation = self._pool.borrow

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()

    def _run(self, op: str, args: dict[str, Any], options: Options, detach: bool = False) -> Result:
        if not isinstance(args["code"], str) or len(args["code"]) > MAX_CODE_CHARS:
            raise InvalidRequest(
                f"The code must be text of at most {MAX_CODE_CHARS:,} characters. Put data in a "
                "file, and have the code read it."
            )
        call = Call(op, self.target, options)
        call.detach = detach
        dispatch.perform(self._pool, call, args)
        return call.finish()

    def _read(self, op: str, args: dict[str, Any], options: Options) -> Result:
        call = Call(op, self.target, options)
        dispatch.perform(self._pool, call, args)
        return call.finish()

    def execute(
        self,
        code: str,
        *,
        language: str = "python",
        silent: bool = False,
        store_history: bool = True,
        detach: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """Run code as a cell, in the kernel's own language or in `"bash"`."""
        if language == "bash":
            return self._run("bash", {"code": code}, options, detach)
        if language != "python":
            raise InvalidRequest(f'The language must be "python" or "bash", not {language!r}.')
        args = {"code": code, "silent": silent, "store_history": store_history}
        return self._run("exec", {**args, "budget": _snapshot_budget(1)}, options, detach)

    def eval_expression(
        self,
        expression: str,
        *,
        error: bool = False,
        frame: Frame = None,
        **options: Unpack[Options],
    ) -> Result:
        """Evaluate one expression, leaving no trace in the session's history.

        Here and in the reads, `error` chooses the user's innermost frame of their last error.
        `frame` chooses one by name or number: of that error, or else of the paused or running cell.
        """
        args = {"code": expression, "budget": _snapshot_budget(EVALS_SHARE)}
        return self._run("eval", {**args, "where": _where(error, frame)}, options)

    def try_code(
        self, code: str, *, error: bool = False, frame: Frame = None, **options: Unpack[Options]
    ) -> Result:
        """Run code on a copy of the session's memory. Files and the network are not copied."""
        args = {"code": code, "where": _where(error, frame), **guest_source.trial_arguments()}
        return self._run("try", args, options)

    def undo(
        self,
        run_id: str | None = None,
        *,
        force: bool = False,
        forget: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """Take back the last `exec` or `eval` that changed something, or each back to `run_id`.

        `force` also overrides later changes. `forget` instead frees all that is kept for undoing.
        """
        if forget and (run_id or force):
            raise InvalidRequest("--forget undoes nothing. Give it alone.")
        words = ["jk undo", run_id and _checked_id(run_id), "--force" * force, "--forget" * forget]
        args = {"code": " ".join(filter(None, words)), "back_to": run_id}
        return self._run("undo", {**args, "force": force, "forget": forget}, options)

    def wait(self, run_id: str, **options: Unpack[Options]) -> Result:
        """Collect a run that was detached or timed out, from its start."""
        call = Call("wait", self.target, options, _checked_id(run_id))
        dispatch.collect(self._pool, call)
        return call.finish()

    def get_variable(
        self, name: str, *, error: bool = False, frame: Frame = None, **options: Unpack[Options]
    ) -> Result:
        """A variable's value. `name` may have attributes and literal subscripts."""
        return self._read("get", {"name": _checked(name), "where": _where(error, frame)}, options)

    def list_variables(
        self,
        *,
        include_private: bool = False,
        repr_length: int = 80,
        memory: bool = False,
        error: bool = False,
        frame: Frame = None,
        **options: Unpack[Options],
    ) -> Result:
        """One summary for each variable, in `result_python`. Or the `memory` that each holds."""
        if memory:
            return self._read("memory", {"where": _where(error, frame)}, options)
        length = settings.count(repr_length, "The repr length", minimum=1)
        args = {"include_private": include_private, "repr_length": length}
        return self._read("vars", {**args, "where": _where(error, frame)}, options)

    def get_context(self, **options: Unpack[Options]) -> Result:
        """The whole session at a glance."""
        return self._read("context", {}, options)

    def describe(
        self, name: str, *, error: bool = False, frame: Frame = None, **options: Unpack[Options]
    ) -> Result:
        """A closer look at a table, array, function, class or other object."""
        args = {"name": _checked(name), "where": _where(error, frame)}
        return self._read("describe", args, options)

    def get_history(
        self,
        n: int = 20,
        *,
        error: bool = False,
        cell: int | str | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """The last `n` cells; or the user's last error; or one `cell` in full, such as `"last"`."""
        if error and cell is not None:
            raise InvalidRequest("Give --error or --cell, not both. A cell comes with its error.")
        if error:
            return self._read("error", {}, options)
        if cell is not None:
            what = "The cell, unless it is `last`,"
            number = None if cell == "last" else settings.count(cell, what, minimum=1)
            return self._read("cell", {"number": number}, options)
        return self._read("history", {"count": settings.count(n, "-n", minimum=1)}, options)

    def profile(self, seconds: float = 2, **options: Unpack[Options]) -> Result:
        """Sample the running cell, and say on which of the user's lines it spends its time."""
        from jk_cli.client.profiling import profile

        length = settings.seconds(seconds, "--seconds")
        if length > MAX_PROFILE_SECONDS:
            raise InvalidRequest(f"--seconds can be {MAX_PROFILE_SECONDS} at most.")
        call = Call("profile", self.target, options)
        profile(self._pool, call, length)
        return call.finish()

    def get_plots(self, **options: Unpack[Options]) -> Result:
        """The open figures and those shown lately, as files listed in `images`."""
        return self._read("plots", {}, options)

    def get_editor(self, file: str | os.PathLike[str] = "", **options: Unpack[Options]) -> Result:
        """Spyder's open files, and one's buffer, cursor, cell and selection: the current one's."""
        return self._read("editor", _in_editor(file), options)

    def edit(
        self, file: str | os.PathLike[str], old: str, new: str, **options: Unpack[Options]
    ) -> Result:
        """Replace text that occurs once in a file that is open in Spyder. Nothing is saved."""
        old, new = (re.sub("\r\n?", "\n", text) for text in (old, new))
        if not (file and old) or old == new:
            cause = "the old and the new text are the same" if file and old else "one is empty"
            raise InvalidRequest(f"Give a file, and text that occurs once in it: {cause}.")
        return self._read("edit", {**_in_editor(file), "old": old, "new": new}, options)

    def export(
        self,
        name: str,
        file: str | os.PathLike[str],
        *,
        force: bool = False,
        dpi: int | None = None,
        error: bool = False,
        frame: Frame = None,
        **options: Unpack[Options],
    ) -> Result:
        """Write an object to a file on this machine, in the format of its extension."""
        from jk_cli.client.export_file import export

        call = Call("export", self.target, options)
        args = {"name": _checked(name), "dpi": dpi, "where": _where(error, frame)}
        export(self._pool, call, args, os.fspath(file), force)
        return call.finish()

    def get_log(self, **options: Unpack[Options]) -> Result:
        """What was run in this kernel through jk, oldest first, in `result_python`."""
        call, journal = Call("log", self.target, options), Journal(self.target.identity)
        entries = {entry.id: entry for entry in journal.entries()}
        unfinished = [run_id for run_id in entries if entries[run_id].status in UNFINISHED]
        time_to_look = call.deadline.within(3)
        look: Options = {"timeout": 0.3, "max_output": settings.output_cap() or 1}
        for run_id in reversed(unfinished):  # They may have ended while no jk was running.
            if not time_to_look.left:
                entries[run_id]["status"] = "unknown"
                continue
            with suppress(KernelClientError):
                later = Call("wait", self.target, look, run_id)
                dispatch.collect(self._pool, later)
                later.collector.transcript.close()
                entries[run_id] = Record(journal.entry(run_id) or entries[run_id])
                if not (later.run.outcome or later.death):
                    entries[run_id]["status"] = "running" if later.still_running else "unknown"
        call.answer_with(list(entries.values()))
        return call.finish()

    def status(self, *, timeout: float | None = None, probing: bool = False) -> Record:
        """`state` is idle, busy, debugging, dead or unreachable; `cause` says why."""
        return self._status(timeout, probing, tells_news=not probing)

    def _status(self, timeout: float | None, probing: bool, tells_news: bool) -> Record:
        deadline = Deadline(settings.timeout(STATUS_SECONDS if timeout is None else timeout))
        try:
            with self.conversation(deadline.left, probing) as conversation:
                record = control.status(conversation, deadline)
                record["warnings"] = self._pool.news(conversation) if tells_news else []
                return record
        except KernelDead as error:
            return control.status_record(state="dead", cause=str(error))
        except KernelUnreachable as error:
            return control.status_record(state="unreachable", cause=str(error))

    def is_ready(self, *, timeout: float | None = None) -> bool:
        """Whether the kernel is idle."""
        return bool(self._status(timeout, probing=False, tells_news=False).state == "idle")

    def interrupt(
        self, *, force: bool = False, wait: bool = True, timeout: float | None = None
    ) -> Record:
        """Stop code that jk started. Only `force` stops the user's own cell."""
        started = time.monotonic()
        deadline = Deadline(settings.timeout(INTERRUPT_SECONDS if timeout is None else timeout))
        with self.conversation(deadline.left) as conversation:
            outcome = control.interrupt(conversation, deadline, force or self.target.owned, wait)
        status = outcome["status"]
        record = Record(status=status, ok=status in ("ok", "sent"), msg_id=None, reply=None)
        record.update(elapsed_seconds=round(time.monotonic() - started, 6))
        record.update({"timed_out": status == "timeout", "error": None, "interrupted": False})
        return Record({**record, **outcome})
