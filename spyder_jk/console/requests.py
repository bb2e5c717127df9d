"""What an agent waits to do in a console, until the user runs or refuses it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from qtpy.QtCore import QObject, QTimer, Signal

from spyder_jk.console.activity import Activity
from spyder_jk.console.entries import Held
from spyder_jk.console.guest_link import GuestLink

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Verdict

POLL_MS = 300


class Requests(QObject):
    sig_changed = Signal()
    sig_arrived = Signal()

    def __init__(self, link: Callable[[], GuestLink], activity: Activity) -> None:
        super().__init__()
        self._link, self._activity = link, activity
        # Those that may yet run, oldest first.
        self._open: dict[str, Held] = {}
        self._timer = QTimer(self, interval=POLL_MS, timeout=self._poll)

    @property
    def waiting(self) -> list[Held]:
        return [held for held in self._open.values() if held.state == "waiting"]

    def add(self, content: Any) -> None:
        self._open[content["id"]] = Held(content["id"], content["op"], content["code"])
        self._timer.start()
        self.sig_changed.emit()
        self.sig_arrived.emit()

    def note_start(self, run_id: str) -> None:
        if self._open.pop(run_id, None):
            self.sig_changed.emit()

    def decide(self, held: Held, state: Literal["approved", "refused"], reason: str = "") -> None:
        self._ask(held, state, reason)

    def _poll(self) -> None:
        for held in list(self._open.values()):
            self._ask(held, None, "")
        if not self._open:
            self._timer.stop()

    def _ask(self, held: Held, state: Literal["approved", "refused"] | None, reason: str) -> None:
        self._link().ask(
            {"action": "decide", "id": held.id, "state": state, "reason": reason},
            partial(self._take, held),
        )

    def _take(self, held: Held, verdict: Verdict) -> None:
        state = verdict.get("state", "lapsed")
        if held.id in self._open and state != held.state:
            held.state, held.reason = state, verdict.get("reason", "")
            if state != "approved":
                del self._open[held.id]
            self._activity.put(held)
            self.sig_changed.emit()

    def abandon(self) -> None:
        """The kernel is gone."""
        for held in list(self._open.values()):
            self._take(held, {"kind": "verdict", "state": "lapsed", "reason": ""})
