"""`try`: run code in a copy of the session, and throw the copy away."""

from __future__ import annotations

import ast
import importlib
import io
import json
import linecache
import marshal
import os
import pickle
import re
import signal
import sys
import tempfile
import threading
import time
import warnings
from itertools import accumulate
from types import CodeType, ModuleType
from typing import IO, Any, Callable, NamedTuple

from .. import bootstrap
from ..inspect.summaries import variables_of
from ..protocol import Outcome
from ..reach import Reach
from ..run.own_modules import own_module_data
from ..run.processes import drain, kill_tree, pump, spawn, text_writer
from ..run.recorder import Recorder, Refusal
from ..run.runs import Run
from ..session import Session
from ..snapshot.receipts import facts_about
from . import child

PACKAGE = __name__.partition(".")[0]
# Their thread pools, or OpenMP's, do not survive a fork: the child would hang.
FORK_UNSAFE = {"polars", "torch", "jax", "tensorflow", "duckdb", "cupy"}
FORK_UNSAFE |= {"sklearn", "xgboost", "lightgbm", "numba"}

_CHILD = """\
import pickle, sys
loader, package, sources = pickle.load(sys.stdin.buffer)
scope = {}
exec(loader, scope)
scope["load"](package, sources, "trial.child").run_on_copies(scope["load"], package, sources)
"""


class _Child(NamedTuple):
    pid: int
    stdout: IO[bytes]
    stderr: IO[bytes]
    wait: Callable[[], int]


def try_code(session: Session, run: Run, code: str, cloudpickle: str) -> None:
    shell, seconds = session.shell, run.deadline - time.monotonic()
    run.outcome["isolation"] = "copies"
    if sys.platform == "linux" and not FORK_UNSAFE & sys.modules.keys():
        run.outcome["isolation"] = "fork"
        _supervise(run, _fork(shell, code), seconds)
        return
    variables = variables_of(shell)
    _supervise(run, _start_on_copies(shell, run, code, variables, cloudpickle), seconds)
    for change in run.outcome.get("changes", []):
        # The child was not given the variables that the code only assigns to.
        if change["change"] == "created" and change["name"] in variables:
            before = facts_about(change["name"], variables[change["name"]])
            change.update(change="rebound", before=before)


def _fork(shell: Any, code: str) -> _Child:
    (out_read, out_write), (err_read, err_write) = os.pipe(), os.pipe()
    random_state = sys.modules["random"].getstate()  # A fork reseeds it.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        try:
            os.setsid()
            os.dup2(out_write, 1)
            os.dup2(err_write, 2)
            sys.modules["random"].setstate(random_state)
            child.run_in_fork(shell, code)
        finally:
            os._exit(1)
    os.close(out_write)
    os.close(err_write)

    def wait() -> int:
        os.kill(pid, signal.SIGKILL)  # It may not have made its own process group yet.
        status = os.waitpid(pid, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    return _Child(pid, os.fdopen(out_read, "rb"), os.fdopen(err_read, "rb"), wait)


def _names_read_by(source: str) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:
        return set()  # The child reports it.
    names = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store)}
    augmented = (n.target for n in nodes if isinstance(n, ast.AugAssign))
    names.update(target.id for target in augmented if isinstance(target, ast.Name))
    # Magics and `eval` hide names in strings, and so does `df.query("a > @limit")`.
    hidden = r"\w+" if names & {"get_ipython", "eval", "exec", "globals"} else r"(?<=@)\w+"
    return names | set(re.findall(hidden, source))


def _submodules_named_by(source: str, needed: dict[str, Any]) -> list[ModuleType]:
    """After `import xml.dom`, the variable is only `xml`; the child must import the rest too."""
    found = []
    for first, *rest in (name.split(".") for name in re.findall(r"\w+(?:\.\w+)+", source)):
        if isinstance(needed.get(first), ModuleType):
            paths = accumulate([needed[first].__name__, *rest], lambda a, b: f"{a}.{b}")
            found += [sys.modules[path] for path in paths if path in sys.modules]
    return found


def _start_on_copies(
    shell: Any, run: Recorder, code: str, variables: dict[str, Any], cloudpickle_source: str
) -> _Child:
    sources = importlib.import_module(PACKAGE).SOURCES
    sources["cloudpickle"] = cloudpickle_source
    cloudpickle = bootstrap.load(PACKAGE, sources, "cloudpickle")

    class Pickler(cloudpickle.Pickler):  # type: ignore[name-defined,misc]
        def reducer_override(self, value: object) -> Any:
            if type(value) is CodeType:  # cloudpickle would drop what tracebacks need.
                return marshal.loads, (marshal.dumps(value),)
            return super().reducer_override(value)

    def dump(values: object, file: IO[bytes]) -> None:
        pickler = Pickler(file)
        # The copies of the user's functions must see the child's namespace as their globals.
        pickler.globals_ref[id(shell.user_global_ns)] = child.ChildNamespace()
        pickler.dump(values)

    def why_not(name: str) -> str | None:
        try:
            dump(needed[name], io.BytesIO())
        except Exception as error:
            return f"`{name}` ({error})"
        return None

    names = _names_read_by(shell.transform_cell(code)) | Reach(shell, code).names
    needed = {name: value for name, value in variables.items() if name in names}
    cell_files = getattr(shell.compile, "_filename_map", {})
    cells = {name: linecache.cache[name] for name in cell_files if name in linecache.cache}
    with tempfile.TemporaryFile() as file:
        pickle.dump((sources["bootstrap"], PACKAGE, sources), file)
        pickle.dump((sys.path, code, cells, dict(cell_files)), file)
        try:
            with run.interruptible():
                dump((_submodules_named_by(code, needed), needed, own_module_data(shell)), file)
        except Exception as error:
            culprits = ", ".join(filter(None, map(why_not, needed))) or str(error)
            raise Refusal(
                f"Here `try` works on copies, and cannot copy {culprits}. Nothing was run. "
                "Leave it out of the code, or use `jk exec` if its effects are wanted."
            ) from None
        file.seek(0)
        process = spawn([sys.executable, "-c", _CHILD], file)
    assert process.stdout and process.stderr
    return _Child(process.pid, process.stdout, process.stderr, process.wait)


def _supervise(run: Recorder, process: _Child, seconds: float) -> None:
    ended = threading.Event()
    outcomes: list[Outcome] = []

    def pump_events() -> None:
        with process.stdout:
            for line in process.stdout:
                printed, _, event = line.partition(child.EVENT_MARK)
                run.write("stdout", printed.decode(errors="replace"))
                if event.startswith(b'["outcome"'):
                    outcomes.append(json.loads(event)[1])
                    ended.set()
                elif event.endswith(b"]\n"):
                    run.sink(event)
        ended.set()

    events = threading.Thread(target=pump_events, name="jk pump", daemon=True)
    events.start()
    errors = pump(process.stderr, text_writer(run, "stderr"))
    deadline = time.monotonic() + seconds
    try:
        with run.interruptible():
            # Short waits, since Windows delivers no interrupt during one.
            while not ended.wait(0.05) and time.monotonic() < deadline:
                pass
        timed_out = not ended.is_set()
    finally:
        kill_tree(process.pid)
        exit_code = process.wait()
        drain(events, errors)
    if outcomes:
        run.outcome.update(outcomes[0])
    elif timed_out:
        run.outcome["status"] = "timeout"
    else:
        how = signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}"
        run.fail(
            "TrialCrashed", f"the copy of the interpreter ended ({how}); the session is intact"
        )
