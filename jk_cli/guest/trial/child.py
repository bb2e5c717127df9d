"""Runs the code in the disposable process, whichever way that was made."""

from __future__ import annotations

import ast
import asyncio
import inspect
import shutil
import sys
import warnings
import weakref
from contextlib import ExitStack, suppress
from functools import partial
from types import CodeType
from typing import Any, Callable, Coroutine, Iterable, NoReturn

from ..console.borrowing import as_function, unpack
from ..inspect.figures import borrowed_figures
from ..inspect.values import record_value
from ..reach import Reach
from ..run import sources
from ..run.capture import capture
from ..run.cells import ends_quietly
from ..run.recorder import Recorder
from ..run.tracebacks import record_error, remember_source
from ..snapshot.receipts import Receipt
from . import guards, link, spyder

FILENAME = "<trial>"


def run_and_exit(
    shell: Any,
    code: str,
    reach: Reach,
    in_a_loop: bool,
    prepare: Callable[[], object],
    remarks: Callable[[Recorder], Iterable[str]],
) -> NoReturn:
    """`prepare` runs as a part of the cell. `remarks` gives the warnings for its result."""
    warnings.filterwarnings("ignore", ".*non-interactive, and thus cannot be shown")
    spyder.ask_through_the_kernel()
    sources.watch_scripts(ExitStack(), shell, lambda filename, text: None)
    run = Recorder(link.send_line)
    inherited = set(weakref.finalize._registry)  # type: ignore[attr-defined]
    try:
        with capture(shell, run), borrowed_figures(run), shell.builtin_trap:
            prepare()
            receipt = Receipt(shell, code, borrowed=reach.borrowed)
            try:
                _finish(_run_cell(shell, run, code, reach, in_a_loop), in_a_loop)
            finally:
                run.outcome.update(receipt.close())
    except BaseException as error:
        record_error(shell, run, error)
    for remark in remarks(run):
        run.warn(remark)
    _tidy_up(inherited)
    link.end(run.outcome)


def runs_in_a_loop() -> bool:
    """In a kernel `asyncio.run` fails, unless Spyder or the user has made the loop nestable."""
    return asyncio._get_running_loop() is not None and not hasattr(asyncio, "_nest_patched")


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()  # In a fork, the old one has lost its descriptors.
    asyncio.set_event_loop(loop)
    return loop


def _finish(cell: Coroutine[Any, Any, BaseException | None], in_a_loop: bool) -> None:
    loop, error = _new_loop(), None
    if in_a_loop:
        error = loop.run_until_complete(cell)
    else:
        try:
            cell.send(None)
        except StopIteration as end:
            error = end.value
    if error is not None:
        raise error


def _compile(shell: Any, tree: Any, mode: str = "exec") -> CodeType:
    with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT):
        return shell.compile(tree, FILENAME, mode)  # type: ignore[no-any-return]


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _evaluate(shell: Any, tree: Any, mode: str) -> tuple[Any, bool]:
    """Its value, and whether that must be awaited."""
    code = _compile(shell, tree, mode)
    return eval(code, shell.user_global_ns, shell.user_ns), _awaits(code)


def _in_the_frame(
    shell: Any, source: str, parts: list[tuple[Any, str]], reach: Reach
) -> Callable[[], tuple[Any, bool]]:
    body = [
        tree.body[0] if mode == "exec" else ast.copy_location(ast.Return(tree.body), tree.body)
        for tree, mode in parts
    ]
    awaits = any(_awaits(_compile(shell, *part)) for part in parts)
    scope, to_code = unpack(reach.borrowed, shell.user_ns, source), partial(_compile, shell)
    function = as_function(body, *scope, to_code, binds_globals=True, awaits=awaits)
    return lambda: (function(), awaits)


async def _run_cell(
    shell: Any, run: Recorder, code: str, reach: Reach, in_a_loop: bool
) -> BaseException | None:
    """The error is returned, since a coroutine would turn a `StopIteration` into another."""
    try:
        source = shell.transform_cell(code)
        remember_source(FILENAME, source)
        # The shell's compiler knows the session's future imports.
        statements = shell.transform_ast(shell.compile.ast_parse(source, FILENAME)).body
        parts: list[tuple[Any, str]] = [(ast.Module([s], []), "exec") for s in statements]
        if statements and isinstance(statements[-1], ast.Expr) and not ends_quietly(shell, code):
            parts[-1] = ast.Expression(statements[-1].value), "eval"
        with guards.watching(reach, run.warn):
            steps = (partial(_evaluate, shell, *part) for part in parts)
            for step in [_in_the_frame(shell, source, parts, reach)] if reach.borrowed else steps:
                value, awaits = step()
                if awaits:
                    value = await value if in_a_loop else _new_loop().run_until_complete(value)
                if value is not None:
                    record_value(shell, run, value)
    except BaseException as error:
        return error
    return None


def _tidy_up(inherited: set[Any]) -> None:
    """Remove the temporary folders and named semaphores that the trial itself has made."""
    for finalizer in weakref.finalize._registry.keys() - inherited:  # type: ignore[attr-defined]
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if finalizer.atexit:
                finalizer()
    util = sys.modules.get("multiprocessing.util")
    for finalizer in list(util._finalizer_registry.values()) if util else ():
        # One that was inherited does nothing. The others may wait for workers.
        if getattr(finalizer._callback, "__name__", "") in ("_cleanup", "_remove_temp_dir"):
            with suppress(Exception):
                finalizer()
    with suppress(Exception):  # joblib leaves this to an exit that will not come.
        executor = sys.modules["joblib.externals.loky.reusable_executor"]._executor
        for folder in executor._temp_folder_manager._cached_temp_folders.values():
            shutil.rmtree(folder, ignore_errors=True)
