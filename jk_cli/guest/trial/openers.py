"""Makes the writes of some libraries that are written in C known to Python's audit hooks."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, Callable

from ..hooks import hook

# By package: the module, and its function that takes a path and then a `mode`.
OPENERS = {
    "h5py": ("h5py._hl.files", "make_fid"),
    "tables": ("tables", "open_file"),
    "rasterio": ("rasterio", "open"),
}
_SQLITE_WRITES = """
    INSERT UPDATE DELETE ALTER_TABLE CREATE_INDEX CREATE_TABLE CREATE_TRIGGER CREATE_VIEW
    DROP_INDEX DROP_TABLE DROP_TRIGGER DROP_VIEW
"""

_for_ever = ExitStack()


def _announce_write(path: object) -> None:
    sys.audit("open", path, "r+", os.O_RDWR)


def _open(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if args and kwargs.get("mode", [*args, "r"][1]) != "r":
        _announce_write(args[0])
    return original(*args, **kwargs)


def _connect(original: Callable[..., Any], database: Any, *args: Any, **kwargs: Any) -> Any:
    sqlite3, path = sys.modules["sqlite3"], os.fsdecode(database)
    writes = {getattr(sqlite3, f"SQLITE_{name}") for name in _SQLITE_WRITES.split()}
    path = path[5:].partition("?")[0] if path.startswith("file:") else path

    def authorize(action: int, table: str | None, *_: object) -> int:
        if action in writes and table != "sqlite_master":  # Even a query can seem to update that.
            _announce_write(path)
        return int(sqlite3.SQLITE_OK)

    connection = original(database, *args, **kwargs)
    connection.set_authorizer(authorize)
    return connection


def _unlink(original: Callable[[str], None], name: str) -> None:
    sys.audit("shm_unlink", name)
    original(name)


@lru_cache(maxsize=None)
def audit_sqlite() -> None:
    """Before any copy is made, since one may connect as it is unpacked."""
    for module in filter(None, map(sys.modules.get, ("sqlite3", "sqlite3.dbapi2"))):
        hook(_for_ever, module, "connect", _connect)


def audit_all() -> None:
    audit_sqlite()
    if "_posixshmem" in sys.modules:
        hook(_for_ever, sys.modules["_posixshmem"], "shm_unlink", _unlink)
    for module, name in OPENERS.values():
        if hasattr(sys.modules.get(module), name):
            hook(_for_ever, sys.modules[module], name, _open)
