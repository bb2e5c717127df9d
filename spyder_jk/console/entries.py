"""What the Agent pane lists."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any


class Entry:
    # Of the request that it shows, if it shows one.
    id = ""

    def __init__(self) -> None:
        self.time = time.time()
        self.expanded = False
        # Raised at each change, so that the pane redraws only what it must.
        self.version = 0


class Notice(Entry):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text


class Reads(Entry):
    """Commands in a row that only looked at the session."""

    def __init__(self) -> None:
        super().__init__()
        self.commands: list[tuple[float, str]] = []


class Held(Entry):
    """A request that needs the user's approval, and has not started."""

    def __init__(self, request_id: str, op: str, code: str) -> None:
        super().__init__()
        self.id, self.op, self.code = request_id, op, code
        self.state = "waiting"
        self.reason = ""


class Edit(Entry):
    """A change to a buffer in the editor or, with no `diff`, why there was none."""

    def __init__(self, request_id: str, place: str, diff: str = "", refusal: str = "") -> None:
        super().__init__()
        self.id, self.place, self.diff, self.refusal = request_id, place, diff, refusal


class Run(Entry):
    def __init__(self, run_id: str, op: str, code: str) -> None:
        super().__init__()
        self.id, self.op, self.code = run_id, op, code
        self.status = "running"
        self.seconds: float | None = None
        self.execution_count: int | None = None
        self.ename: str | None = None
        # Pieces of ("stdout", "stderr", "error" or "note", text), in order.
        self.output: Sequence[tuple[str, str]] = ()
        self.images: Sequence[str] = ()
        self.changes = ""
        self.undoable = self.undone = False
        # The outputs and the error, as the journal has them.
        self.record: dict[str, Any] = {}

    @property
    def source(self) -> str:
        """The code, as a cell that does the same."""
        from jk_cli.render.notebook import source_of

        return source_of(self.as_journal_entry())

    def as_journal_entry(self) -> dict[str, Any]:
        fields = ("op", "code", "status", "execution_count", "undone")
        return {**{name: getattr(self, name) for name in fields}, **self.record}
