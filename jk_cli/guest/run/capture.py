"""Sends the agent's output to its run, and keeps the agent away from the user's front end."""

from __future__ import annotations

import bdb
import builtins
import contextvars
import getpass
import io
import sys
import threading
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator, NoReturn
from weakref import WeakSet

from .recorder import Recorder
from .tracebacks import format_error

Broadcast = Callable[[str, "dict[str, Any]"], None]

_current: contextvars.ContextVar[Recorder | None] = contextvars.ContextVar("jk_run", default=None)
_agent_threads: WeakSet[threading.Thread] = WeakSet()


class NotInteractiveError(RuntimeError):
    __module__ = "jk"


def patch(undo: ExitStack, owner: Any, name: str, value: object) -> None:
    """Set an attribute until `undo` closes."""
    if name in vars(owner) or hasattr(getattr(type(owner), name, None), "__set__"):
        undo.callback(setattr, owner, name, getattr(owner, name))
    else:
        undo.callback(vars(owner).pop, name, None)
    setattr(owner, name, value)


def _refuse(message: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotInteractiveError(message)

    return refuse


_no_input = _refuse("input() cannot be answered through jk. Put the value in the code.")
_no_debugger = _refuse("breakpoint() and pdb cannot be used through jk. Print the values.")
_no_exit = _refuse("exit() would end the whole session, so jk does not allow it.")


def _forbid_interaction(undo: ExitStack, shell: Any) -> None:
    patch(undo, shell, "ask_exit", _no_exit)
    patch(undo, shell, "debugger", _no_debugger)
    patch(undo, sys, "breakpointhook", _no_debugger)
    patch(undo, bdb.Bdb, "set_trace", _no_debugger)
    patch(undo, sys, "stdin", io.StringIO())
    if "pdb" in sys.modules:
        patch(undo, sys.modules["pdb"], "set_trace", _no_debugger)
    if hasattr(shell, "kernel"):
        # For the length of a cell, ipykernel puts these in place of `input` and `getpass`.
        patch(undo, shell.kernel, "raw_input", _no_input)
        patch(undo, shell.kernel, "getpass", _no_input)


def _report_shown_errors(shell: Any, run: Recorder) -> None:
    """`%run`, Spyder's `%runfile` and a failing `repr` show a traceback and carry on."""
    while run.shown_errors:  # Emptied, since a traceback keeps its frames' variables alive.
        error = run.shown_errors.pop(0)
        run.write("stderr", "\n".join(format_error(shell, error)) + "\n")
        run.warn(f"A {type(error).__name__} was shown on stderr, but did not fail the cell.")


@contextmanager
def capture(shell: Any, run: Recorder, broadcast: Broadcast | None = None) -> Iterator[ExitStack]:
    """Divert output to `run`, except that of the user's own threads and tasks."""
    main = threading.current_thread()
    threads_before = set(threading.enumerate())
    users_threads = threads_before - set(_agent_threads)

    def is_agents() -> bool:
        thread = threading.current_thread()
        return _current.get() is run if thread is main else thread not in users_threads

    def divert(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def choose(*args: Any, **kwargs: Any) -> Any:
            return (replacement if active and is_agents() else original)(*args, **kwargs)

        patch(undo, owner, name, choose)

    def writer(channel: str) -> Callable[[str], int]:
        def write(text: str) -> int:
            if not isinstance(text, str):
                raise TypeError(f"write() argument must be str, not {type(text).__name__}")
            run.write(channel, text)
            return len(text)

        return write

    def publish(data: Any, metadata: Any = None, *_: Any, **options: Any) -> None:
        kind = "update_display_data" if options.get("update") else "display_data"
        transient = options.get("transient") or {}
        content = {"data": data, "metadata": metadata or {}, "transient": transient}
        run.display(kind, content)
        if broadcast:
            broadcast(kind, content)

    def page(data: Any, *_: Any, **__: Any) -> None:
        text = data.get("text/plain", "") if isinstance(data, dict) else data
        run.write("stdout", text.rstrip("\n") + "\n")

    def show_error(exc_tuple: Any = None, *_: Any, **__: Any) -> None:
        given = exc_tuple[1] if isinstance(exc_tuple, tuple) else None
        error = given or sys.exc_info()[1] or getattr(sys, "last_value", None)  # The last: `%tb`.
        if error is not None:
            run.shown_errors.append(error)

    active = True
    with ExitStack() as undo:
        undo.callback(_current.reset, _current.set(run))
        divert(sys.stderr, "write", writer("stderr"))
        divert(sys.stdout, "write", writer("stdout"))
        divert(shell.display_pub, "publish", publish)
        divert(
            shell.display_pub,
            "clear_output",
            lambda wait=False: run.emit("clear_output", {"wait": wait}),
        )
        undo.callback(shell.hooks.__setitem__, "show_in_pager", shell.hooks["show_in_pager"])
        shell.hooks["show_in_pager"] = page
        patch(undo, shell, "set_next_input", page)
        for name in ("showtraceback", "showsyntaxerror", "showindentationerror"):
            divert(shell, name, show_error)
        divert(builtins, "input", _no_input)
        divert(getpass, "getpass", _no_input)
        _forbid_interaction(undo, shell)
        try:
            yield undo
        finally:
            _report_shown_errors(shell, run)
            active = False  # The code may have kept a reference to a diverted function.
            _agent_threads.update(set(threading.enumerate()) - threads_before)
