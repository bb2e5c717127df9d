"""Cuts what a fork on Linux still shares with the session: descriptors, and mapped memory."""

from __future__ import annotations

import ctypes
import io
import mmap
import os
import stat
import sys
import tempfile
from contextlib import suppress
from typing import Any, Iterator

from ..reach import Reach

# Of files that are open for both reading and writing. The rest can only be read.
COPIED_FILE_BYTES = 64 << 20
# Shared memory beyond this size is copied only if the code reaches some.
COPIED_MEMORY_BYTES = 1 << 20
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000
_MEMORY_DEVICES = 1  # The major number of /dev/null, /dev/zero and /dev/urandom.
# Their objects keep what is written in caches that we cannot see into.
_CACHING_LIBRARIES = [("h5py._hl.base", "HLObject"), ("tables.file", "File")]
_CACHING_LIBRARIES += [("netCDF4._netCDF4", "Dataset"), ("netCDF4._netCDF4", "Variable")]
_COMPRESSORS = [("gzip", "GzipFile"), ("bz2", "BZ2File"), ("lzma", "LZMAFile")]
_FAILED_WRITES = ("Bad file descriptor", "disk I/O error", "readonly database")
_FAILED_LOCKS = ("Could not set lock", "unable to lock file", "database is locked")


def held_back(what: str) -> str:
    return f"A write to {what} was held back: a trial cannot write to what the session has open."


def may_be_held_back(name: str | None) -> str:
    return f"`{name}` is open for writing. Anything written to it stayed in the trial."


def doubts_about(error: str) -> Iterator[str]:
    if any(text in error for text in _FAILED_WRITES):
        yield (
            "This error may be the trial's alone: it cannot write to a file, or use a "
            "connection, that the session has open. Open a new one, or use `jk exec`."
        )
    if any(text in error for text in _FAILED_LOCKS):
        yield "This error may be the trial's alone, if the session has the file open."


class Files:
    """Gives each inherited descriptor a stand-in, and afterwards tells which were written to."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._buffers = reach.instances("_io", "_IOBase")
        self._caches = [x for kind in _CACHING_LIBRARIES for x in reach.instances(*kind)]
        self._databases = {c: _changes(c) for c in reach.instances("sqlite3", "Connection")}
        self._room = COPIED_FILE_BYTES if self._buffers or self._caches or self._databases else 0
        self._stand_ins: list[tuple[str, int]] = []
        self._has_writable_data = False
        # A descriptor for each file, by its inode and path.
        self.readable: dict[tuple[int, str], int] = {}
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            if descriptor > 2 and os.path.lexists(f"/proc/self/fd/{descriptor}"):
                self._replace(descriptor)
        self._stand_ins = [(path, os.dup(descriptor)) for path, descriptor in self._stand_ins]
        # What the session has buffered is no write of the trial's, unless the code sends it.
        self._mark_unwritten()
        self._flush()
        if not reach.words & {"flush", "close"}:
            self._mark_unwritten()

    def _replace(self, descriptor: int) -> None:
        facts = os.fstat(descriptor)
        is_harmless = stat.S_ISCHR(facts.st_mode) and os.major(facts.st_rdev) == _MEMORY_DEVICES
        if is_harmless:
            return
        own = None
        if stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode):
            with suppress(OSError):
                own = self._reopen(descriptor, facts)
        if own is None:
            own = os.open(os.devnull, os.O_PATH)  # It can be neither read nor written.
        os.dup2(own, descriptor, os.get_inheritable(descriptor))
        os.close(own)

    def _reopen(self, descriptor: int, facts: os.stat_result) -> int:
        """Even a read through the old one would move the user's place in the file."""
        import fcntl

        source = f"/proc/self/fd/{descriptor}"
        path, flags = os.readlink(source), fcntl.fcntl(descriptor, fcntl.F_GETFL)
        access, size = flags & os.O_ACCMODE, facts.st_size
        if is_sqlites_index(path):
            own = os.open(source, access)
        elif access == os.O_RDONLY or (access == os.O_RDWR and _is_sqlites(descriptor, path)):
            # SQLite must see the real locks, or it takes a live journal for a leftover.
            own = os.open(source, os.O_RDONLY)
        elif access == os.O_RDWR and size > self._room:
            self._has_writable_data |= _is_hdf_or_netcdf(descriptor, path)
            own = os.open(source, os.O_RDONLY)
        else:
            with _scratch_file() as scratch:
                if access == os.O_RDWR:
                    self._has_writable_data |= _is_hdf_or_netcdf(descriptor, path)
                    self._room -= size
                    os.sendfile(scratch.fileno(), descriptor, 0, size)
                scratch.truncate(size)
                own = os.open(f"/proc/self/fd/{scratch.fileno()}", access | flags & os.O_APPEND)
            self._stand_ins.append((path, descriptor))
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
        if access != os.O_WRONLY:
            self.readable[facts.st_ino, path] = descriptor
        return own

    def _mark_unwritten(self) -> None:
        for _, descriptor in self._stand_ins:
            os.utime(descriptor, (0, 0))

    def _flush(self) -> list[Any]:
        """Returns the files that could not be flushed."""
        failed = []
        ctypes.CDLL(None).fflush(None)
        for file in self._buffers:
            if type(file) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
                try:
                    file.flush()
                except OSError:
                    failed.append(file)
                except ValueError:  # It is closed.
                    pass
        return failed

    def remarks(self, error: str) -> Iterator[str]:
        name_of = self._reach.variable_of
        yield from (held_back(f"`{name_of(file)}`") for file in self._flush())
        yield from (held_back(path) for path, own in self._stand_ins if os.fstat(own).st_mtime)
        for database, changes in self._databases.items():
            if changes is not None and _changes(database) not in (None, changes):
                yield held_back(f"`{name_of(database)}`")
        if self._caches and self._has_writable_data:
            yield may_be_held_back(name_of(self._caches[0]))
        for file in [x for kind in _COMPRESSORS for x in self._reach.instances(*kind)]:
            if not file.closed and file.writable():
                yield may_be_held_back(name_of(file))
        yield from doubts_about(error)

    def open_transaction(self) -> str | None:
        """SQLite ends one by deleting its journal by name, which no stand-in can prevent."""
        for database, changes in self._databases.items():
            if changes is not None and database.in_transaction:
                return self._reach.variable_of(database)
        return None


def _scratch_file() -> Any:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("jk"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def _is_hdf_or_netcdf(descriptor: int, path: str) -> bool:
    """A new one may have no header yet."""
    has_header = os.pread(descriptor, 4, 0).startswith((b"\x89HDF", b"CDF"))
    return has_header or os.path.splitext(path)[1].startswith((".h", ".nc"))


def _is_sqlites(descriptor: int, path: str) -> bool:
    header = os.pread(descriptor, 15, 0)
    has_journal = any(os.path.exists(path + suffix) for suffix in ("-journal", "-wal"))
    return header == b"SQLite format 3" or has_journal or path.endswith(("-journal", "-wal"))


def is_sqlites_index(path: str) -> bool:
    """All processes must share it: a new connection with a private one would corrupt the data."""
    return path.endswith("-shm") and os.path.exists(path[:-4] + "-wal")


def _changes(database: Any) -> int | None:
    """How many rows a connection has changed. None if it is closed, or lives in memory."""
    sqlite3 = sys.modules["_sqlite3"]
    try:
        changes: int = database.total_changes
    except sqlite3.Error:
        return None
    with suppress(sqlite3.Error):
        if not any(row[2] for row in sqlite3.Cursor(database).execute("pragma database_list")):
            return None
    return changes


def stop_sharing_memory(reach: Reach, readable: dict[tuple[int, str], int]) -> None:
    """Every writable shared mapping becomes our own, or failing that read-only."""
    libc = ctypes.CDLL(None)
    address, length = ctypes.c_void_p, ctypes.c_size_t
    libc.mmap.argtypes = [address, length, *[ctypes.c_int] * 3, ctypes.c_long]
    libc.mmap.restype = address
    libc.mprotect.argtypes = [address, length, ctypes.c_int]
    access, is_reached = mmap.PROT_READ | mmap.PROT_WRITE, bool(reach.instances("mmap", "mmap"))
    with open("/proc/self/maps", "rb") as maps:
        shared = [os.fsdecode(line) for line in maps.read().splitlines() if b" rw-s " in line]
    for line in shared:
        span, _, offset, _, inode, *rest = line.split(None, 5)
        start, end = (int(part, 16) for part in span.split("-"))
        path, size = "".join(rest), end - start
        if is_sqlites_index(path):
            continue
        descriptor = readable.get((int(inode), path))
        is_memory = path.startswith(("/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"))
        is_small = size <= COPIED_FILE_BYTES or descriptor is None
        if is_memory and (size <= COPIED_MEMORY_BYTES or (is_reached and is_small)):
            contents = bytes((ctypes.c_char * size).from_address(start))
            # Shared anew, with any workers that the trial starts.
            flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | _MAP_FIXED
            if libc.mmap(start, size, access, flags, -1, 0) == start:
                ctypes.memmove(start, contents, size)
                continue
        elif descriptor is not None:
            flags = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
            if libc.mmap(start, size, access, flags, descriptor, int(offset, 16)) == start:
                continue
        libc.mprotect(start, size, mmap.PROT_READ)


def writable_maps(reach: Reach) -> list[Any]:
    return [a for a in reach.instances("numpy", "memmap") if vars(a).get("mode") in ("r+", "w+")]


def protect_mapped_files(reach: Reach) -> list[str]:
    """Returns a warning for each map that the code could write to."""
    for array in writable_maps(reach) if "mode" not in reach.words else ():
        array.mode = "c"  # joblib's workers open the file by name, in this mode.
    maps = [m for m in reach.instances("mmap", "mmap") if not (m.closed or memoryview(m).readonly)]
    return [may_be_held_back(reach.variable_of(memory)) for memory in maps]
