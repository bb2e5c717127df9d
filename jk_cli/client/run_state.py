"""What is known about one run, from the guest's replies alone. It does no I/O."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Outcome, Poll, Progress

# unsent -> sent -> started -> ending -> ended. "ending": it is over, and has more events to give.
# A sent run can turn out "void": it never started, and never will. "forgotten": it is over, and
# the kernel no longer keeps its events.
Phase = Literal["unsent", "sent", "started", "ending", "ended", "void", "forgotten"]


class RunState:
    def __init__(self, run_id: str, phase: Phase = "unsent") -> None:
        self.id = run_id
        self.phase: Phase = phase
        self.op: str | None = None
        self.outcome: Outcome | None = None
        self._offset = 0

    @property
    def started(self) -> bool | None:
        """None while there is no evidence either way."""
        return None if self.phase == "sent" else self.phase not in ("unsent", "void")

    @property
    def is_over(self) -> bool:
        """Whether there is nothing more to ask for."""
        return self.phase in ("ended", "void", "forgotten")

    def poll(self, action: Literal["progress", "watch", "withdraw"] = "progress") -> Poll:
        return {"action": action, "id": self.id, "offset": self._offset}

    def take(self, progress: Progress, is_final: bool = False) -> str:
        """Returns the new events. `is_final`: a run that has not started by now never will."""
        if self.is_over:
            return ""
        if progress["state"] == "not started":
            if is_final and self.phase == "sent":
                self.phase = "void"
            return ""
        # The shell's reply and a poll can overlap, and overtake each other.
        events = progress["events"][self._offset - progress["offset"] :]
        self._offset += len(events)
        self.op, self.outcome = progress["op"], progress["outcome"]
        if progress["state"] == "forgotten":
            self.phase = "forgotten"
        elif progress["state"] == "ended":
            self.phase = "ended" if self.outcome else "ending"
        elif self.phase != "ending":
            self.phase = "started"
        return events
