"""What jk has done in one console, kept up to date from the kernel."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal

from jk_cli.client.run_state import RunState
from jk_cli.guest.operations import OPERATIONS
from spyder_jk.console.entries import Entry, Notice, Reads, Run
from spyder_jk.console.guest_link import GuestLink

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Fault, Progress

POLL_MS = 100
HELD_AMONG_LAST = 50
# How much output is taken in before the window gets a turn.
SLICE_CHARS = 1 << 16
_WHY_NOT_SHOWN = {"forgotten": "it is no longer kept", "void": "another version of jk ran it"}


class _Reader:
    """Pulls one run's output, a piece at a time, so that a flood cannot outpace the window."""

    def __init__(self, run: Run) -> None:
        from spyder_jk.console.output import Output

        self.run, self.output = run, Output(run)
        self.state = RunState(run.id, "sent")
        self.asked = False
        # What has come and is not yet taken in.
        self.events = ""


class Activity(QObject):
    sig_changed = Signal()

    def __init__(self, link: Callable[[], GuestLink]) -> None:
        super().__init__()
        self.entries: list[Entry] = []
        self.running: Run | None = None
        self._link = link
        # Whether code has run, or a file was edited, since the user last looked at this console.
        self.is_unseen = False
        self._readers: dict[str, _Reader] = {}
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._poll)

    def _changed(self, entry: Entry) -> None:
        entry.version += 1
        self.sig_changed.emit()

    def note(self, content: Any) -> None:
        """Take a `jk_activity` message, which may be from another version of jk."""
        operation, status = OPERATIONS.get(content["op"]), content.get("status", "running")
        if operation and operation.changes_editor:
            return  # It is shown once it is done.
        if operation and not operation.runs_code:
            self._note_read(f"{operation.command} {content['code'][:200]}".strip())
        elif status == "running":
            self.running = Run(content["id"], content["op"], content["code"])
            self._readers[content["id"]] = _Reader(self.running)
            if not self._timer.isActive():
                self._timer.start()
            self.put(self.running)
        elif self.running and self.running.id == content["id"]:
            self._end(self.running, content)
            if content["id"] in self._readers:
                self._ask(self._readers[content["id"]])

    def put(self, entry: Entry) -> None:
        """In the place of what was shown of the same request while it was held."""
        recent = range(max(len(self.entries) - HELD_AMONG_LAST, 0), len(self.entries))
        index = next((i for i in recent if self.entries[i].id == entry.id), None)
        if index is None:
            self.entries.append(entry)
        else:
            entry.version, self.entries[index] = self.entries[index].version, entry
        self.is_unseen = True
        self._changed(entry)

    def _note_read(self, command: str) -> None:
        reads = self.entries[-1] if self.entries else None
        if not isinstance(reads, Reads):
            self.entries.append(reads := Reads())
        reads.commands.append((time.time(), command))
        self._changed(reads)

    def _end(self, run: Run, outcome: Mapping[str, Any]) -> None:
        run.status, run.ename = outcome["status"], outcome.get("ename")
        run.seconds = outcome.get("seconds")
        if self.running is run:
            self.running = None
        self._changed(run)

    def _poll(self) -> None:
        for reader in list(self._readers.values()):
            self._ask(reader)
        if not self._readers:
            self._timer.stop()

    def _ask(self, reader: _Reader) -> None:
        if not (reader.asked or reader.events):
            reader.asked = True
            self._link().ask(reader.state.poll("watch"), partial(self._take, reader))

    def _take(self, reader: _Reader, reply: Progress | Fault) -> None:
        run, reader.asked = reader.run, False
        if run.id not in self._readers:
            return
        if reply["kind"] == "progress":
            reader.events += reader.state.take(reply, is_final=True)
        why = reply["error"] if reply["kind"] == "fault" else _WHY_NOT_SHOWN.get(reader.state.phase)
        if why:
            run.output = [*run.output, ("note", f"The output is not shown: {why}.")]
            del self._readers[run.id]
            self._changed(run)
        else:
            self._take_slice(reader)

    def _take_slice(self, reader: _Reader) -> None:
        run = reader.run
        if run.id not in self._readers:
            return
        if reader.events:
            reader.output.take(reader.events[:SLICE_CHARS])
            reader.events = reader.events[SLICE_CHARS:]
            self._changed(run)
        if reader.events:
            QTimer.singleShot(1, partial(self._take_slice, reader))
        elif reader.state.outcome:
            reader.output.finish(reader.state.outcome)
            del self._readers[run.id]
            self._end(run, reader.state.outcome)
            undone = reader.state.outcome.get("undone", ())
            for earlier in (earlier for earlier in self.runs() if undone and earlier.id in undone):
                earlier.undoable, earlier.undone = False, True
                self._changed(earlier)

    def resume(self) -> None:
        """Ask again after a new connection, since replies on the old one are lost."""
        for reader in self._readers.values():
            reader.asked = False

    def abandon(self) -> None:
        """The kernel is gone."""
        self._readers.clear()
        for run in (run for run in self.runs() if run.undoable):
            run.undoable = False
            self._changed(run)
        if self.running:
            self._end(self.running, {"status": "dead"})

    def announce(self, text: str) -> None:
        self.entries.append(Notice(text))
        self.sig_changed.emit()

    def clear(self) -> None:
        # A new list, by which the pane knows to start afresh.
        self.entries = [self.running] if self.running else []
        self.sig_changed.emit()

    def runs(self) -> list[Run]:
        return [entry for entry in self.entries if isinstance(entry, Run)]
