"""The disposable process behind `try`. It reports its events on standard output."""

from __future__ import annotations

import ast
import asyncio
import ctypes
import inspect
import json
import linecache
import os
import pickle
import signal
import sys
import threading
import warnings
from typing import Any, Callable, NoReturn

from ..inspect.figures import borrowed_figures
from ..inspect.values import record_value
from ..run.capture import capture
from ..run.cells import ends_quietly
from ..run.own_modules import autoreload, restore_module_data
from ..run.recorder import Recorder
from ..run.tracebacks import record_error, remember_source
from ..snapshot.receipts import Receipt
from .isolation import detach_from_screen, stop_sharing

EVENT_MARK = b"\x1e\x00jk\x1f"
_PR_SET_PDEATHSIG = 1

_namespace: dict[str, Any] = {}


def _child_namespace() -> dict[str, Any]:
    return _namespace


class ChildNamespace:
    """Becomes the child's own namespace when it is unpickled there."""

    def __reduce__(self) -> tuple[Callable[[], dict[str, Any]], tuple[()]]:
        return _child_namespace, ()


def run_in_fork(shell: Any, code: str) -> NoReturn:
    stop_sharing()
    if hasattr(shell, "kernel"):
        # The sockets are the parent's: a widget or a comm must not write to them.
        shell.kernel.session.send = lambda *args, **kwargs: None
    _windows = detach_from_screen()
    _run(shell, code)


def run_on_copies(load: Callable[..., object], package: str, sources: dict[str, str]) -> NoReturn:
    global _namespace
    os.environ["MPLBACKEND"] = "agg"
    path, code, cells, cell_numbers = pickle.load(sys.stdin.buffer)
    sys.path[:] = path
    load(package, sources, "cloudpickle")

    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"warn_venv": False})
    shell: Any = InteractiveShell.instance(config=config)
    sys.path[:] = path  # IPython adds whichever environment is activated.
    shell.compile._filename_map = cell_numbers
    linecache.cache.update(cells)
    _namespace = shell.user_ns
    _, variables, module_data = pickle.load(sys.stdin.buffer)
    _namespace.update(variables)
    restore_module_data(module_data)
    del variables, module_data  # Or `del` in the code would free nothing.
    _run(shell, code)


def _run_code(shell: Any, code: str) -> Any:
    source = shell.transform_cell(code)
    remember_source("<trial>", source)
    statements = ast.parse(source, "<trial>").body

    def run(tree: Any, mode: str) -> Any:
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compiled = compile(tree, "<trial>", mode, flags, dont_inherit=True)
        value = eval(compiled, shell.user_global_ns, shell.user_ns)
        return asyncio.run(value) if compiled.co_flags & inspect.CO_COROUTINE else value

    last = statements[-1] if statements else None
    if not isinstance(last, ast.Expr):
        return run(ast.Module(statements, []), "exec")
    run(ast.Module(statements[:-1], []), "exec")
    return run(ast.Expression(last.value), "eval")


def _run(shell: Any, code: str) -> NoReturn:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
    lock, events = threading.Lock(), os.fdopen(os.dup(1), "wb")

    def send(line: bytes) -> None:
        with lock:
            events.write(EVENT_MARK + line)
            events.flush()

    run = Recorder(send)
    receipt = Receipt(shell, code)
    try:
        with capture(shell, run), borrowed_figures(run), shell.builtin_trap:
            autoreload(shell)
            value = _run_code(shell, code)
            if value is not None and not ends_quietly(shell, code):
                record_value(shell, run, value)
    except BaseException as error:
        record_error(shell, run, error)
    run.outcome["changes"] = receipt.changes()
    send(json.dumps(["outcome", run.outcome]).encode() + b"\n")
    os._exit(0)
