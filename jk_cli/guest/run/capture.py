"""Sends the agent's output to its run, and keeps the agent away from the user's front end."""

from __future__ import annotations

import bdb
import builtins
import getpass
import io
import sys
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator, NoReturn

from ..hooks import Forbidden, hook, swap
from ..inspect import charts
from ..inspect.kinds import kind_of
from ..protocol import EventKind
from .owners import Owner
from .recorder import Recorder
from .tracebacks import format_error, is_machinery, record_error
from .widgets import progress_bar

Show = Callable[[str, "dict[str, Any]"], None]


class NotInteractiveError(Forbidden):
    __module__ = "jk"


def _refuse(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotInteractiveError(message)

    return refuse


_no_input = _refuse("input() cannot be answered through jk. Put the value in the code.")
_no_debugger = _refuse("breakpoint() and pdb cannot be used through jk. Print the values.")
_no_exit = _refuse("exit() would end the whole session, so jk does not allow it.")


class _Stdin:
    """Empty for the agent. For everyone else, and after the run, the real one."""

    def __init__(self, owner: Owner) -> None:
        self._owner, self._real, self._empty = owner, sys.stdin, io.StringIO()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._empty if self._owner.is_agents() else self._real, name)

    def __iter__(self) -> Any:
        return self.__getattr__("__iter__")()


class Capture:
    """Diverts what the agent's code calls, until `undo` closes."""

    def __init__(self, undo: ExitStack, shell: Any, run: Recorder, show: Show | None) -> None:
        self.undo, self._run, self._show = undo, run, show
        self._owner = Owner(undo, run)
        for channel in ("stderr", "stdout"):
            self._divert_stream(channel)
        self.divert(shell.display_pub, "publish", self._publish)
        self.divert(shell.display_pub, "clear_output", self._clear)
        hook(undo, shell.display_formatter, "format", self._format)
        self.divert(shell.hooks, "show_in_pager", self._page)
        self.divert(shell, "set_next_input", self._page)
        for name in ("showtraceback", "showsyntaxerror", "showindentationerror"):
            self.divert(shell, name, self._show_error)
        self._forbid_interaction(shell)

    def divert(self, owner: Any, name: str, agents: Callable[..., Any]) -> None:
        def choose(users: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            return (agents if self._owner.is_agents() else users)(*args, **kwargs)

        hook(self.undo, owner, name, choose)

    def _divert_stream(self, channel: str) -> None:
        def write(users: Callable[[str], Any], text: str) -> Any:
            if not self._owner.is_agents():
                self._owner.note_users_output()
            elif isinstance(text, str):  # The stream has its own error for anything else.
                self._run.write(channel, text)
                return len(text)
            return users(text)

        if hasattr(getattr(sys, channel), "__dict__"):
            hook(self.undo, getattr(sys, channel), "write", write)

    def _forbid_interaction(self, shell: Any) -> None:
        if hasattr(shell, "ask_exit"):
            self.divert(shell, "ask_exit", _no_exit)
        self.divert(shell, "debugger", _no_debugger)
        self.divert(sys, "breakpointhook", _no_debugger)
        self.divert(bdb.Bdb, "set_trace", _no_debugger)
        swap(self.undo, sys, "stdin", _Stdin(self._owner))
        for module, name, kernels_name in (
            (builtins, "input", "raw_input"),
            (getpass, "getpass", "getpass"),
        ):
            if hasattr(shell, "kernel"):
                # As during a cell: `from getpass import getpass` must keep the kernel's own.
                self.divert(shell.kernel, kernels_name, _no_input)
                swap(self.undo, module, name, getattr(shell.kernel, kernels_name))
            else:
                self.divert(module, name, _no_input)

    def _publish(self, data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        is_update = options.get("update")
        transient = options.get("transient") or {}
        content = {"data": data, "metadata": metadata or {}, "transient": transient}
        kind: EventKind = "update_display_data" if is_update else "display_data"
        bar = None if is_update else progress_bar(data)
        if bar:
            self._run.display_live(bar)
        elif (forms := charts.without_scripts(data, may_draw=True)) != {"text/plain": ""}:
            self._run.display(kind, {**content, "data": forms})
        if self._show:
            self._show(kind, content)

    def _format(self, usual: Callable[..., Any], value: Any, *args: Any, **kwargs: Any) -> Any:
        if kind_of(type(value)) == "figure":
            self._run.displayed.add(id(value))
        if charts.library_of(value) and self._owner.is_agents():
            return charts.forms_of(value), {}
        return usual(value, *args, **kwargs)

    def _clear(self, wait: bool = False) -> None:
        self._run.emit("clear_output", {"wait": wait})
        if self._run.echo:
            self._run.echo("clear_output", {"wait": wait})

    def _page(self, data: Any, *_: Any, **__: Any) -> None:
        text = data.get("text/plain", "") if isinstance(data, dict) else data
        self._run.write("stdout", text.rstrip("\n") + "\n")

    def _show_error(self, exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        given = exc_tuple[1] if isinstance(exc_tuple, tuple) else None
        for error in (
            given,
            sys.exc_info()[1],
            getattr(sys, "last_value", None),
        ):  # The last: `%tb`.
            if error is not None:
                self._run.shown_errors.append(error)
                return


def _is_a_scripts(error: BaseException) -> bool:
    """`%run`, `%runfile` and `%runcell` show an error and carry on, as a failing `repr` does."""
    caught_in = error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename
    return bool(caught_in and is_machinery(caught_in)) and error is not vars(sys).get("last_value")


def _report_shown_errors(shell: Any, run: Recorder) -> None:
    while run.shown_errors:  # Emptied, since a traceback keeps its frames' variables alive.
        error = run.shown_errors.pop(0)
        if run.outcome["status"] == "ok" and _is_a_scripts(error):
            record_error(shell, run, error)
            continue
        run.write("stderr", "\n".join(format_error(shell, error)) + "\n")
        run.warn(f"A {type(error).__name__} was shown on stderr, but did not fail the cell.")


@contextmanager
def capture(shell: Any, run: Recorder, show: Show | None = None) -> Iterator[Capture]:
    """Divert output to `run`, except the user's own. `show` also gets each display."""
    with ExitStack() as undo:
        undo.callback(run.end_live_displays)
        undo.callback(_report_shown_errors, shell, run)
        yield Capture(undo, shell, run, show)
