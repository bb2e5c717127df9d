"""What was run in each kernel. One file per run, so that writers never meet."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Any

from jk_cli import storage
from jk_cli.client.result import Record, Result
from jk_cli.render.transcript import clip

VERSION = 1
DAYS = 30
ENTRIES_PER_KERNEL = 2000
BYTES_PER_KERNEL = 32 << 20
KERNELS = 200
TEXT_CHARS = 10_000
LIST_ITEMS = 50
# "unknown": no jk has seen how it ended.
UNFINISHED = ("running", "unknown")


def clipped_output(result: Result) -> dict[str, Any]:
    """What an entry keeps of a run's output and error."""
    outputs = [
        {
            "output_type": output.output_type,
            "text": clip(output.text or "", TEXT_CHARS),
            "path": output.get("path"),
        }
        for output in result.outputs[-LIST_ITEMS:]
    ]
    return {
        "stdout": clip(result.stdout, TEXT_CHARS),
        "stderr": clip(result.stderr, TEXT_CHARS),
        "outputs": outputs,
        "ename": result.ename,
        "evalue": result.evalue and clip(result.evalue, TEXT_CHARS),
        "traceback": clip("\n".join(result.traceback), TEXT_CHARS).splitlines(),
    }


class Journal:
    """Writing never raises: a full disk must not fail a run."""

    def __init__(self, identity: str) -> None:
        self._folder = storage.path("journal", storage.digest(identity))

    def _file(self, run_id: str) -> str:
        return os.path.join(self._folder, f"{run_id}.json")

    def begin(self, run_id: str, op: str, code: str) -> dict[str, Any]:
        """Note a run before it is sent, in case this process does not live to see it end."""
        entry = {"version": VERSION, "id": run_id, "time": time.time(), "op": op, "code": code}
        with suppress(OSError):
            if not os.path.isdir(self._folder):
                _prune_kernels()
            elif int(run_id[-2:], 16) < 4:  # One run in 64 pays for the tidying.
                storage.prune(
                    self._folder,
                    days=DAYS,
                    max_bytes=BYTES_PER_KERNEL,
                    max_files=ENTRIES_PER_KERNEL,
                )
            storage.write_json(self._file(run_id), {**entry, "status": "unknown"})
        return entry

    def _save(self, entry: dict[str, Any]) -> None:
        with suppress(OSError):
            storage.write_json(self._file(entry["id"]), entry)

    def end(self, entry: dict[str, Any], result: Result, seconds: float | None = None) -> None:
        if result.started is False:
            self.discard(entry["id"])
            return
        awaited = "running" if result.started else "unknown"
        outcome = {
            "status": awaited if result.can_be_awaited else result.status,
            "execution_count": result.execution_count,
            "seconds": seconds or result.elapsed_seconds,
            **clipped_output(result),
            "changes": result.changes[:LIST_ITEMS],
            "changed_nothing": result.status in ("ok", "error")
            and result.undoable
            and not (result.changes or result.unchecked),
        }
        self._save({**entry, **outcome})

    def mark_undone(self, run_ids: list[str]) -> None:
        for entry in filter(None, map(self.entry, run_ids)):
            self._save({**entry, "undone": True})

    def lose(self, entry: dict[str, Any]) -> None:
        """Its kernel has gone, and nobody saw whether it ended first."""
        self._save({**{k: v for k, v in entry.items() if k != "seconds"}, "status": "unknown"})

    def discard(self, run_id: str) -> None:
        storage.remove(self._file(run_id))

    def entry(self, run_id: str) -> dict[str, Any] | None:
        return storage.read_json(self._file(run_id))

    def entries(self) -> list[Record]:
        documents = map(storage.read_json, storage.json_files(self._folder))
        return [Record(entry) for entry in documents if entry and entry.get("version") == VERSION]


def _prune_kernels() -> None:
    root = storage.path("journal")
    folders = sorted(os.scandir(root), key=os.path.getmtime) if os.path.isdir(root) else []
    for index, folder in enumerate(reversed(folders)):
        if index >= KERNELS or time.time() - os.path.getmtime(folder) > DAYS * storage.DAY:
            storage.prune(folder.path, days=0, max_bytes=0, max_files=0)
            with suppress(OSError):
                os.rmdir(folder)
