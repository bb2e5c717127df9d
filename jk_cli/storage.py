"""Private files under the runtime folder."""

from __future__ import annotations

import hashlib
import json
import os
import sys
import time
from contextlib import suppress
from typing import IO, Any, Callable, TypeVar

from jk_cli import settings

DAY = 24 * 3600
BUSY_FILE_SECONDS = 2

Answer = TypeVar("Answer")


def _patiently(action: Callable[[], Answer]) -> Answer:
    """Windows denies access to a file while another process reads or replaces it."""
    deadline = time.monotonic() + BUSY_FILE_SECONDS * (sys.platform == "win32")
    while True:
        try:
            return action()
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.002)


def path(*parts: str) -> str:
    return os.path.join(settings.runtime_dir(), *parts)


def digest(text: str) -> str:
    """A file name for any text."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def make_folder(folder: str) -> None:
    # `os.makedirs` gives the mode to the last folder only.
    if not os.path.isdir(folder):
        make_folder(os.path.dirname(folder))
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)


def create(file: str) -> IO[bytes]:
    make_folder(os.path.dirname(os.path.abspath(file)))
    return open(file, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def replace(source: str, destination: str | os.PathLike[str]) -> None:
    _patiently(lambda: os.replace(source, destination))


def write_json(file: str, document: object) -> None:
    """Replace the file in one step, so that no reader sees half of it."""
    temporary = f"{file}.{os.urandom(4).hex()}.tmp"
    try:
        with create(temporary) as stream:
            stream.write(json.dumps(document).encode())
        replace(temporary, file)
    except BaseException:
        remove(temporary)
        raise


def read_json(file: str) -> dict[str, Any] | None:
    """The object in a file of ours, or None if it is missing or damaged."""
    try:
        with _patiently(lambda: open(file, "rb")) as stream:
            document = json.loads(stream.read())
    except (OSError, ValueError):
        return None
    return document if isinstance(document, dict) else None


def names_in(folder: str) -> list[str]:
    """A missing folder is empty. One that we may not read is not."""
    try:
        return sorted(os.listdir(folder))
    except PermissionError:
        from jk_cli.sandbox import unreadable

        raise unreadable(folder) from None
    except OSError:
        return []


def json_files(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in names_in(folder) if name.endswith(".json")]


def remove(file: str) -> None:
    with suppress(OSError):
        _patiently(lambda: os.remove(file))


def prune(folder: str, *, days: float, max_bytes: int, max_files: int) -> None:
    """Remove the oldest files until the rest are within all three limits."""
    files = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total, oldest = 0, time.time() - days * DAY
    for index, (modified, size, file) in enumerate(sorted(files, reverse=True)):
        total += size
        if modified < oldest or total > max_bytes or index >= max_files:
            with suppress(OSError):  # One that is in use can wait for the next time.
                os.remove(file)
