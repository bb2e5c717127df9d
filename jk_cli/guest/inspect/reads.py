"""The Read commands. They leave no trace, and can run beside the user's cell."""

from __future__ import annotations

import os
import platform
import re
import sys
import types
from typing import Any

from ..console import history
from ..console.scopes import Scope
from ..protocol import Facts, Where
from ..reach import other_globals, title_of
from ..run.recorder import Recorder
from ..session import Session, working_folder
from . import errors, trust
from .describe import describe_value
from .figures import open_figures
from .kinds import kind_of
from .lookup import look_up
from .memory import process_bytes, weigh_all
from .previews import shorten
from .static import instance_dict, is_a, module_of, name_of
from .summaries import summarise, variables_of
from .values import record_value

CONTEXT_VARIABLES = 30
CONTEXT_CELLS = 5
LARGEST_VARIABLES = 30


def get(session: Session, run: Recorder, name: str, where: Where | None) -> None:
    value = look_up(session, run, name, where)
    trust.check(name, value)
    record_value(session.shell, run, value)


def describe(session: Session, run: Recorder, name: str, where: Where | None) -> None:
    run.emit("report", describe_value(session, name, look_up(session, run, name, where)))


def _visible(session: Session, where: Where | None, include_private: bool) -> dict[str, Any]:
    return {
        name: value
        for name, value in Scope(session, where).listed().items()
        if (include_private or name[:1] != "_") and not issubclass(type(value), types.ModuleType)
    }


def variables(
    session: Session, run: Recorder, include_private: bool, repr_length: int, where: Where | None
) -> None:
    visible = _visible(session, where, include_private)
    run.emit("report", summarise({name: visible[name] for name in sorted(visible)}, repr_length))


def memory(session: Session, run: Recorder, where: Where | None) -> None:
    visible, namespace = _visible(session, where, True), session.shell.user_global_ns
    results = [namespace.get(name) for name in ("Out", "_", "__", "___")]
    last = [vars(sys).get(name) for name in ("last_value", "last_traceback")]
    others = {} if where else {"Out": results, "the last traceback": last}
    for names in () if where else other_globals(session.shell):
        held = [value for name, value in list(names.items()) if name[:2] != "__"]
        others.setdefault(f"the globals of {title_of(names)}", []).extend(held)
    entries: list[Facts] = []
    for name, facts in weigh_all(visible, others).items():
        about = summarise({name: visible[name]}, 40)[0] if name in visible else {"name": name}
        entries.append({**{k: about[k] for k in ("name", "type", "shape") if k in about}, **facts})
    entries.sort(key=lambda entry: -entry["bytes"])
    rest = entries[LARGEST_VARIABLES:]
    report = {
        "process_bytes": process_bytes(),
        "variables": entries[:LARGEST_VARIABLES],
        "variables_left_out": len(rest),
        "bytes_left_out": sum(entry["bytes"] for entry in rest),
        "undo_bytes": sum(step.size for step in list(session.history.steps)),
    }
    run.emit("report", report)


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
    everything = _visible(session, None, include_private=False).items()
    visible = {name: value for name, value in everything if not _is_imported(name, value)}
    cells = history.listing(session, CONTEXT_CELLS, 160)
    shown = _most_relevant(
        visible, " ".join(map(history.source_of, session.cells.all()[-CONTEXT_CELLS:]))
    )
    error = errors.find_last(session)
    state, running = ("idle", None) if session.current_run is run else session.state()
    report = {
        "state": state,
        "share": session.access.summary(),
        "running": running,
        "python": platform.python_version(),
        "executable": sys.executable,
        "cwd": working_folder(),
        "libraries": _libraries(variables_of(session.shell)),
        "variables": summarise(shown, 60),
        "variables_left_out": len(visible) - len(shown),
        "cells": cells,
        "output": history.latest_output(session),
        "last_error": error and {**error.summary, "evalue": shorten(error.summary["evalue"], 200)},
        "open_figures": len(open_figures()),
    }
    run.emit("report", report)
