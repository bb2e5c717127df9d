"""The user's own modules, as their next cell would find them."""

from __future__ import annotations

import datetime
import math
import os
import pathlib
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Dict

from ..bootstrap import FILENAME_PREFIX
from ..inspect.kinds import kind_of
from .tracebacks import is_installed

ModuleData = Dict[str, Dict[str, Any]]

_SIMPLE = {type(None), bool, int, float, complex, str, bytes, type(pathlib.Path())}
_SIMPLE |= {datetime.date, datetime.datetime, datetime.timedelta}
_MAX_DEPTH = 8


def _is_data(value: Any, depth: int = 0) -> bool:
    """Other objects stay as the import makes them, since code may compare them by identity."""
    cls = type(value)
    if cls in (list, tuple, set, frozenset, dict):
        items = [*value, *value.values()] if cls is dict else value
        return depth < _MAX_DEPTH and all(_is_data(item, depth + 1) for item in items)
    return cls in _SIMPLE or kind_of(cls) not in (None, "figure", "lazy")


def _autoreloader(shell: Any) -> Any:
    reloader = getattr(shell.magics_manager.registry.get("AutoreloadMagics"), "_reloader", None)
    return reloader if reloader and reloader.enabled else None


def autoreload(shell: Any) -> None:
    """What `%autoreload`, which Spyder turns on, does before a cell."""
    reloader = _autoreloader(shell)
    if reloader:
        reloader.check()


def own_module_data(shell: Any) -> ModuleData:
    """A new interpreter imports them afresh, and would miss a `config.scale = 2`."""
    found, reloader = {}, _autoreloader(shell)
    loaded_at = reloader.modules_mtimes if reloader else {}
    for name, module in sys.modules.copy().items():
        names = vars(module) if type(module) is ModuleType else {}  # A lazy one would load.
        file = str(names.get("__file__") or "")
        if names is shell.user_global_ns or is_installed(file) or not os.path.isfile(file):
            continue
        if os.path.getmtime(file) <= loaded_at.get(name, math.inf):  # Else a cell would reload it.
            found[name] = {k: v for k, v in names.items() if k[:2] != "__" and _is_data(v)}
    return found


def restore_module_data(data: ModuleData) -> None:
    """In the new interpreter: for the modules imported so far, and each later one."""
    for name in data.keys() & sys.modules.keys():
        vars(sys.modules[name]).update(data.pop(name))
    load = SourceFileLoader.exec_module

    def load_and_restore(loader: SourceFileLoader, module: ModuleType) -> None:
        load(loader, module)
        vars(module).update(data.pop(module.__name__, {}))

    SourceFileLoader.exec_module = load_and_restore  # type: ignore[assignment,method-assign]


def is_own_file(filename: object) -> bool:
    """Whether Python source of this name is the user's: a cell, a script or a module."""
    return (
        isinstance(filename, str)
        and not is_installed(filename)
        and not filename.startswith((FILENAME_PREFIX, "<frozen "))
    )


def names_in(module: object) -> dict[str, Any]:
    """A module's variables. Asking a lazy module for them in the usual way would load it."""
    if not issubclass(type(module), ModuleType):
        return {}
    return vars(ModuleType)["__dict__"].__get__(module)  # type: ignore[no-any-return]


def is_own_module(module: object) -> bool:
    file = names_in(module).get("__file__")
    return is_own_file(file) and str(file).endswith(".py")


def own_modules(shell: Any) -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if is_own_module(module) and module is not shell.user_module
    }


def edited_modules(shell: Any) -> dict[str, ModuleType]:
    """Those that `%autoreload` will load again before the next cell."""
    reloader, edited = _autoreloader(shell), {}
    for name, module in own_modules(shell).items() if reloader else ():
        is_watched = reloader.check_all or name in reloader.modules
        if is_watched and name not in reloader.skip_modules:
            with suppress(OSError):
                changed_at = os.path.getmtime(names_in(module)["__file__"])
                if changed_at > reloader.modules_mtimes.get(name, math.inf):
                    edited[name] = module
    return edited
