"""One call's options, and the closing lines of its output."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypedDict

from jk_cli import settings
from jk_cli.client.collector import Collector
from jk_cli.client.conversation import Deadline
from jk_cli.client.result import Result
from jk_cli.transport import wire
from jk_cli.transport.base import Target


class Options(TypedDict, total=False):
    # Seconds to wait, first for the kernel to be free and then for the code.
    timeout: float | None
    # The cap in characters, or 0 for none.
    max_output: int
    # Given ("stdout" or "stderr", text) as it comes: what `jk` prints in text mode.
    on_output: Callable[[str, str], object] | None
    # Once this returns true, the call behaves as on Ctrl+C.
    cancelled: Callable[[], bool] | None


class Cancelled(KeyboardInterrupt):
    """Ctrl+C, after jk has interrupted its own code. `result` is what came of that."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


_REPORTS = ("vars", "context", "describe", "history", "error", "log")
_LISTINGS = {"vars": "first", "history": "last", "log": "last"}


class Call:
    def __init__(self, op: str, target: Target, options: Options, run_id: str = "") -> None:
        unknown = options.keys() - Options.__annotations__.keys()
        if unknown:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        self.op, self._target = op, target
        self._cap = settings.count(options.get("max_output", 0), "The output cap")
        self._sink = options.get("on_output")
        self.deadline = Deadline(settings.timeout(options.get("timeout")), options.get("cancelled"))
        self.collector = Collector(run_id or wire.new_id(), self._cap, self._sink)
        self.result = self.collector.result
        self.cancelled = False
        self.can_be_awaited = op not in ("try", "export", *_REPORTS)

    def _command(self, *words: str) -> str:
        from jk_cli.render.command_line import command

        return command(*words, *self._target.arguments)

    def wait_command(self) -> str:
        return self._command("wait", self.result.msg_id)

    def _explain_status(self) -> str | None:
        result = self.result
        if result.status == "running":
            return f"Started. Collect it with: {self.wait_command()}"
        if result.status == "aborted":
            return "The kernel dropped the request, so the code did not run. Send it again."
        if not result.timed_out:
            return None
        waited = "Cancelled" if self.cancelled else f"Timed out after {self.deadline.seconds:g} s"
        if not result.started:
            return (
                f"{waited}: the kernel was busy, so this did not start and never will. "
                f"See what runs with: {self._command('status')}"
            )
        if self.op == "try":
            return f"{waited}. The trial was ended; give it a longer --timeout."
        if not self.can_be_awaited:
            return f"{waited}, and it is still running. Check with: {self._command('status')}"
        return f"{waited}, and the code is still running. Collect it with: {self.wait_command()}"

    def _write_ending(self) -> None:
        result, lines, notes = self.result, [], list(self.result.traceback)
        if result.changes or self.op in _REPORTS:
            from jk_cli.render import reports

            if self.op in _REPORTS and result.status == "ok":
                lines = reports.FOR_OPERATION[self.op](result.result_python)
        if self.op == "plots" and result.ok and not result.outputs:
            lines = ["No figure is open, and none was shown since jk first used this kernel."]
        notes += [f"jk: {warning}" for warning in result.warnings]
        if result.changes:
            notes.append("would change: " * (self.op == "try") + reports.changes(result.changes))
        self.collector.transcript.write("stdout", "".join(f"{line}\n" for line in lines))
        self.collector.transcript.write("stderr", "".join(f"{note}\n" for note in notes))

    def finish(self) -> Result:
        result, transcript = self.collector.settle(), self.collector.transcript
        explanation = self._explain_status()
        if explanation:
            result.warnings.append(explanation)
        if self._sink or self._cap:
            self._write_ending()
        if self._sink:
            result.truncated, result.full_output = transcript.finish(), transcript.path
        elif self._cap:
            from jk_cli.client.json_cap import fit

            fit(result, self._cap, transcript, _LISTINGS.get(self.op))
        transcript.close()
        if self.cancelled:
            raise Cancelled(result)
        return result
