"""One call: its options, what has become of it, and its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypedDict

from jk_cli import settings
from jk_cli.client.collector import Collector
from jk_cli.client.deadline import Deadline
from jk_cli.client.result import Result
from jk_cli.client.run_state import RunState
from jk_cli.guest.operations import OPERATIONS, Operation
from jk_cli.transport import wire
from jk_cli.transport.base import Target

if TYPE_CHECKING:  # Making a TypedDict would take a millisecond of every call.

    class Options(TypedDict, total=False):
        # Seconds to wait, first for the kernel to be free and then for the code.
        timeout: float | None
        # The cap in characters, or 0 for none.
        max_output: int
        # Given ("stdout" or "stderr", text) as it comes: what `jk` prints in text mode.
        on_output: Callable[[str, str], object] | None
        # Once this returns true, the call behaves as on Ctrl+C.
        cancelled: Callable[[], bool] | None


_OPTIONS = {"timeout", "max_output", "on_output", "cancelled"}


class Cancelled(KeyboardInterrupt):
    """Ctrl+C, after jk has interrupted its own code. `result` is what came of that."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


class Call:
    """The layers below fill in `run`, the collector and a few facts. `conclude` weighs them."""

    def __init__(self, op: str, target: Target, options: Options, run_id: str = "") -> None:
        unknown = options.keys() - _OPTIONS
        if unknown:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.operation, self._target = OPERATIONS[op], target
        self._cap = settings.count(options.get("max_output", 0), "The output cap")
        self._sink = options.get("on_output")
        self.deadline = Deadline(settings.timeout(options.get("timeout")), options.get("cancelled"))
        self.run = RunState(run_id or wire.new_id())
        self.collector = Collector(self._cap, self._sink)
        self.detach = self.cancelled = False
        self.is_in_guest = True
        # The kernel has just said so.
        self.still_running = False
        # How the kernel died during the call, and what happened to it before.
        self.death: str | None = None
        self.news: list[str] = []
        # Why it has not started, if not for a busy kernel.
        self.held_up_by: str | None = None
        self._result: Result | None = None

    def begin_again(self) -> None:
        self.run = RunState(wire.new_id())

    def tell(self, note: str) -> None:
        """At once, if the caller is listening. Otherwise it is among the warnings."""
        if self._sink:
            self.collector.transcript.write("stderr", f"jk: {note}\n")
            self.collector.flush()
        else:
            self.collector.warn(note)

    def answer_with(self, report: object) -> None:
        """For an answer that needs no run in the kernel."""
        self.collector.add("report", report)
        self.run.phase, self.run.outcome = "ended", {"status": "ok"}

    def _command(self, *words: str) -> str:
        from jk_cli.render.command_line import command

        return command(*words, *self._target.arguments)

    def wait_command(self) -> str:
        return self._command("wait", self.run.id)

    def conclude(self) -> Result:
        if self._result is None:
            outcome = self.run.outcome
            self._result = result = self.collector.result(outcome)
            result.msg_id, result.started = self.run.id, self.run.started
            if outcome is None:
                detached = self.detach and self.still_running and not self.cancelled
                result.status = "dead" if self.death else "running" if detached else "timeout"
                can_wait = self.is_in_guest and self.operation.can_be_awaited
                result.can_be_awaited = can_wait and not self.death and result.started is not False
            notes = [*self.news, *result.warnings, self.death, self._explain(result)]
            result.warnings = [note for note in notes if note]
        return self._result

    def _explain(self, result: Result) -> str | None:
        if result.status == "running":
            return f"Started. Collect it with: {self.wait_command()}"
        if result.status == "aborted":
            return "The kernel dropped the request, so the code did not run. Send it again."
        if not result.timed_out:
            return None
        waited = "Cancelled" if self.cancelled else f"Timed out after {self.deadline.seconds:g} s"
        look = f"See what runs with: {self._command('status')}"
        if result.started is False and self.held_up_by:
            return f"{waited}: {self.held_up_by}, so this did not start and never will."
        if result.started is False:
            return (
                f"{waited}: the kernel was not free, so this did not start and never will. {look}"
            )
        if self.operation.uses_editor:
            return f"{waited}, with no word from Spyder's window. See `jk editor` for the buffer."
        if self.operation.ends_with_caller and not self.operation.runs_code:
            return f"{waited}. Nothing was written; give it a longer --timeout."
        if self.run.outcome:
            return f"{waited}. The trial was ended; give it a longer --timeout."
        if self.still_running:
            known = "the code is still running"
        elif result.started:
            known = "the code has started but has not reported its end"
        else:
            known = "whether the code has started is unknown. Do not send it again yet"
        step = f"Collect it with: {self.wait_command()}" if result.can_be_awaited else look
        return f"{waited}, and {known}. {step}"

    def finish(self) -> Result:
        result, transcript = self.conclude(), self.collector.transcript
        if self._sink or self._cap:
            for channel, lines in closing_lines(self.operation, result):
                transcript.write(channel, "".join(f"{line}\n" for line in lines))
        if self._sink:
            result.truncated, result.full_output = transcript.finish(), transcript.path
        elif self._cap:
            from jk_cli.client.json_cap import fit

            fit(result, self._cap, transcript, self.operation.keeps)
        transcript.close()
        if self.cancelled:
            raise Cancelled(result)
        return result


def closing_lines(operation: Operation, result: Result) -> list[tuple[str, list[str]]]:
    """What text mode prints after the code's own output."""
    report: list[str] = []
    notes = [*result.traceback, *(f"jk: {warning}" for warning in result.warnings)]
    if result.isolation == "copies":
        notes.append("jk: This ran on copies of the variables, in a separate interpreter.")
    if (
        result.changes
        or result.unchecked
        or (not operation.runs_code or operation is OPERATIONS["undo"])
    ):
        from jk_cli.render import reports

        if result.status == "ok":
            report = reports.for_operation(operation.name, result.result_python, result.outputs)
        receipt = reports.receipt(result.changes, result.unchecked)
        notes += ["would change: " * bool(result.isolation and result.changes) + receipt] * bool(
            receipt
        )
    return [("stdout", report), ("stderr", notes)]
