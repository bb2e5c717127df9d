"""Which name means which kernel.

Each kernel's folder holds its own record, and the registry file is an index of those. So a
registry that is damaged or deleted loses no kernel.
"""

from __future__ import annotations

import os
import time
from contextlib import AbstractContextManager
from typing import Any

from jk_cli import settings, storage
from jk_cli.errors import InvalidRequest, StorageError

VERSION = 1

Entry = dict[str, Any]

_FIELDS = {"name", "folder", "spec", "pid", "started", "created_at", "ready"}
_in_memory: dict[str, Entry] = {}


def new_folder() -> str:
    folder = storage.path("kernels", os.urandom(6).hex())
    storage.make_folder(folder)
    return folder


def new_entry(like: Entry) -> Entry:
    """For a kernel about to start, with the name and settings of `like`."""
    fresh = {"folder": new_folder(), "pid": None, "started": None, "ready": False}
    return {**like, **fresh, "created_at": time.strftime("%Y-%m-%dT%H:%M:%S")}


def connection_file(folder: str) -> str:
    return os.path.join(folder, "connection.json")


def is_in_memory() -> bool:
    backend = settings.text("JK_STORE_BACKEND", "file")
    if backend not in ("file", "memory"):
        raise InvalidRequest(f"JK_STORE_BACKEND must be file or memory, not {backend!r}.")
    return backend == "memory"


def path() -> str:
    given = settings.text("JK_REGISTRY_PATH", storage.path("registry.json"))
    return os.path.abspath(os.path.expanduser(given))


def identity(name: str) -> str:
    return f"name {name} in {path()}"


def lock(name: str = "") -> AbstractContextManager[object]:
    """One for each name, and one for the index. The system frees it if its holder dies."""
    from filelock import FileLock

    file = os.path.join(f"{path()}.locks", f"{storage.digest(name)}.lock")
    storage.make_folder(os.path.dirname(file))
    return FileLock(file, mode=0o600)


def _is_entry(entry: object) -> bool:
    if not (isinstance(entry, dict) and entry.keys() >= _FIELDS):
        return False
    # `destroy` deletes this folder, so a damaged index must not be able to name another.
    return os.path.isfile(os.path.join(str(entry["folder"]), "record.json"))


def _indexed() -> dict[str, Entry]:
    document = storage.read_json(path()) or {}
    version, kernels = document.get("version"), document.get("kernels")
    if isinstance(version, int) and version > VERSION:
        raise StorageError(f"{path()} was written by a newer jk. Upgrade this one.")
    entries = kernels.values() if isinstance(kernels, dict) else []
    return {entry["name"]: entry for entry in entries if _is_entry(entry)}


def entries() -> dict[str, Entry]:
    if is_in_memory():
        return dict(_in_memory)
    found, root = _indexed(), storage.path("kernels")
    for folder in storage.names_in(root):
        record = storage.read_json(os.path.join(root, folder, "record.json"))
        if record and _is_entry(record) and record.get("registry") == path():
            found[record["name"]] = record
    return dict(sorted(found.items()))


def find(name: str) -> Entry | None:
    return (None if is_in_memory() else _indexed().get(name)) or entries().get(name)


def _write_index() -> None:
    with lock():
        storage.write_json(path(), {"version": VERSION, "kernels": entries()})


def save(entry: Entry) -> None:
    if is_in_memory():
        _in_memory[entry["name"]] = entry
        return
    record = {**entry, "version": VERSION, "registry": path()}
    storage.write_json(os.path.join(entry["folder"], "record.json"), record)
    _write_index()


def delete(entry: Entry) -> None:
    if is_in_memory():
        _in_memory.pop(entry["name"], None)
        return
    storage.remove(os.path.join(entry["folder"], "record.json"))
    _write_index()
