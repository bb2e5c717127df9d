"""Keeps each run's events in the kernel until a client collects them.

Clients pull events at their own pace. So a slow or absent reader loses nothing, and no
server's rate limit applies.
"""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
import time
from collections import OrderedDict
from typing import IO, Any

from .recorder import Recorder

MEMORY_BYTES = 1 << 18
CHUNK_BYTES = 1 << 20
RUN_BYTES = 256 << 20
TOTAL_BYTES = 512 << 20
RUNS_OF_EACH_KIND = 50
REMEMBERED_IDS = 2000


class Spool:
    """Append-only bytes: in memory while small, then in a nameless temporary file."""

    def __init__(self) -> None:
        self.limit: float = RUN_BYTES
        self.size = 0
        self.lost: str | None = None
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._lock = threading.RLock()
        self._pid = os.getpid()

    def append(self, line: bytes) -> None:
        if os.getpid() != self._pid:
            # A forked worker shares the file, and may have copied the lock while it was held.
            if self._file and not self._file.closed:
                self._file.write(line)
            return
        with self._lock:
            if self.lost:
                return
            self.size += len(line)
            if self.size > self.limit:
                self.lost = f"it passed the limit of {RUN_BYTES >> 20} MB for one run"
            elif self._file:
                self._store(self._file, line)
            else:
                self._memory += line
                if self.size > MEMORY_BYTES:
                    self.move_to_file()

    def move_to_file(self) -> None:
        with self._lock:
            if self._file:
                return
            try:
                file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
            except OSError as error:
                self.lost = f"the kernel could not store it ({error})"
                return
            if self._store(file, bytes(self._memory)):
                self._file, self._memory = file, bytearray()

    def _store(self, file: IO[bytes], data: bytes) -> bool:
        try:
            while data:
                data = data[file.write(data) :]
        except (OSError, ValueError) as error:
            self.lost = f"the kernel could not store it ({error})"
        return not data

    def read(self, offset: int) -> bytes:
        with self._lock:
            if not self._file:
                return bytes(self._memory[offset : offset + CHUNK_BYTES])
            if os.fstat(self._file.fileno()).st_size <= offset:
                return b""
            # A map has no file position for a forked writer to move.
            with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as view:
                return view[offset : offset + CHUNK_BYTES]

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()


class Run(Recorder):
    def __init__(self, request: dict[str, Any]) -> None:
        self.spool = Spool()
        super().__init__(self.spool.append)
        self.id: str = request["id"]
        self.op: str = request["op"]
        self.code: str | None = request["args"].get("code")
        self.awaited_later = bool(request.get("detach"))
        self.started = time.monotonic()
        self.done = threading.Event()

    def finish(self) -> None:
        if self.spool.lost:
            self.warn(f"The end of the output is missing: {self.spool.lost}.")
            self.outcome["incomplete"] = True
        self.outcome["seconds"] = time.monotonic() - self.started
        self.awaited_later |= self.outcome["seconds"] > 1
        self.done.set()

    def progress(self, offset: int) -> dict[str, Any]:
        done = self.done.is_set()  # Before the read, so that no last event is missed.
        chunk = self.spool.read(offset)
        more = len(chunk) == CHUNK_BYTES
        return {
            "state": "ended" if done else "started",
            "offset": offset,
            "events": chunk.decode(),
            "more": more,
            "outcome": self.outcome if done and not more else None,
        }


class Runs:
    """The recent runs. Quick calls never push out the long ones that `jk wait` is for."""

    def __init__(self) -> None:
        self._runs: OrderedDict[str, Run] = OrderedDict()
        self._gone: OrderedDict[str, str] = OrderedDict()

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs or run_id in self._gone

    def get(self, run_id: str) -> Run | None:
        return self._runs.get(run_id)

    def add(self, run: Run) -> None:
        counts, size = {True: 0, False: 0}, 0
        for old in reversed(list(self._runs.values())):
            counts[old.awaited_later] += 1
            size += old.spool.size
            too_many = counts[old.awaited_later] > RUNS_OF_EACH_KIND
            if old.done.is_set() and (too_many or size > TOTAL_BYTES):
                size -= old.spool.size
                self.forget(old.id, old.outcome["status"])
        self._runs[run.id] = run

    def forget(self, run_id: str, status: str) -> None:
        run = self._runs.pop(run_id, None)
        if run:
            run.spool.close()
        self._gone[run_id] = status
        if len(self._gone) > REMEMBERED_IDS:
            self._gone.popitem(last=False)

    def progress(self, run_id: str, offset: int) -> dict[str, Any]:
        run = self._runs.get(run_id)
        if run is None:
            status = self._gone.get(run_id, "withdrawn")
            if status == "withdrawn":
                return {"state": "not started"}
            return {"state": "forgotten", "ended": status}
        self._runs.move_to_end(run_id)
        return run.progress(offset)
