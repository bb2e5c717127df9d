"""Makes the writes of some libraries that are written in C known to Python's audit hooks."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, Callable

from ..hooks import hook, swap

# By package: the module, and its function that takes a path and then a `mode`.
OPENERS = {
    "h5py": ("h5py._hl.files", "make_fid"),
    "tables": ("tables", "open_file"),
    "rasterio": ("rasterio", "open"),
}
LIBRARIES = {"sqlite3", "netCDF4", *OPENERS}
_SQLITE_WRITES = """
    INSERT UPDATE DELETE ALTER_TABLE CREATE_INDEX CREATE_TABLE CREATE_TRIGGER CREATE_VIEW
    DROP_INDEX DROP_TABLE DROP_TRIGGER DROP_VIEW
"""

# Our own audit event, for a write to a file that is locked.
LOCKED = "jk.locked"
_IN_USE = 32

_for_ever = ExitStack()


def _announce_write(path: object) -> None:
    sys.audit("open", path, "r+", os.O_RDWR)


def _is_locked(path: str) -> bool:
    """By another process, as HDF5 locks a file that it has open."""
    try:
        if sys.platform == "win32":
            import _winapi

            only_us, existing = 0, _winapi.OPEN_EXISTING
            _winapi.CloseHandle(
                _winapi.CreateFile(path, _winapi.GENERIC_READ, only_us, 0, existing, 0, 0)
            )
        else:
            import fcntl

            with open(path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError) or getattr(error, "winerror", 0) == _IN_USE
    return False


def _open(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    path = args[0] if args else kwargs.get("filename")
    mode = kwargs.get("mode", args[1] if len(args) > 1 else "r")
    if mode != "r" and isinstance(path, (str, bytes, os.PathLike)):
        # HDF5 empties a file first, and finds the lock only then.
        if _is_locked(os.fsdecode(path)):
            sys.audit(LOCKED, os.fsdecode(path))
        _announce_write(path)
    return original(*args, **kwargs)


def _watch_netcdf(undo: ExitStack, namespaces: list[dict[str, Any]]) -> None:
    """Its `Dataset` is a class in C, so each name for it gets a stand-in."""
    real = sys.modules["netCDF4"].Dataset

    class Opens(type):
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return _open(real if cls is stand_in else super().__call__, *args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real) if cls is stand_in else super().__instancecheck__(value)

    stand_in = Opens("Dataset", (real,), {"__module__": "netCDF4", "__slots__": ()})
    for names in (vars(sys.modules["netCDF4"]), *namespaces):
        for name in [name for name, value in names.items() if value is real]:
            swap(undo, names, name, stand_in)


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


def audit_all(undo: ExitStack, namespaces: list[dict[str, Any]]) -> None:
    """`namespaces` are the user's that the code can reach."""
    if "netCDF4" in sys.modules:
        _watch_netcdf(undo, namespaces)
    audit_sqlite()
    if "_posixshmem" in sys.modules:
        hook(_for_ever, sys.modules["_posixshmem"], "shm_unlink", _unlink)
    for module, name in OPENERS.values():
        if hasattr(sys.modules.get(module), name):
            hook(_for_ever, sys.modules[module], name, _open)
