"""An open client: every command that works on one kernel."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from jk_cli import settings
from jk_cli.client import guest_source
from jk_cli.client.conversation import RESTARTED, Conversation, Deadline
from jk_cli.client.guest_run import GuestRun
from jk_cli.client.result import Record, Result
from jk_cli.errors import (
    ConnectionFileError,
    ConnectionLost,
    InvalidRequest,
    KernelClientError,
    KernelDead,
    KernelUnreachable,
    UnknownRun,
)
from jk_cli.operations.call import Call
from jk_cli.operations.journal import Journal
from jk_cli.transport.base import Target

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from jk_cli.operations.call import Options

MAX_CODE_CHARS = 4_000_000
STATUS_SECONDS = 2
INTERRUPT_SECONDS = 10
IDLE_CONNECTIONS = 8


class Client:
    """Safe to share between threads: each call borrows a connection of its own."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._idle: list[Conversation] = []
        self._journal = Journal(target.identity)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().transport.close()

    @contextmanager
    def conversation(self, seconds: float, probing: bool = False) -> Iterator[Conversation]:
        conversation = self._reuse() or Conversation(self.target, seconds, probing)
        try:
            yield conversation
        except BaseException:
            conversation.transport.close()
            raise
        if len(self._idle) < IDLE_CONNECTIONS:
            self._idle.append(conversation)
        else:
            conversation.transport.close()

    def _reuse(self) -> Conversation | None:
        while True:
            try:
                conversation = self._idle.pop()
            except IndexError:
                return None
            try:
                while conversation.transport.receive(0):
                    pass
                return conversation
            except (KernelDead, ConnectionLost):
                conversation.transport.close()

    def _news(self, conversation: Conversation) -> list[str]:
        notes, self.target.notes = self.target.notes, ()
        restarted = conversation.has_restarted()
        return list(notes or ([RESTARTED] if restarted else []))

    def _perform(self, call: Call, begin: Callable[[GuestRun], None]) -> None:
        """Run `begin`. A death, a cut connection or Ctrl+C part way still gives a result."""
        run = None
        try:
            with self.conversation(call.deadline.left) as conversation:
                if self.target.notes:  # The time taken to create a kernel is not the code's.
                    call.deadline = Deadline(call.deadline.seconds, call.deadline.cancelled)
                run = GuestRun(conversation, call.collector)
                try:
                    begin(run)
                except KeyboardInterrupt:
                    call.cancelled = True
                    if call.op == "wait":
                        call.collector.time_out(started=True)
                    elif not call.collector.outcome:
                        run.stop()
                call.result.warnings[:0] = self._news(conversation)
        except KernelDead as error:
            if not (run and run.sent) and not call.result.started:
                raise
            call.result.status, call.result.started = "dead", True
            call.collector.warn(str(error))
        except ConnectionLost:
            if run is None or not (run.sent or call.result.started):
                raise
            self._resume(call, run)

    def _resume(self, call: Call, run: GuestRun) -> None:
        """Follow a run over a new connection. The code is never sent again."""
        instance = run.conversation.instance
        try:
            with self.conversation(max(call.deadline.left, 1)) as conversation:
                conversation.greet(Deadline(5), until_free=False)
                if conversation.instance not in (None, instance):
                    raise KernelDead("The kernel restarted while the code ran.")
                run.conversation, run.sent = conversation, False
                progress = conversation.ask_guest("withdraw", Deadline(5), id=run.id)
                if progress and progress["state"] == "not started":
                    call.result.status = "aborted"
                else:
                    run.follow(call.deadline)
        except KernelDead as error:
            call.result.status, call.result.started = "dead", True
            call.collector.warn(str(error))
        except KernelClientError as error:
            raise ConnectionLost(
                f"The connection was cut after the code was sent, and it may still be running. "
                f"Do not send it again: collect it with `{call.wait_command()}`. {error}"
            ) from None

    def _run(self, op: str, args: dict[str, Any], options: Options, detach: bool = False) -> Result:
        code = args["code"]
        if not isinstance(code, str) or len(code) > MAX_CODE_CHARS:
            raise InvalidRequest(
                f"The code must be text of at most {MAX_CODE_CHARS:,} characters. Put data in a "
                "file, and have the code read it."
            )
        call = Call(op, self.target, options)

        def begin(run: GuestRun) -> None:
            conversation = run.conversation
            if op == "exec" and not detach and not conversation.guest:
                free = conversation.greet(call.deadline, until_free=True)
                if free and not conversation.is_ipython:
                    from jk_cli.client.plain_run import PlainRun

                    call.can_be_awaited = False
                    PlainRun(conversation, call.collector).start(**args, deadline=call.deadline)
                    return
            run.start({"op": op, "args": args, "detach": detach}, call.deadline, is_read=False)

        entry = self._journal.begin(call.result.msg_id, op, code)
        try:
            self._perform(call, begin)
        except KernelClientError as error:
            if not isinstance(error, ConnectionLost):
                self._journal.discard(entry["id"])
            raise
        self._journal.end(entry, call.collector.settle())
        return call.finish()

    def _read(self, op: str, args: dict[str, Any], options: Options) -> Result:
        call = Call(op, self.target, options)
        self._fetch(call, args)
        return call.finish()

    def _fetch(self, call: Call, args: dict[str, Any]) -> None:
        def begin(run: GuestRun) -> None:
            conversation = run.conversation
            if call.op == "context" and not conversation.guest:
                free = conversation.greet(call.deadline, until_free=False)
                if not (free or conversation.guest):  # Say what can be known, without waiting.
                    call.result.result_python = self._status(conversation, call.deadline).to_dict()
                    call.result.started = True
                    return
            run.start({"op": call.op, "args": args}, call.deadline, is_read=True)

        self._perform(call, begin)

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
        return self._run("exec", args, options, detach)

    def eval_expression(self, expression: str, **options: Unpack[Options]) -> Result:
        """Evaluate one expression, leaving no trace in the session's history."""
        return self._run("eval", {"code": expression}, options)

    def try_code(self, code: str, **options: Unpack[Options]) -> Result:
        """Run code on a copy of the session's memory. Files and the network are not copied."""
        args = {"code": code, "cloudpickle": guest_source.cloudpickle()}
        return self._run("try", args, options)

    def wait(self, run_id: str, **options: Unpack[Options]) -> Result:
        """Collect a run that was detached or timed out, from its start."""
        if not re.fullmatch("[0-9a-f]{21}", run_id):
            raise UnknownRun(f"{run_id[:80]!r} is not the id of a run. `jk log` lists them.")
        call, entry = Call("wait", self.target, options, run_id), self._journal.entry(run_id)
        unfinished = entry is not None and entry["status"] in ("running", "unknown", "dead")

        def begin(run: GuestRun) -> None:
            conversation = run.conversation
            while not (conversation.greet(call.deadline, False) or conversation.control_answers):
                if not call.deadline.left:
                    call.collector.time_out(started=True)
                    return
            progress = conversation.guest and conversation.ask_guest(
                "progress", call.deadline, id=run_id, offset=1 << 60
            )
            if not conversation.guest or (progress and progress["state"] == "not started"):
                if entry and entry["status"] in ("running", "dead"):
                    raise KernelDead("The kernel has restarted since.")
                ended = (
                    f"it ended with status {entry['status']}" if entry and not unfinished else ""
                )
                raise UnknownRun(
                    f"This kernel does not know run {run_id}: "
                    f"{ended or 'it never started, or ran elsewhere'}. `jk log` lists the runs."
                )
            run.follow(call.deadline)

        try:
            self._perform(call, begin)
        except (KernelDead, ConnectionFileError) as error:
            if not unfinished:
                raise
            call.result.status, call.result.started = "dead", True
            call.collector.warn(f"The run's result was lost with the kernel. {error}")
        result = call.collector.settle()
        if entry and unfinished and not result.timed_out:
            result.elapsed_seconds = call.collector.outcome.get("seconds", result.elapsed_seconds)
            self._journal.end(entry, result)
        return call.finish()

    def get_variable(self, name: str, **options: Unpack[Options]) -> Result:
        """A variable's value. `name` may have attributes and literal subscripts."""
        return self._read("get", {"name": _checked(name)}, options)

    def list_variables(
        self, *, include_private: bool = False, repr_length: int = 80, **options: Unpack[Options]
    ) -> Result:
        """One summary for each variable, in `result_python`."""
        length = settings.count(repr_length, "The repr length", minimum=1)
        args = {"include_private": include_private, "repr_length": length}
        return self._read("vars", args, options)

    def get_context(self, **options: Unpack[Options]) -> Result:
        """The whole session at a glance."""
        return self._read("context", {}, options)

    def describe(self, name: str, **options: Unpack[Options]) -> Result:
        """A closer look at a table, array, function, class or other object."""
        return self._read("describe", {"name": _checked(name)}, options)

    def get_history(
        self, n: int = 20, *, error: bool = False, **options: Unpack[Options]
    ) -> Result:
        """The last `n` cells, or the user's last error with its frame's variables."""
        if error:
            return self._read("error", {}, options)
        return self._read("history", {"count": settings.count(n, "-n", minimum=1)}, options)

    def get_plots(self, **options: Unpack[Options]) -> Result:
        """The open figures and those shown lately, as files listed in `images`."""
        return self._read("plots", {}, options)

    def export(
        self,
        name: str,
        file: str | os.PathLike[str],
        *,
        force: bool = False,
        **options: Unpack[Options],
    ) -> Result:
        """Write an object to a file on this machine, in the format of its extension."""
        from jk_cli.operations.exporting import export

        call, args = Call("export", self.target, options), {"name": _checked(name)}

        def fetch(file_format: str) -> None:
            self._fetch(call, {**args, "file_format": file_format})

        export(os.fspath(file), force, call.collector, fetch)
        return call.finish()

    def get_log(self, **options: Unpack[Options]) -> Result:
        """What was run in this kernel through jk, oldest first, in `result_python`."""
        call, entries = Call("log", self.target, options), self._journal.entries()
        unfinished = [entry for entry in entries if entry.status in ("running", "unknown")]
        for entry in unfinished[-10:]:  # They may have ended while no jk was running.
            with suppress(KernelClientError):
                self.wait(entry.id, timeout=0.3, max_output=settings.output_cap() or 1)
        call.result.result_python = self._journal.entries() if unfinished else entries
        call.result.started = True
        return call.finish()

    def _status(self, conversation: Conversation, deadline: Deadline) -> Record:
        from jk_cli.operations.control import status

        return _status_record(**status(conversation, deadline))

    def status(self, *, timeout: float | None = None, probing: bool = False) -> Record:
        """`state` is idle, busy, debugging, dead or unreachable; `cause` says why."""
        deadline = Deadline(settings.timeout(STATUS_SECONDS if timeout is None else timeout))
        try:
            with self.conversation(deadline.left, probing) as conversation:
                record = self._status(conversation, deadline)
                record["warnings"] = [] if probing else self._news(conversation)
                return record
        except KernelDead as error:
            return _status_record(state="dead", cause=str(error))
        except KernelUnreachable as error:
            return _status_record(state="unreachable", cause=str(error))

    def is_ready(self, *, timeout: float | None = None) -> bool:
        """Whether the kernel is idle."""
        return bool(self.status(timeout=timeout).state == "idle")

    def interrupt(
        self, *, force: bool = False, wait: bool = True, timeout: float | None = None
    ) -> Record:
        """Stop code that jk started. Only `force` stops the user's own cell."""
        from jk_cli.operations.control import interrupt

        started = time.monotonic()
        deadline = Deadline(settings.timeout(INTERRUPT_SECONDS if timeout is None else timeout))
        with self.conversation(deadline.left) as conversation:
            outcome = interrupt(conversation, deadline, force or self.target.owned, wait)
        status = outcome["status"]
        record = Record(status=status, ok=status in ("ok", "sent"), msg_id=None, reply=None)
        record.update(elapsed_seconds=round(time.monotonic() - started, 6))
        record.update({"timed_out": status == "timeout", "error": None, "interrupted": False})
        return Record({**record, **outcome})

    def prepare(self, *, timeout: float = 2) -> None:
        """Let jk see inside the kernel during later cells. A busy kernel is not waited for."""
        deadline = Deadline(timeout)
        with self.conversation(timeout) as conversation:
            free = conversation.greet(deadline, until_free=False)
            if conversation.is_ipython and not conversation.guest:
                request = conversation.request_guest()
                conversation.reply(request, deadline if free else deadline.within(0.05))
            conversation.has_restarted()  # Later calls are compared with this process.


def _status_record(state: str, **facts: Any) -> Record:
    alive = state not in ("dead", "unreachable")
    record = Record(status="ok" if alive else "client_error", ok=alive, state=state, alive=alive)
    record.update({"cause": None, "running": None, "warnings": [], **facts})
    record["error"] = None if alive else record.cause
    return record


def _checked(name: str) -> str:
    from jk_cli.operations.names import check

    return check(name)
