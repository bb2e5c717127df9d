"""Tells a write that the code asks for by path from one to a path that some object keeps.

A Zarr array, a `PdfPages` or a temporary folder needs no open handle to change the session's files.
"""

from __future__ import annotations

import dis
import inspect
import os
import stat
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import PurePath
from types import FrameType
from typing import Any, Iterator

from ..inspect.static import attributes, module_of, mro
from ..reach import Reach, is_own_class, is_own_namespace

# Each audit event, with the places of its paths, and of a descriptor that they start from.
EVENTS: dict[str, tuple[tuple[int, ...], int | None]] = {
    "open": ((0,), None),
    "os.truncate": ((0,), None),
    "os.mkdir": ((0,), 2),
    "os.remove": ((0,), 1),
    "os.rmdir": ((0,), 1),
    "os.rename": ((0, 1), 2),
    "os.link": ((1,), 3),
    "os.symlink": ((1,), 2),
    "shutil.rmtree": ((0,), None),
    "shm_unlink": ((0,), None),
    # It only tells who chose the path. The writes come later, from `openers`.
    "sqlite3.connect": ((0,), None),
}
_WRITES = os.O_WRONLY | os.O_RDWR
_LONGEST_PATH = 4096
_PATHS = (str, bytes, PurePath)


class Paths:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._asked_for: set[str] = set()
        self._keepers: dict[str, str | None] | None = None
        self._drafts: list[str] = []
        kept = dict(_kept(reach))
        self._files = {path: (kept[path], mark) for path in kept if (mark := _mark(path))}

    def changed_unasked(self) -> Iterator[tuple[str, str | None]]:
        """By a library in C that we do not know, or by one of the session's threads."""
        for path, (keeper, mark) in self._files.items():
            if path not in self._asked_for and _mark(path) != mark:
                yield path, keeper

    def trespass(self, event: str, args: tuple[Any, ...], frame: FrameType) -> str | None:
        """Why the trial must stop before this event, if it must."""
        for path in _written(event, args):
            places, given = [path, *_folders_above(path)], _given(frame)
            if given is None or given & {*places, os.path.splitext(path)[0]}:
                self._asked_for.update(given.intersection(places) if given else [path])
                continue
            if event == "sqlite3.connect":
                continue
            if self._keepers is None:
                self._keepers = dict(_kept(self._reach))
            nearest = next((p for p in places if p in self._keepers or p in self._asked_for), "")
            if nearest in self._keepers:
                self._remove_drafts()
                return f"`{self._keepers[nearest]}` was about to change the session's {nearest}"
            if event == "open" and args[2] & os.O_EXCL and not os.path.lexists(path):
                self._drafts.append(path)
        return None

    def _remove_drafts(self) -> None:
        """A library may have written the new version of a file beside the old one."""
        while self._drafts:
            with suppress(OSError):
                os.remove(self._drafts.pop())


def _mark(path: str) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        facts = os.stat(path)
        return (facts.st_mtime_ns, facts.st_size) if stat.S_ISREG(facts.st_mode) else None
    return None


def _as_path(value: object) -> str | None:
    if type(value) is str or type(value) is bytes or issubclass(type(value), os.PathLike):
        with suppress(Exception):
            text = os.fsdecode(value)  # type: ignore[arg-type]
            if 0 < len(text) < _LONGEST_PATH:
                return os.path.normcase(os.path.abspath(text))
    return None


def _written(event: str, args: tuple[Any, ...]) -> list[str]:
    places, start = EVENTS[event]
    if (event == "open" and not args[2] & _WRITES) or (start and args[start] != -1):
        return []
    paths = [p for p in (_as_path(args[n]) for n in places) if p and "__pycache__" not in p]
    return [path for path in paths if not (event == "os.mkdir" and os.path.isdir(path))]


def _folders_above(path: str) -> Iterator[str]:
    """Short of those that hold everybody's files."""
    common = [_as_path(p) or "" for p in (os.curdir, os.path.expanduser("~"), tempfile.tempdir)]
    while path != os.path.dirname(path):
        path = os.path.dirname(path)
        if path == os.path.dirname(path) or any(
            (folder + os.sep).startswith(path + os.sep) for folder in common
        ):
            return
        yield path


def _given(frame: FrameType) -> set[str] | None:
    """The paths that the user's code passed to the library. None if it is itself the writer."""
    if is_own_namespace(frame.f_globals):
        return None
    # A library may write from a thread of its own, while the code waits for it.
    main = sys._current_frames().get(threading.main_thread().ident or 0)
    call = _call_into_a_library(frame) or _call_into_a_library(main)
    if call is None:
        return set()
    names, more, keywords, values = inspect.getargvalues(call)
    arguments = [values.get(name) for name in [*names, more, keywords] if name]
    for value in list(arguments):
        if type(value) in (tuple, list, dict):
            arguments += dict.values(value) if type(value) is dict else value  # type: ignore[arg-type]
    # After `path = path or self.path`, an argument is no longer what the code gave.
    steps = dis.get_instructions(call.f_code)
    rebound = [
        values.get(s.argval) for s in steps if s.opname == "STORE_FAST" and s.argval in names
    ]
    kept = attributes(values.get("self")).values()
    doubtful = set(map(_as_path, rebound)).intersection(map(_as_path, kept))
    # An `HDFStore` passes for a path too, but it is one that the store keeps.
    paths = (_as_path(value) for value in arguments if issubclass(type(value), _PATHS))
    return set(filter(None, paths)) - doubtful


def _call_into_a_library(frame: FrameType | None) -> FrameType | None:
    while frame and frame.f_back:
        if is_own_namespace(frame.f_back.f_globals):
            return frame
        frame = frame.f_back
    return None


def _kept(reach: Reach) -> Iterator[tuple[str, str | None]]:
    keepers: dict[object, object] = {}
    for cls, group in reach.groups():
        is_a_librarys = any(module_of(b) != "builtins" and not is_own_class(b) for b in mro(cls))
        if is_a_librarys and not issubclass(cls, (PurePath, type)):
            for value in group:
                held = attributes(value).values()
                keepers.update((x, value) for x in held if issubclass(type(x), _PATHS))
    paths = ((_as_path(text), keeper) for text, keeper in keepers.items())
    return ((path, reach.variable_of(keeper)) for path, keeper in paths if path)
