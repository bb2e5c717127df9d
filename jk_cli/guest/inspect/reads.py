"""The Read commands. They leave no trace, and can run beside the user's cell."""

from __future__ import annotations

import ast
import os
import platform
import re
import sys
import traceback
import types
from collections import Counter
from typing import Any

from ..run.recorder import Recorder
from ..run.tracebacks import format_error, is_installed, is_machinery, message_of
from ..session import Session, working_folder
from .describe import describe_value
from .figures import open_figures, record_figure
from .kinds import kind_of
from .masking import mask_text
from .summaries import shorten, summarise, variables_of
from .values import record_value

CONTEXT_VARIABLES = 30
CONTEXT_CELLS = 5
FRAME_VARIABLES = 40


def _key(node: Any) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*(part and _key(part) for part in (node.lower, node.upper, node.step)))
    if isinstance(node, ast.Tuple):
        return tuple(map(_key, node.elts))
    if type(node).__name__ == "ExtSlice":  # This and `Index`: Python 3.8.
        return tuple(map(_key, node.dims))
    return _key(node.value) if type(node).__name__ == "Index" else ast.literal_eval(node)


def _paused_variables(session: Session) -> dict[str, Any]:
    paused = session.paused()
    variables = session.locals_of(paused.frame) if paused else {}
    return {} if variables is session.shell.user_ns else dict(variables)


def look_up(session: Session, name: str) -> Any:
    """The object that a NAME such as `cfg.paths["raw"]` refers to. Nothing is called."""

    def follow(node: Any) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(follow(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            container, key = follow(node.value), _key(node.slice)
            cls = type(container)
            if hasattr(cls, "__missing__") and cls is not Counter and key not in container:
                raise KeyError(key)  # Indexing could add the key.
            return container[key]
        for scope in (_paused_variables(session), session.shell.user_ns):
            if node.id in scope:
                return scope[node.id]
        raise NameError(f"name {node.id!r} is not defined; `jk vars` lists the variables")

    return follow(ast.parse(name.strip(), mode="eval").body)


def get(session: Session, run: Recorder, name: str) -> None:
    record_value(session.shell, run, look_up(session, name))


def describe(session: Session, run: Recorder, name: str) -> None:
    run.emit("report", describe_value(session, name, look_up(session, name)))


def _visible(session: Session, include_private: bool) -> dict[str, Any]:
    return {
        name: value
        for name, value in {**variables_of(session.shell), **_paused_variables(session)}.items()
        if (include_private or name[:1] != "_") and not issubclass(type(value), types.ModuleType)
    }


def variables(session: Session, run: Recorder, include_private: bool, repr_length: int) -> None:
    visible = _visible(session, include_private)
    run.emit("report", summarise(dict(sorted(visible.items())), repr_length))


def _cells(session: Session, count: int, width: int) -> list[dict[str, Any]]:
    cells = list(session.cells.copy().values())[-count:]
    return [{**c, "code": shorten(mask_text(c["code"][: width + 600]), width)} for c in cells]


def history(session: Session, run: Recorder, count: int) -> None:
    run.emit("report", _cells(session, count, 100_000))


def _last_error(session: Session) -> tuple[BaseException, Any, dict[str, Any]] | None:
    """The user's last error, the innermost frame of their own code, and a summary."""
    error = getattr(sys, "last_value", None)
    if error is None:
        return None
    steps = list(traceback.walk_tb(getattr(sys, "last_traceback", None)))
    steps = [step for step in steps if not is_machinery(step[0].f_code.co_filename)]
    own = [step for step in steps if not is_installed(step[0].f_code.co_filename)]
    frame, line = (own or steps)[-1] if steps else (None, None)
    summary = {
        "ename": type(error).__name__,
        "evalue": shorten(mask_text(message_of(error)[:3000]), 2000),
        "frame": frame and session.describe_frame(frame, line),
    }
    return error, frame, summary


def last_error(session: Session, run: Recorder) -> None:
    found = _last_error(session)
    if found is None:
        run.emit("report", None)
        return
    error, frame, summary = found
    scope = {}
    if frame:
        # Of the globals, only those that the failing code mentions are of interest.
        scope = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
        known = variables_of(session.shell) if frame.f_globals is session.shell.user_ns else {}
        for name in frame.f_code.co_names:
            if name in known:
                scope.setdefault(name, known[name])
    shown = [item for item in scope.items() if not issubclass(type(item[1]), types.ModuleType)]
    lines = mask_text("\n".join(format_error(session.shell, error))).splitlines()
    in_frame = summarise(dict(shown[:FRAME_VARIABLES]), 80)
    run.emit("report", {**summary, "traceback": lines, "variables": in_frame})


def _is_imported(name: str, value: Any) -> bool:
    defined = issubclass(type(value), (type, types.FunctionType, types.BuiltinFunctionType))
    return defined and value.__module__ != "__main__" and value.__name__ == name


def _version(package: str) -> str | None:
    # Not `getattr`: a module's own `__getattr__` can warn, or import.
    for module in (package, f"{package}._version"):
        version = getattr(sys.modules.get(module), "__dict__", {}).get("__version__")
        if isinstance(version, str):
            return version
    return None


def _libraries(namespace: dict[str, Any]) -> dict[str, Any]:
    """The packages that the user's names come from, with their versions and modules' names."""
    libraries: dict[str, Any] = {}
    standard = os.path.dirname(os.__file__)
    for alias, value in namespace.items():
        is_module = issubclass(type(value), types.ModuleType)
        owner = value if _is_imported(alias, value) else type(value)
        origin = str(vars(value).get("__name__") if is_module else owner.__module__)
        package = origin.partition(".")[0]
        file = str(getattr(sys.modules.get(package), "__dict__", {}).get("__file__") or standard)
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
    error = _last_error(session)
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
        "last_error": error and {**error[2], "evalue": shorten(error[2]["evalue"], 200)},
        "open_figures": len(open_figures()),
    }
    run.emit("report", report)


def plots(session: Session, run: Recorder) -> None:
    for data in list(session.shown_plots):
        run.emit("display_data", {"data": {**data, "text/plain": "shown earlier"}, "metadata": {}})
    figures = open_figures()
    if session.current_run is not run and figures:
        run.warn("Open figures are left out, since the running cell may be drawing on them.")
        return
    for number, figure in sorted(figures.items()):
        record_figure(run, figure, f"open figure {number}")
