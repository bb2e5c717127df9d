"""The kernels that the user has shared."""

from __future__ import annotations

import os
import time
from typing import Any

from jk_cli import storage
from jk_cli.errors import ConnectionFileError
from jk_cli.transport import connection

VERSION = 1


def _marker(path: str) -> str:
    return storage.path("shared", storage.digest(os.path.realpath(path)) + ".json")


def _fingerprint(path: str) -> str:
    # Another kernel can take over a file's name, but not its key.
    info = connection.load(path)
    return storage.digest(f"{info.get('key')} {info['shell_port']}")


def add(path: str, label: str | None) -> None:
    entry = {
        "version": VERSION,
        "path": os.path.realpath(path),
        "label": label,
        "time": time.time(),
    }
    storage.write_json(_marker(path), {**entry, "fingerprint": _fingerprint(path)})


def remove(path: str) -> None:
    storage.remove(_marker(path))


def entries() -> list[dict[str, Any]]:
    current = []
    for marker in storage.json_files(storage.path("shared")):
        entry = storage.read_json(marker)
        if not entry or entry.get("version") != VERSION:
            continue
        try:
            if entry["fingerprint"] == _fingerprint(entry["path"]):
                current.append(entry)
        except ConnectionFileError as error:
            if isinstance(error.__context__, PermissionError):
                current.append(entry)  # Using it says why it cannot be read.
            elif time.time() - entry["time"] > storage.DAY and not os.path.exists(entry["path"]):
                storage.remove(marker)
    return current
