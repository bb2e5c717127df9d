"""`exec` and `eval`: the caller's code, in the user's namespace."""

from __future__ import annotations

import ast
import io
import re
import sys
import tokenize
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, ContextManager, Iterator

from ..console.borrowing import as_function, unpack
from ..console.scopes import Scope
from ..hooks import note_fault, swap
from ..inspect.figures import borrowed_figures, changed_figures
from ..inspect.kinds import SCALARS, TABLES, kind_of
from ..inspect.values import record_value
from ..protocol import Limits, Where
from ..session import Session
from ..snapshot.budget import Budget
from ..snapshot.lazy_files import closing_what_reopens
from ..snapshot.purity import only_reads
from ..snapshot.receipts import Receipt
from ..snapshot.snapshot import MAY_BE_OPEN, Snapshot
from .capture import capture
from .descriptors import capture_descriptors
from .own_modules import autoreload
from .recorder import Recorder
from .runs import Run
from .tracebacks import record_error, remember_source

_LAST_RESULTS = ("_", "__", "___")
_LAST_ERROR = ("last_type", "last_value", "last_traceback", "last_exc")
_BROADCAST_CHARS = 10_000
_LOOK_SECONDS = 0.02


def _keep(undo: ExitStack, mapping: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in keys:
        if key in mapping:
            undo.callback(mapping.__setitem__, key, mapping[key])
        else:
            undo.callback(mapping.pop, key, None)


def _holds_something_open(value: Any) -> bool:
    if id(type(value)) in SCALARS or kind_of(type(value)) in (*TABLES, "series", "array"):
        return False
    found = Snapshot(Budget(_LOOK_SECONDS, None), {})
    found.add_all({"": value}, None)
    return bool(found.resources_behind([id(value)], MAY_BE_OPEN))


def _store_output(shell: Any, count: int, value: Any) -> None:
    """Fill `Out[n]` as IPython would, but leave `_` to the user, and no file open unseen."""
    if shell.cache_size and "_oh" in shell.user_ns and not _holds_something_open(value):
        if len(shell.user_ns["_oh"]) >= shell.cache_size:
            shell.displayhook.cull_cache()
        shell.user_ns["_oh"][count] = value
        shell.push({f"_{count}": value}, interactive=False)


def ends_quietly(shell: Any, code: str) -> bool:
    """Whether a final `;` asks for the value not to be shown."""
    if ";" not in code:
        return False
    tokens = tokenize.generate_tokens(io.StringIO(shell.transform_cell(code)).readline)
    words = [token.string.strip() for token in tokens if token.type != tokenize.COMMENT]
    return [*filter(None, words)][-1:] == [";"]


@contextmanager
def _recorded(
    session: Session, run: Run, shell: Any, code: str, limits: Limits, borrowed: dict[str, Any]
) -> Iterator[None]:
    """Put the receipt in the outcome, and keep what it takes to undo the code."""
    receipt = None
    with _failing_open(run):
        session.history.before_code(code)
        receipt = Receipt(shell, code, Budget(limits["seconds"], limits["bytes"]), borrowed)
    try:
        with closing_what_reopens():
            yield
    finally:
        with _failing_open(run):
            if receipt:
                session.history.record(run, receipt)


@contextmanager
def _failing_open(run: Run) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        run.outcome["undoable"] = False
        cause = note_fault("receipt", error)["error"]
        run.warn(f"jk could not check what this changed, and cannot undo it ({cause}).")


def _descriptors(shell: Any, run: Run, code: str) -> ContextManager[None]:
    """Listening to them takes two threads, which is much of the time of a `df.shape`."""
    return nullcontext() if only_reads(code, shell.user_ns) else capture_descriptors(run)


async def execute(
    session: Session, run: Run, code: str, silent: bool, store_history: bool, budget: Limits
) -> None:
    shell = session.shell
    numbered = store_history and not silent and bool(code.strip())
    count = shell.execution_count if numbered else None
    earlier_result = shell.last_execution_result

    def show_result(value: Any) -> None:
        if value is None or ends_quietly(shell, code):
            return
        try:
            content = record_value(shell, run, value, count)
        except Exception as error:  # The hook would show the value to the user instead.
            record_error(shell, run, error)
            return
        if shell.displayhook.exec_result is not None and numbered:
            shell.displayhook.exec_result.result = value
        if count is not None:
            _store_output(shell, count, value)
            if len(content["data"].get("text/plain", "")) < _BROADCAST_CHARS:
                session.show("execute_result", content)

    run.is_a_cell = True
    run.outcome["execution_count"] = count
    if numbered:
        session.show("execute_input", {"code": code, "execution_count": count})
    with capture(shell, run, session.show) as captured, _descriptors(shell, run, code):
        autoreload(shell)  # Now, or the reload would pass for the code's own doing.
        with _recorded(session, run, shell, code, budget, {}), ExitStack() as undo:
            _keep(undo, shell.user_ns, _LAST_RESULTS)
            _keep(undo, vars(sys), _LAST_ERROR)
            for name in ("last_execution_result", "last_execution_succeeded"):
                undo.callback(setattr, shell, name, getattr(shell, name))
            if not numbered and hasattr(shell.history_manager, "outputs"):
                # IPython 9 would file this output under the user's next cell.
                undo.callback(shell.history_manager.outputs.pop, shell.execution_count, None)
            captured.divert(shell.display_trap, "hook", show_result)
            if hasattr(shell, "_format_exception_for_storage"):
                captured.divert(shell, "_format_exception_for_storage", _error_for_history)
            swap(undo, shell, "ast_node_interactivity", "last_expr")
            with changed_figures(run, shell, code), run.interruptible():
                failure = await session.run_cell(code, silent, numbered)
            if failure:
                _record_failure(shell, run, *failure)
                # A cycle through this would keep the frames, and the files in them, open.
                if shell.last_execution_result is not earlier_result:
                    shell.last_execution_result.error_in_exec = None
    if run.echo and run.outcome["status"] == "error":
        session.cells.note_agents_error(run.outcome["ename"], run.outcome["traceback"])


def _record_failure(shell: Any, run: Recorder, ename: str, evalue: str) -> None:
    if run.shown_errors:
        named = [error for error in run.shown_errors if type(error).__name__ == ename]
        failure = (named or run.shown_errors)[-1]
        run.shown_errors[:] = [error for error in run.shown_errors if error is not failure]
        record_error(shell, run, failure)
    else:
        run.fail(ename, evalue)


def _error_for_history(error: BaseException) -> dict[str, Any]:
    # IPython 9 would spend tens of milliseconds colouring a traceback that nobody sees.
    return {"ename": type(error).__name__, "evalue": "", "traceback": []}


def run_expression(shell: Any, code: str, borrowed: dict[str, Any]) -> Any:
    code = code.strip()
    remember_source("<expression>", code)
    try:
        tree = ast.parse(code, "<expression>", "eval")
    except SyntaxError as error:
        error.msg += " (eval takes one expression; use exec for statements, magics and await)"
        raise
    compiled = compile(tree, "<expression>", "eval", dont_inherit=True)
    with shell.builtin_trap:
        if borrowed:
            body: list[ast.stmt] = [ast.copy_location(ast.Return(tree.body), tree.body)]
            to_code = partial(compile, filename="<expression>", mode="exec", dont_inherit=True)
            return as_function(body, *unpack(borrowed, shell.user_ns, code), to_code)()
        if any(isinstance(node, ast.NamedExpr) for node in ast.walk(tree)):
            return eval(compiled, {**shell.user_global_ns, **shell.user_ns})
        return eval(compiled, shell.user_global_ns, shell.user_ns)


def evaluate(session: Session, run: Run, code: str, budget: Limits, where: Where | None) -> None:
    shell, scope = session.shell, Scope(session, where)
    scope.warn_of(run, re.findall(r"\w+", code))
    descriptors = capture_descriptors(run) if scope.frame else _descriptors(shell, run, code)
    with capture(shell, run), descriptors, borrowed_figures(run):
        with run.interruptible():
            if not scope.is_paused:
                autoreload(shell)
        borrowed = scope.borrowed(code)
        run.outcome["in_frame"] = bool(borrowed)
        with _recorded(session, run, scope.shell, code, budget, borrowed), run.interruptible():
            value = run_expression(scope.shell, code, borrowed)
        with run.interruptible():
            record_value(shell, run, value)
    if run.outcome.get("changes"):
        session.refresh_front_end()
