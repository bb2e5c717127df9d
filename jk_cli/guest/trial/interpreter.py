"""The new interpreter in which a trial on copies runs."""

from __future__ import annotations

import builtins
import gc
import importlib
import importlib.util
import io
import linecache
import os
import pickle
import sys
import time
import warnings
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, Iterator, NamedTuple, NoReturn

from ..console.borrowing import fill_globals
from ..inspect.figures import figure_managers, open_figures
from ..reach import Reach
from ..run.own_modules import names_in
from ..run.recorder import Recorder
from . import (
    child,
    fidelity,
    guards,
    isolation,
    link,
    logs,
    obstacles,
    openers,
    parcel,
    plots,
    settings,
    spyder,
)

# Each shell has its own.
SHELLS_OWN = {"get_ipython", "exit", "quit", "__builtin__", "__builtins__", "__name__"}
SHELLS_OWN |= {"__loader__", "__spec__", "__package__", "__doc__"}


class Surroundings(NamedTuple):
    """What an import may depend on. A spare is of use only while this stays the same."""

    folder: str | None
    environment: dict[str, str]
    path: list[str]


class Job(NamedTuple):
    code: str
    in_a_loop: bool
    origins: dict[str, str]
    variables: list[str]
    reached: set[str]
    hidden: list[str]
    own_modules: dict[str, tuple[list[str], dict[str, Any]]]
    edited_modules: dict[str, str | None]
    settings: dict[str, bytes | str]
    future_flags: int
    precision: str
    magics: set[str]
    has_spyders_magics: bool
    inputs: tuple[list[str], list[str]] | None
    cell_numbers: dict[str, int]
    cell_sources: dict[str, Any]
    leaves_figures: bool
    doubts: list[str]
    links: dict[str, str]
    borrowed: list[str]


class _Libraries:
    """Imports each library from where the session did, and gives it the session's settings."""

    def __init__(self, origins: dict[str, str]) -> None:
        self.origins = origins
        self._settings: dict[str, bytes | str] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        has_settings = name in self._settings or name in settings.waiting_filters
        if name not in self.origins and not has_settings:
            return None
        spec = PathFinder.find_spec(name, [self.origins[name]] if name in self.origins else path)
        if spec and spec.loader and has_settings:
            load = spec.loader.exec_module

            def load_and_set_up(module: ModuleType) -> None:
                load(module)
                self._set_up(name)
                settings.add_filters_for(name)

            vars(spec.loader)["exec_module"] = load_and_set_up
        return spec if spec and spec.loader else None

    def adopt(self, packed: dict[str, bytes | str]) -> None:
        self._settings = packed
        for name in list(packed):
            if name in sys.modules:
                self._set_up(name)

    def _set_up(self, name: str) -> None:
        packed = self._settings.pop(name, None)
        if packed is None:
            return
        try:
            if isinstance(packed, str):
                raise ValueError(packed)
            (values,) = parcel.receive(io.BytesIO(packed))
            settings.SETTINGS[name][1](sys.modules[name], values)
        except Exception as error:
            guards.stop(f"the session's settings of `{name}` cannot be copied ({error})")


@contextmanager
def _silence() -> Iterator[None]:
    """What a library prints as it is imported, the session has printed long ago."""
    saved = os.dup(1), os.dup(2)
    with open(os.devnull, "wb") as nothing:
        os.dup2(nothing.fileno(), 1)
        os.dup2(nothing.fileno(), 2)
    try:
        yield
    finally:
        for descriptor, stream in enumerate((sys.stdout, sys.stderr), 1):
            stream.flush()
            os.dup2(saved[descriptor - 1], descriptor)


def main() -> NoReturn:
    link.connect(int(sys.argv[1]))
    with _silence():
        try:
            shell, job = _prepare()
        except parcel.NotCopied as error:
            _refuse(f"cannot copy {error}")
        except Exception as error:
            _refuse(f"could not set up a new interpreter for them ({error!r})")
    _never_finalised = gc.get_objects()  # A copy's `__del__` may act on the original's files.
    borrowed = {label: shell.user_ns.pop(label) for label in job.borrowed}
    fill_globals(borrowed)
    reach = Reach(shell, job.code, borrowed=borrowed)
    reach.include_variables(job.reached)
    reach.include("the open figures", open_figures())
    mapped = isolation.protect_mapped_files(reach)
    cut = job.links.keys() - fidelity.links(shell, reach).keys() if job.links else set()

    def reload_edited_modules() -> None:
        for name, source in job.edited_modules.items():
            autoreload = importlib.import_module("IPython.extensions.autoreload")
            patcher = source and autoreload.DeduperReloader()
            if patcher:
                patcher.source_by_modname[name] = source
            try:
                if not (patcher and patcher.maybe_reload_module(sys.modules[name])):
                    autoreload.superreload(sys.modules[name])
            except Exception as error:  # The console too goes on with the old code.
                print(f"[autoreload of {name} failed: {error!r}]", file=sys.stderr)

    def remarks(run: Recorder) -> Iterator[str]:
        link.tell("imported", list(sys.modules))
        changes = run.outcome.get("changes", [])
        changed = {c["name"] for c in changes if c["change"] in ("modified", "resized")}
        for part in sorted(cut):
            if changed & {part, job.links[part]}:
                guards.stop(f"`{part}` and `{job.links[part]}` share data, and their copies do not")
        error = run.outcome.get("evalue", "")
        if run.outcome.get("ename") == "CatalogException" and "connect" not in reach.words:
            guards.stop(f"the tables of `duckdb`'s own connection cannot be copied ({error})")
        traceback = "\n".join(run.outcome.get("traceback", []))
        yield from [*mapped, *logs.remarks, *job.doubts, *isolation.doubts_about(traceback)]
        if job.leaves_figures and "matplotlib.pyplot" in sys.modules.keys() - imported:
            yield "The session's open figures were not copied. To draw on them, name `plt`."

    imported = set(sys.modules)
    child.run_and_exit(shell, job.code, reach, job.in_a_loop, reload_edited_modules, remarks)


def _refuse(reason: str) -> NoReturn:
    link.refuse(str(obstacles.refusal(f"Here `try` works on copies, and {reason}")))


def _prepare() -> tuple[Any, Job]:
    gc.disable()  # There is no garbage yet, and looking for it slows imports and unpacking.
    surroundings, origins, wanted = pickle.load(link.from_kernel)
    os.environ.update(surroundings.environment)
    getattr(time, "tzset", int)()
    sys.path[:] = surroundings.path
    libraries = _Libraries(origins)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), libraries)
    shell = _new_shell()
    sys.path[:] = surroundings.path  # IPython adds whichever environment is activated.
    for name in wanted:
        with suppress(Exception):
            if name not in sys.modules and not link.has_mail():  # The job may need none of these.
                importlib.import_module(name)
    gc.freeze()
    if surroundings.folder:
        os.chdir(os.path.abspath(os.sep))  # Windows lets nobody delete a process's folder.
    try:
        job: Job = pickle.load(link.from_kernel)
    except EOFError:
        os._exit(0)
    if surroundings.folder:
        os.chdir(surroundings.folder)
    importlib.invalidate_caches()
    libraries.origins = job.origins
    for name in job.origins.keys() & openers.LIBRARIES:  # A copy may import one late.
        importlib.import_module(name)
    openers.audit_sqlite()
    _furnish(shell, job)
    _unpack(shell, job)
    libraries.adopt(job.settings)
    gc.enable()
    return shell, job


def _new_shell() -> Any:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Shell(InteractiveShell):
        def enable_gui(self, gui: object = None) -> None:
            """There are no windows to serve."""

        def ask_exit(self) -> None:
            """The run takes this over."""

    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"warn_venv": False})
    return Shell.instance(config=config)


def _furnish(shell: Any, job: Job) -> None:
    """Every name gets its place. The parcel then fills those that the code can reach."""
    shell.compile.flags, shell.compile._filename_map = job.future_flags, job.cell_numbers
    shell.display_formatter.formatters["text/plain"].float_precision = job.precision
    linecache.cache.update(job.cell_sources)
    if job.inputs:
        shell.history_manager.input_hist_raw[:] = job.inputs[0]
        shell.history_manager.input_hist_parsed[:] = job.inputs[1]
    for name in shell.user_ns.keys() - SHELLS_OWN:
        del shell.user_ns[name]
    shell.user_ns.update({name: guards.Absent(name) for name in job.variables})
    for name, (variables, facts) in job.own_modules.items():
        spec = importlib.util.spec_from_file_location(
            name, facts["__file__"], submodule_search_locations=facts.get("__path__")
        )
        module = sys.modules[name] = ModuleType(name)
        vars(module).update({v: guards.Absent(f"{name}.{v}") for v in variables}, **facts)
        vars(module).update(__spec__=spec, __loader__=spec and spec.loader, __builtins__=builtins)
    for name in job.own_modules:
        parent, _, last = name.rpartition(".")
        if parent and parent not in job.own_modules:  # A folder without `__init__.py`.
            with suppress(ImportError):
                setattr(importlib.import_module(parent), last, sys.modules[name])

    def missing_magics() -> set[str]:
        return {m for m in job.magics if not (shell.find_magic(m) or shell.find_magic(m, "cell"))}

    if missing_magics() and job.has_spyders_magics:
        spyder.add_magics(shell, job.own_modules)
    for magic in missing_magics():
        _refuse(f"cannot copy the magic `%{magic}`")


def _unpack(shell: Any, job: Job) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        *contents, figures = parcel.receive(link.from_kernel)
    for label, owner, name, value in contents:
        if value and isinstance(owner, type):
            setattr(owner, name, value[0])
        elif value:
            names_in(owner)[name] = value[0]
        elif name not in getattr(owner, "__dict__", ()) and not hasattr(owner, name):
            _refuse(f"cannot copy `{label}` (it was added in the session)")
    shell.user_ns_hidden.update({n: shell.user_ns[n] for n in job.hidden if n in shell.user_ns})
    if figures or figure_managers():
        plots.reopen(figures)
