"""One of Spyder's consoles, followed through its kernel's restarts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from qtpy.QtCore import QObject, Signal

from spyder_jk.console.activity import Activity
from spyder_jk.console.guest_link import GuestLink
from spyder_jk.signals import connect


class Console(QObject):
    sig_changed = Signal()
    # The kernel was shared, and another has taken its place.
    sig_restarted = Signal(object)

    def __init__(self, shell: Any) -> None:
        super().__init__()
        self.client = shell.ipyclient
        self.activity = Activity(lambda: self._link)
        # "private", "shared" or "restarted".
        self.sharing = "private"
        # What ends with the connection to the present kernel.
        self.undo_for_kernel = ExitStack()
        self._undo = ExitStack()
        self._shell = shell
        self._handler: Any = None
        self._process: str | None = None
        connect(self._undo, self.activity.sig_changed, self.sig_changed)
        # A restart replaces the kernel's handler, and Spyder has no signal for that alone.
        connect(self._undo, shell.sig_kernel_is_ready, self.attach)
        connect(self._undo, shell.sig_prompt_ready, self.attach)
        self.attach()

    def close(self) -> None:
        self._undo.close()
        self.undo_for_kernel.close()
        self.activity.abandon()

    def attach(self) -> None:
        handler, previous = self._shell.kernel_handler, self._handler
        if handler is None or handler is previous:
            return
        undo = self.undo_for_kernel
        undo.close()
        self._handler, self._link = handler, GuestLink(handler.kernel_client)
        undo.callback(self._link.close)
        connect(undo, self._link.sig_activity, self._on_activity)
        connect(undo, self._link.sig_answered, self._on_answer)
        connect(undo, handler.kernel_client.hb_channel.kernel_died, self._on_death)
        # After a crash the handler stays, and is ready a second time.
        connect(undo, handler.sig_kernel_is_ready, self._link.install)
        self._link.install()
        if previous and previous.connection_file != handler.connection_file:
            self._process = None
            self._on_restart()

    def _on_activity(self, content: Any) -> None:
        self.sharing = "shared"  # Perhaps through %jk_share.
        self.activity.note(content)

    def _on_answer(self, process: str) -> None:
        previous, self._process = self._process, process
        if previous not in (None, process):
            self._on_restart()
        self.activity.resume()

    def _on_death(self, _seconds: float) -> None:
        self.activity.abandon()

    def _on_restart(self) -> None:
        self.activity.abandon()
        if self.sharing == "shared":
            self.sharing = "restarted"
            self.sig_restarted.emit(self)
            self.sig_changed.emit()

    def mark_shared(self) -> None:
        self.sharing = "shared"
        self.sig_changed.emit()

    def stop_agent(self, on_reply: Callable[[bool], None]) -> None:
        """Interrupt the agent's run. If it has just ended, the user's next cell is safe."""
        if run := self.activity.running:
            self._link.ask(
                {"action": "interrupt", "id": run.id, "force": False},
                lambda reply: on_reply(reply["kind"] == "interruption" and reply["signalled"]),
            )
