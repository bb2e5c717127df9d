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
from typing import IO

from ..operations import OPERATIONS
from ..protocol import Outcome, Progress, Start
from .recorder import Recorder

MEMORY_BYTES = 1 << 18
CHUNK_BYTES = 1 << 20
RUN_BYTES = 256 << 20
TOTAL_BYTES = 512 << 20
RUNS_OF_EACH_KIND = 50
REMEMBERED_IDS = 2000
# A caller asks for progress several times a second.
CALLER_SILENCE_SECONDS = 5
# An export's next piece may be slow to be asked for, on a poor network.
TRANSFER_SECONDS = 30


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
            file.seek(0, os.SEEK_END)  # On Windows, a map moves the position and `a` is no help.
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
            self.lost = self.lost or "the run is over"
            if self._file:
                self._file.close()


class Run(Recorder):
    def __init__(self, request: Start) -> None:
        self.spool = Spool()
        super().__init__(self.spool.append)
        self.id, self.operation = request["id"], OPERATIONS[request["op"]]
        self.code: str | None = request["args"].get("code")
        # The user's front end shows its input and its displays.
        self.is_a_cell = False
        self.awaited_later = request["detach"]
        self.started = self.caller_heard = time.monotonic()
        # When the caller stops waiting.
        self.deadline = self.started + request["seconds"]
        self.withdrawn = False
        self.done = threading.Event()

    def caller_is_gone(self, since: float = 0) -> bool:
        """`since` is a moment before which the caller could not have been heard."""
        silence = time.monotonic() - max(self.caller_heard, since)
        return self.withdrawn or silence > CALLER_SILENCE_SECONDS

    def share_with_fork(self) -> None:
        self.spool.move_to_file()

    def finish(self) -> None:
        if self.spool.lost:
            self.warn(f"The end of the output is missing: {self.spool.lost}.")
        self.outcome["seconds"] = time.monotonic() - self.started
        self.awaited_later |= self.outcome["seconds"] > 1
        self.done.set()

    def progress(self, offset: int) -> Progress:
        self.update_live_displays()
        done = self.done.is_set()  # Before the read, so that no last event is missed.
        chunk = self.spool.read(offset)
        more = len(chunk) == CHUNK_BYTES
        return {
            "kind": "progress",
            "state": "ended" if done else "started",
            "clock": time.monotonic(),
            "op": self.operation.name,
            "offset": offset,
            "events": chunk.decode(),
            "more": more,
            "outcome": self.outcome if done and not more else None,
        }


class Runs:
    """The recent runs. Quick calls never push out the long ones that `jk wait` is for."""

    def __init__(self, lock: threading.RLock) -> None:
        self._lock = lock
        self._runs: OrderedDict[str, Run] = OrderedDict()
        # What remains of each: its operation and how it ended, or None if it never started.
        self._gone: OrderedDict[str, tuple[str, Outcome] | None] = OrderedDict()

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs or run_id in self._gone

    def add(self, run: Run) -> None:
        counts, size = {True: 0, False: 0}, 0
        for old in reversed(list(self._runs.values())):
            if old.done.is_set() and not _is_a_transfer(old):
                counts[old.awaited_later] += 1
                size += old.spool.size
                if counts[old.awaited_later] > RUNS_OF_EACH_KIND or size > TOTAL_BYTES:
                    size -= old.spool.size
                    self._forget(old.id)
        self._runs[run.id] = run

    def _forget(self, run_id: str) -> None:
        run = self._runs.pop(run_id, None)
        if run:
            run.spool.close()
            self._gone[run_id] = run.operation.name, {"status": run.outcome["status"]}
        self._gone.setdefault(run_id, None)
        if len(self._gone) > REMEMBERED_IDS:
            self._gone.popitem(last=False)

    def withdraw(self, run_id: str) -> None:
        """The caller has stopped waiting. A run that has not started never will."""
        with self._lock:
            run = self._runs.get(run_id)
            if run:
                run.awaited_later = run.withdrawn = True
            else:
                self._forget(run_id)

    def discard_when_abandoned(self, run: Run) -> None:
        """An exported file must not stay in the kernel's temporary folder."""

        def watch() -> None:
            while run.id in self._runs and not run.withdrawn:
                if time.monotonic() - max(run.caller_heard, ended) > TRANSFER_SECONDS:
                    break
                time.sleep(0.1)
            with self._lock:
                self._forget(run.id)

        ended = time.monotonic()
        if _is_a_transfer(run):
            threading.Thread(target=watch, name="jk export", daemon=True).start()

    def progress(self, run_id: str, offset: int, from_caller: bool = True) -> Progress:
        with self._lock:
            run = self._runs.get(run_id)
            if run is None:
                op, outcome = self._gone.get(run_id) or (None, None)
                return {
                    "kind": "progress",
                    "state": "forgotten" if outcome else "not started",
                    "clock": time.monotonic(),
                    "op": op,
                    "offset": offset,
                    "events": "",
                    "more": False,
                    "outcome": outcome,
                }
            self._runs.move_to_end(run_id)
            if from_caller:
                run.caller_heard, run.withdrawn = time.monotonic(), False
            return run.progress(offset)


def _is_a_transfer(run: Run) -> bool:
    return run.operation.ends_with_caller and not run.operation.runs_code
