"""Where names are looked up: in the console, or in a paused, running or failed frame."""

from __future__ import annotations

import builtins
import re
from typing import TYPE_CHECKING, Any, Iterable

from ..inspect import errors
from ..inspect.summaries import variables_of
from ..protocol import Where
from ..run.recorder import Recorder, Refusal
from . import stacks
from .stacks import Step

if TYPE_CHECKING:
    from ..session import Session

_SEE_ALL = {"locals", "vars", "dir", "eval", "exec", "globals"}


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
        step = _chosen(session, paused, where) if where else None
        self.frame = step.frame if step else paused.frame if paused else None
        self.is_asked_for = step is not None
        # What the frame itself holds: a function's locals, or the globals of a file's top level.
        self.own = stacks.locals_of(self.frame, paused) if self.frame else {}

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
        """What the code may name that is not the console's, under labels such as `x (in fit)`."""
        if self.frame is None:
            return {}
        words, console = set(re.findall(r"\w+", code)), self.shell.user_ns
        words |= self.own.keys() if words & _SEE_ALL else set()
        function = self.frame.f_code.co_name
        return {
            f"{name} (in {function})": value
            for name, value in self.namespace().items()
            if name in words and (name not in console or console[name] is not value)
        }

    def note_unset(self, run: Recorder, names: Iterable[str]) -> None:
        """A local that has no value yet must not pass for one that has."""
        if self.frame is None:
            return
        code = self.frame.f_code
        unset = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} - self.own.keys()
        for name in sorted(unset.intersection(names) & self.namespace().keys()):
            run.warn(f"`{name}` has no value in {code.co_name}, so this is the global `{name}`.")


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


def _chosen(session: Session, paused: stacks.Paused | None, where: Where) -> Step:
    steps, wanted = _steps(session, paused, where), where["frame"]
    if wanted is None:
        return errors.innermost_own(steps)
    found = [
        step
        for number, step in enumerate(steps, 1)
        if wanted in (str(number), step.place.function)
        or wanted == getattr(step.place.code, "co_qualname", None)
    ]
    if not found:
        shown = stacks.outline(session.shell, steps)
        choices = ", ".join(f"{frame['number']} ({frame['function']})" for frame in shown)
        raise Refusal(f"There is no frame {wanted[:80]!r} at the moment. Choose from: {choices}.")
    return errors.innermost_own(found)
