"""The Read commands. They leave no trace, and can run beside the user's cell."""

from __future__ import annotations

import os
import platform
import re
import sys
import types
from typing import Any

from ..protocol import Facts
from ..run.recorder import Recorder
from ..session import Session, working_folder
from . import errors, trust
from .describe import describe_value
from .figures import open_figures, record_figure
from .kinds import kind_of
from .lookup import look_up, paused_variables
from .masking import mask_text
from .previews import shorten
from .static import instance_dict, is_a, module_of, name_of
from .summaries import summarise, variables_of
from .values import record_value

CONTEXT_VARIABLES = 30
CONTEXT_CELLS = 5
FRAME_VARIABLES = 40


def get(session: Session, run: Recorder, name: str) -> None:
    value = look_up(session, name)
    trust.check(name, value)
    record_value(session.shell, run, value)


def describe(session: Session, run: Recorder, name: str) -> None:
    run.emit("report", describe_value(session, name, look_up(session, name)))


def _visible(session: Session, include_private: bool) -> dict[str, Any]:
    return {
        name: value
        for name, value in {**variables_of(session.shell), **paused_variables(session)}.items()
        if (include_private or name[:1] != "_") and not issubclass(type(value), types.ModuleType)
    }


def variables(session: Session, run: Recorder, include_private: bool, repr_length: int) -> None:
    visible = _visible(session, include_private)
    run.emit("report", summarise({name: visible[name] for name in sorted(visible)}, repr_length))


def _cells(session: Session, count: int, width: int) -> list[Facts]:
    cells = list(session.cells.copy().values())[-count:]
    return [{**c, "code": shorten(mask_text(c["code"][: width + 600]), width)} for c in cells]


def history(session: Session, run: Recorder, count: int) -> None:
    run.emit("report", _cells(session, count, 100_000))


def last_error(session: Session, run: Recorder) -> None:
    found = errors.find_last(session)
    if found is None:
        run.emit("report", None)
        return
    error, frame, summary = found
    scope = {}
    if frame:
        # Of the globals, only those that the failing code mentions are of interest.
        own = session.locals_of(frame)
        scope = {} if own is frame.f_globals else dict(own)
        known = variables_of(session.shell) if frame.f_globals is session.shell.user_ns else {}
        for name in frame.f_code.co_names:
            if name in known:
                scope.setdefault(name, known[name])
    shown = [item for item in scope.items() if not issubclass(type(item[1]), types.ModuleType)]
    lines = mask_text(errors.traceback_of(session.shell, error)).splitlines()
    in_frame = summarise(dict(shown[:FRAME_VARIABLES]), 80)
    run.emit("report", {**summary, "traceback": lines, "variables": in_frame})


def _origin(value: Any) -> str | None:
    """The module that defines a class or a function."""
    if is_a(value, type):
        return module_of(value)
    is_function = is_a(value, (types.FunctionType, types.BuiltinFunctionType))
    return str(value.__module__) if is_function else None


def _is_imported(name: str, value: Any) -> bool:
    if _origin(value) in (None, "__main__"):
        return False
    return name == (name_of(value) if is_a(value, type) else value.__name__)


def _module_text(module: object, name: str) -> str | None:
    # Not `getattr`: a lazy module would load, and a module's own `__getattr__` can warn.
    text = (instance_dict(module) or {}).get(name)
    return text if type(text) is str else None


def _version(package: str) -> str | None:
    modules = map(sys.modules.get, (package, f"{package}._version"))
    return next(filter(None, (_module_text(module, "__version__") for module in modules)), None)


def _libraries(namespace: dict[str, Any]) -> dict[str, Any]:
    """The packages that the user's names come from, with their versions and modules' names."""
    libraries: dict[str, Any] = {}
    standard = os.path.dirname(os.__file__)
    for alias, value in namespace.items():
        is_module = issubclass(type(value), types.ModuleType)
        defined_in = _origin(value) if _is_imported(alias, value) else module_of(type(value))
        origin = str(_module_text(value, "__name__") if is_module else defined_in)
        package = origin.partition(".")[0]
        file = _module_text(sys.modules.get(package), "__file__") or standard
        is_standard = file.startswith(standard) and "-packages" not in file
        if is_module or not is_standard:
            version = None if is_standard else _version(package)
            names = libraries.setdefault(package, {"version": version, "names": {}})["names"]
            if is_module:
                names[alias] = origin
    return libraries


def _most_relevant(visible: dict[str, Any], recent_code: str) -> dict[str, Any]:
    """Those that recent cells mention, then data, then the newest; in the order of creation."""
    words = set(re.findall(r"\w+", recent_code))
    ranked = sorted(visible, key=lambda name: (name in words, bool(kind_of(type(visible[name])))))
    chosen = set(ranked[-CONTEXT_VARIABLES:])
    return {name: value for name, value in visible.items() if name in chosen}


def context(session: Session, run: Recorder) -> None:
    everything = _visible(session, include_private=False).items()
    visible = {name: value for name, value in everything if not _is_imported(name, value)}
    cells = _cells(session, CONTEXT_CELLS, 160)
    shown = _most_relevant(visible, " ".join(cell["code"] for cell in cells))
    error = errors.find_last(session)
    state, running = ("idle", None) if session.current_run is run else session.state()
    report = {
        "state": state,
        "running": running,
        "python": platform.python_version(),
        "executable": sys.executable,
        "cwd": working_folder(),
        "libraries": _libraries(variables_of(session.shell)),
        "variables": summarise(shown, 60),
        "variables_left_out": len(visible) - len(shown),
        "cells": cells,
        "last_error": error and {**error.summary, "evalue": shorten(error.summary["evalue"], 200)},
        "open_figures": len(open_figures()),
    }
    run.emit("report", report)


def plots(session: Session, run: Recorder) -> None:
    for data in list(session.shown_plots):
        run.emit("display_data", {"data": {**data, "text/plain": "shown earlier"}, "metadata": {}})
    figures = open_figures()
    if trust.is_beside_a_cell() and figures:
        run.warn("Open figures are left out, since the running cell may be drawing on them.")
        return
    for number, figure in sorted(figures.items()):
        record_figure(run, figure, f"open figure {number}")
