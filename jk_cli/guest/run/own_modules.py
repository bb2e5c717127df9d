"""The user's own modules, as their next cell would find them."""

from __future__ import annotations

import math
import os
import sys
from contextlib import suppress
from functools import lru_cache
from types import ModuleType
from typing import Any

from ..bootstrap import FILENAME_PREFIX
from .tracebacks import is_installed

_dict_of = vars(ModuleType)["__dict__"].__get__


def _autoreloader(shell: Any) -> Any:
    reloader = getattr(shell.magics_manager.registry.get("AutoreloadMagics"), "_reloader", None)
    return reloader if reloader and reloader.enabled else None


def autoreload(shell: Any) -> None:
    """What `%autoreload`, which Spyder turns on, does before a cell. Its own look is slow."""
    if edited_modules(shell):
        _autoreloader(shell).check()


def source_to_patch(shell: Any, name: str) -> str | None:
    """IPython 9 compares an edited module with this, and patches it if it can."""
    reloader = _autoreloader(shell)
    patcher: Any = (
        None if vars(reloader).get("autoload_obj") else getattr(reloader, "deduper_reloader", None)
    )
    return patcher.source_by_modname.get(name) if patcher and patcher.enabled else None


def is_own_file(filename: object) -> bool:
    """Whether Python source of this name is the user's: a cell, a script or a module."""
    return type(filename) is str and _is_own_path(filename)


@lru_cache(maxsize=20_000)  # It is asked about every module, before every run.
def _is_own_path(filename: str) -> bool:
    return not (is_installed(filename) or filename.startswith((FILENAME_PREFIX, "<frozen ")))


def names_in(module: object) -> dict[str, Any]:
    """A module's variables. Asking a lazy module for them in the usual way would load it."""
    if not issubclass(type(module), ModuleType):
        return {}
    return _dict_of(module)  # type: ignore[no-any-return]


def is_own_module(module: object) -> bool:
    file = names_in(module).get("__file__")
    return is_own_file(file) and str(file).endswith(".py")


def own_modules(shell: Any) -> dict[str, ModuleType]:
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if is_own_module(module) and module is not shell.user_module and name != "__main__"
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
