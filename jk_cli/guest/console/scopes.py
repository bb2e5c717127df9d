"""Where names are looked up: in the console, or in a paused, running or failed frame."""

from __future__ import annotations

import builtins
import dis
import re
import sys
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import TYPE_CHECKING, Any, Iterable

from ..inspect import errors
from ..inspect.summaries import variables_of
from ..protocol import Where
from ..run.recorder import Recorder, Refusal
from ..run.tracebacks import Place, is_users
from . import borrowing, stacks
from .borrowing import TOP_LEVEL, label
from .stacks import Step

if TYPE_CHECKING:
    from ..session import Session

LATER_CELLS = "Cells have run since the error, and may have changed its global variables."


class Console:
    """The shell, with the console's variables. Spyder's shell has a running script's instead."""

    def __init__(self, shell: Any) -> None:
        self._shell, self.user_ns = shell, shell.user_global_ns

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shell, name)


class Scope:
    def __init__(self, session: Session, where: Where | None) -> None:
        shell, paused = session.shell, session.paused()
        self.is_paused = paused is not None
        self.shell = Console(shell) if paused else shell
        self._real_shell = shell
        steps = _steps(session, paused, where) if where else paused.steps if paused else []
        self.frame = paused.frame if paused else None
        if where:
            self.frame = _chosen(shell, steps, where).frame
        self.is_asked_for = where is not None
        # What the frame itself holds: a function's locals, or the globals of a file's top level.
        self.own: dict[str, Any] = {}
        # Why a name's value may not be the one that the caller expects.
        self.doubts: dict[str, str] = {}
        has_failed = bool(where and where["error"])
        for frame in _with_enclosing(self.frame, steps) if self.frame else ():
            variables = stacks.locals_of(frame, paused, is_running=not (paused or has_failed))
            self.own.update({k: v for k, v in variables.items() if str(k)[:1] != "."})
            self._note_unset(frame)
        for step in steps if has_failed else ():
            if step.frame is self.frame:
                self._note_lost(step.place)
        if has_failed and self.frame and session.cells.have_run_since_the_error():
            moved_on = {*self.frame.f_globals} - self.own.keys()
            for name in self.own if self.frame.f_locals is self.frame.f_globals else moved_on:
                self.doubts.setdefault(name, self._why_moved_on(self.frame, name))

    def _why_moved_on(self, frame: FrameType, name: str) -> str:
        """A script runs with globals of its own, which the console then gets copies of."""
        names, console = frame.f_globals, self._real_shell.user_global_ns
        is_a_scripts = names.get("__name__", "__main__") == "__main__"
        if is_a_scripts and console.get(name) is not names.get(name):
            return f"`{name}` is as the script left it. The console's `{name}` is another by now."
        return LATER_CELLS

    def _note_unset(self, frame: FrameType) -> None:
        code = frame.f_code
        for name in {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - self.own.keys():
            self.doubts[name] = (
                f"`{name}` has no value in {code.co_name}, so this is the global one."
            )

    def _note_lost(self, place: Place) -> None:
        """From Python 3.12, a comprehension's variables are gone once it has failed."""
        for step in dis.get_instructions(place.code) if sys.version_info >= (3, 12) else ():
            at: Any = step.positions
            if step.opname == "LOAD_FAST_AND_CLEAR" and at.lineno <= place.line <= at.end_lineno:
                self.doubts[step.argval] = (
                    f"`{step.argval}` is not the comprehension's own, which Python has dropped."
                )

    def namespace(self) -> dict[str, Any]:
        """A copy of everything in reach: as for code in the frame, and then the console's."""
        shell = self._real_shell
        found = {**shell.user_global_ns, **shell.user_ns}
        if self.frame and self.frame.f_globals is not shell.user_global_ns:
            found.update({n: v for n, v in vars(builtins).items() if n in found and n[0] != "_"})
        return {**found, **self.frame.f_globals, **self.own} if self.frame else found

    def listed(self) -> dict[str, Any]:
        shell = self._real_shell
        own = variables_of(shell, self.own)
        if self.is_asked_for:
            return own
        return {**variables_of(Console(shell)), **variables_of(shell), **own}

    def borrowed(self, code: str) -> dict[str, Any]:
        """What the code may name that is not the console's, for `borrowing.unpack`."""
        if self.frame is None:
            return {}
        words, names = borrowing.words_in(code, self.own), self.frame.f_globals
        function, found = self.frame.f_code.co_name, {}
        if names is not self.shell.user_ns:
            is_own = is_users(self.frame.f_code.co_filename)
            found = {borrowing.GLOBALS: borrowing.carrier(names)} if is_own else {}
            found.update({label(n, TOP_LEVEL): names[n] for n in words & names.keys()})
        if not function.startswith((TOP_LEVEL, "<cell line")):
            found.update(
                {label(name, function): self.own[name] for name in words & self.own.keys()}
            )
        return found

    def warn_of(self, run: Recorder, names: Iterable[str]) -> None:
        doubtful = self.doubts.keys() & names
        for name in sorted(doubtful & self.namespace().keys() if doubtful else ()):
            run.warn(self.doubts[name])

    def check_magics(self, code: str, magics: set[str]) -> None:
        """Only a `%time` with no scope of its own inside it can see a function's variables."""
        if not magics or (magics == {"time"} and not re.search(r"%%|\b(for|lambda)\b", code)):
            return
        for label_text, value in self.borrowed(code).items():
            name = label_text.partition(" (")[0]
            if label_text != borrowing.GLOBALS and self.shell.user_ns.get(name, self) is not value:
                raise Refusal(
                    f"A magic runs among the console's variables, so it would not see the frame's "
                    f"`{name}`. Nothing was run. Use plain Python, such as `timeit` or `cProfile`."
                )

    def warn_of_closures(self, run: Recorder, assigned: set[str]) -> None:
        """The code gets copies of the frame's names."""
        code = self.frame and self.frame.f_code
        for name in sorted(assigned & {*code.co_cellvars, *code.co_freevars}) if code else ():
            run.warn(f"Inner functions that exist already still see the frame's own `{name}`.")


def _with_enclosing(frame: FrameType, steps: list[Step]) -> list[FrameType]:
    """A comprehension or a lambda is a frame of its own, but reads as a part of its function."""
    frames, callers = [frame], [step.frame for step in steps]
    for caller in reversed(callers[: callers.index(frame)] if frame in callers else []):
        code = frames[0].f_code
        is_inside = any(constant is code for constant in caller.f_code.co_consts)
        if code.co_name[:1] == "<" and is_inside and caller.f_code.co_flags & CO_OPTIMIZED:
            frames.insert(0, caller)
    return frames


def _steps(session: Session, paused: stacks.Paused | None, where: Where) -> list[Step]:
    if where["error"]:
        failure = errors.find_last(session)
        if failure is None or not failure.steps:
            raise Refusal(
                "The user has had no error with a frame to work in. Leave out --error, or see "
                "`jk history --error`."
            )
        return failure.steps
    steps = paused.steps if paused else session.running_steps()
    if not steps:
        raise Refusal(
            "No cell is running or paused, so there is no such frame. For a frame of the last "
            "error, add --error."
        )
    return steps


def _chosen(shell: Any, steps: list[Step], where: Where) -> Step:
    wanted = where["frame"]
    if wanted is None:
        return errors.innermost_own(steps)
    found = [
        step
        for number, step in enumerate(steps, 1)
        if wanted in (str(number), step.place.function)
        or wanted == getattr(step.place.code, "co_qualname", None)
    ]
    if not found and where["error"]:
        causes = errors.steps_of_causes(vars(sys)["last_value"])
        found = [step for step in causes if step.place.function == wanted]
    if not found:
        shown = stacks.outline(shell, steps)
        choices = ", ".join(f"{frame['number']} ({frame['function']})" for frame in shown)
        raise Refusal(f"There is no frame {wanted[:80]!r} at the moment. Choose from: {choices}.")
    return errors.innermost_own(found)
