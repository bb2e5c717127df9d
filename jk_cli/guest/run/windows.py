"""The calls to Windows that the standard library does not offer."""

from __future__ import annotations

import ctypes
import sys
from contextlib import contextmanager
from ctypes import byref, wintypes
from typing import Iterator

assert sys.platform == "win32"

# A copy of our own, since the user's code may have set types on the shared one.
_kernel32 = ctypes.WinDLL("kernel32")
_kernel32.OpenProcess.restype = _kernel32.CreateToolhelp32Snapshot.restype = wintypes.HANDLE

_TERMINATE, _DUPLICATE_HANDLE, _QUERY = 0x1, 0x40, 0x1000
_LIST_PROCESSES = 0x2
_SET_EVENT = 0x2


class _ProcessEntry(ctypes.Structure):
    _fields_ = (
        ("size", wintypes.DWORD),
        ("usage", wintypes.DWORD),
        ("pid", wintypes.DWORD),
        ("heap", ctypes.c_void_p),
        ("module", wintypes.DWORD),
        ("threads", wintypes.DWORD),
        ("parent", wintypes.DWORD),
        ("priority", wintypes.LONG),
        ("flags", wintypes.DWORD),
        ("program", wintypes.WCHAR * wintypes.MAX_PATH),
    )


@contextmanager
def _closing(value: int | None) -> Iterator[wintypes.HANDLE]:
    handle = wintypes.HANDLE(value)
    try:
        yield handle
    finally:
        _kernel32.CloseHandle(handle)


def _parents() -> dict[int, int]:
    parents, entry = {}, _ProcessEntry(size=ctypes.sizeof(_ProcessEntry))
    with _closing(_kernel32.CreateToolhelp32Snapshot(_LIST_PROCESSES, 0)) as listing:
        found = _kernel32.Process32FirstW(listing, byref(entry))
        while found:
            parents[entry.pid] = entry.parent
            found = _kernel32.Process32NextW(listing, byref(entry))
    return parents


def kill_tree(pid: int, not_before: int = 0) -> None:
    with _closing(_kernel32.OpenProcess(_TERMINATE | _QUERY, False, pid)) as process:
        started, *others = (ctypes.c_uint64() for _ in range(4))
        known = _kernel32.GetProcessTimes(process, *map(byref, (started, *others)))
        # One that is older than its parent is a stranger, whose parent once had that pid.
        if not known or started.value < not_before:
            return
        if pid != _kernel32.GetCurrentProcessId():
            _kernel32.TerminateProcess(process, 1)  # First, so that it starts no more children.
        for child, parent in _parents().items():
            if parent == pid:
                kill_tree(child, started.value)
        _kernel32.TerminateProcess(process, 1)


def is_in_a_job(pid: int) -> bool:
    answer = wintypes.BOOL()
    with _closing(_kernel32.OpenProcess(_QUERY, False, pid)) as process:
        _kernel32.IsProcessInJob(process, None, byref(answer))
    return bool(answer)


def set_event(pid: int, event: int) -> bool:
    """Set an event that another process holds a handle of."""
    us, copy = wintypes.HANDLE(-1), wintypes.HANDLE()
    with _closing(_kernel32.OpenProcess(_DUPLICATE_HANDLE, False, pid)) as process:
        theirs = wintypes.HANDLE(event)
        _kernel32.DuplicateHandle(process, theirs, us, byref(copy), _SET_EVENT, False, 0)
    with _closing(copy.value) as ours:
        return bool(_kernel32.SetEvent(ours))
