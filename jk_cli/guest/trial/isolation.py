"""Cuts what a fork on Linux still shares with the session: open files, and mapped memory."""

from __future__ import annotations

import ctypes
import mmap
import os
import stat
import sys
from contextlib import suppress

from ..inspect.figures import figure_managers

_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
# SQLite and LMDB coordinate writers through these, so a private copy could corrupt a database.
_LEFT_SHARED = ("-shm", ".mdb", "-lock")


def stop_sharing() -> None:
    _remap_privately(_reopen_descriptors())


def _reopen_descriptors() -> dict[tuple[int, str], int]:
    """Reading here would move the user's place in a file, or corrupt a connection of theirs.

    Returns the descriptors of the open files, by inode and path.
    """
    import fcntl

    files = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            mode, link = os.fstat(descriptor).st_mode, f"/proc/self/fd/{descriptor}"
            if stat.S_ISREG(mode):
                files[os.fstat(descriptor).st_ino, os.readlink(link)] = descriptor
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
                own = os.open(link, flags)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            elif descriptor in (1, 2) or stat.S_ISDIR(mode):
                continue
            else:
                own = os.open(os.devnull, os.O_RDONLY)
            os.dup2(own, descriptor)
            os.close(own)
    return files


def _remap_privately(files: dict[tuple[int, str], int]) -> None:
    """A write to a `numpy.memmap` or a `multiprocessing.Array` would change the user's too."""
    remap = ctypes.CDLL(None).mmap
    remap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    flags = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
    with open("/proc/self/maps", "rb") as maps:
        shared = [os.fsdecode(line).rstrip("\n") for line in maps if b" rw-s " in line]
    for line in shared:
        span, _, offset, _, inode, *path = line.split(None, 5)
        descriptor = files.get((int(inode), "".join(path)))
        if descriptor is not None and not line.endswith(_LEFT_SHARED):
            start, end = (int(address, 16) for address in span.split("-"))
            access = mmap.PROT_READ | mmap.PROT_WRITE
            remap(start, end - start, access, flags, descriptor, int(offset, 16))


def detach_from_screen() -> object:
    """In a fork: draw off screen. The result keeps the user's windows from being closed."""
    pyplot = sys.modules.get("matplotlib.pyplot")
    windows = dict(figure_managers())
    backend = pyplot.get_backend().lower() if pyplot else "agg"
    if pyplot and backend != "agg" and "inline" not in backend:
        figure_managers().clear()
        pyplot.switch_backend("agg")
    return windows
