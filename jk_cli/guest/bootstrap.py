"""Turns the guest's source into a package, without touching the disk or a namespace."""

from __future__ import annotations

import importlib
import linecache
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

FILENAME_PREFIX = "<jk>/"


class _Importer:
    def __init__(self, package: str, sources: dict[str, str]) -> None:
        self.package = package
        self.sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != self.package:
            return None
        inside = name.partition(".")[2]
        is_package = not inside or f"{inside}.__init__" in self.sources
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__ + (".__init__" if "__path__" in vars(module) else "")
        stem = name.partition(".")[2]
        filename = f"{FILENAME_PREFIX}{stem.replace('.', '/')}.py"
        # An empty entry stops traceback formatting from looking for the file.
        linecache.cache[filename] = (0, None, [], filename)
        exec(compile(self.sources[stem], filename, "exec", dont_inherit=True), vars(module))


def load(package: str, sources: dict[str, str], module: str) -> ModuleType:
    """Import one guest module, and those that it needs."""
    importer = _Importer(package, sources)
    sys.meta_path.insert(0, importer)
    try:
        vars(importlib.import_module(package)).setdefault("SOURCES", sources)
        return importlib.import_module(f"{package}.{module}")
    finally:
        sys.meta_path.remove(importer)


def install(package: str, sources: dict[str, str], host: str) -> str | None:
    """Start serving. If that fails, leave nothing behind and say why.

    It does not raise, since IPython would take our error for the user's last one.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if host == "ipykernel" and not hasattr(getattr(shell, "kernel", None), "control_handlers"):
        return None  # It only looks like IPython's kernel.
    was_loaded = package in sys.modules
    try:
        load(package, sources, f"hosts.{host}").install(shell)
    except Exception as error:
        if not was_loaded:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
            for filename in [name for name in linecache.cache if name.startswith(FILENAME_PREFIX)]:
                del linecache.cache[filename]
        return f"{type(error).__name__}: {error}"
    return None
