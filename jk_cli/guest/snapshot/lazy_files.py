"""xarray reads a dataset's file only when asked, and opens it again if it has been closed."""

from __future__ import annotations

import glob
import os
import sys
from contextlib import contextmanager, suppress
from typing import Any, Iterable, Iterator

from ..inspect.static import attributes
from ..run.own_modules import names_in
from .facets import Facet

READERS = ("xarray.BaseNetCDF4Array", "xarray.ScipyArrayWrapper")


def may_replace_a_file(words: set[str]) -> bool:
    """That can fail while the file is open, so such code must not find it open because of us."""
    moves = words & {"os", "shutil"} and words & {"rename", "replace", "move", "remove"}
    return bool(moves or words & {"to_netcdf", "save_mfdataset", "unlink", "rmtree"})


def version_of(path: str) -> tuple[int, int, int] | None:
    with suppress(OSError):
        facts = os.stat(path)
        return facts.st_ino, facts.st_mtime_ns, facts.st_size
    return None


def was_replaced_while_open(path: str) -> bool:
    """Only Linux tells."""
    for descriptor in glob.glob("/proc/self/fd/*"):
        with suppress(OSError):
            if os.readlink(descriptor) == f"{os.path.realpath(path)} (deleted)":
                return True
    return False


@contextmanager
def closing_what_reopens() -> Iterator[None]:
    """A file that the user has closed must not be open again because the agent read from it."""
    manager = names_in(sys.modules.get("xarray.backends.file_manager"))
    files = manager.get("FILE_CACHE", {})
    closed = set()
    with suppress(Exception):  # These are xarray's private parts.
        closed = set(manager.get("REF_COUNTS", ())).difference(list(files))
    try:
        yield
    finally:
        for key in closed:
            with suppress(Exception):
                files.pop(key).close()


class LazyRead(Facet):
    """Data that is still in its file. The state is the store, its path and the file's version."""

    def read(self, obj: Any) -> Any:
        store = attributes(obj).get("datastore")
        opened_with = attributes(attributes(store).get("_manager")).get("_args") or [None]
        path = opened_with[0] if type(opened_with[0]) is str else ""
        return store, path, version_of(path)

    def children(self, state: Any) -> Iterable[Any]:
        return [state[0]]

    def differs(self, obj: Any, state: Any) -> bool:
        return False
