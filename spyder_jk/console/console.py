"""One of Spyder's consoles, followed through its kernel's restarts."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, QTimer, Signal

from jk_cli.errors import InvalidRequest
from spyder_jk.console.activity import Activity
from spyder_jk.console.entries import Edit
from spyder_jk.console.guest_link import GuestLink
from spyder_jk.console.requests import Requests
from spyder_jk.console.share import Share
from spyder_jk.editor.disk import FreshCode, unsaved_files
from spyder_jk.signals import connect

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Question

UNSAVED_MS = 500


class Console(QObject):
    sig_changed = Signal()
    # It is shared, and has a new kernel.
    sig_restarted = Signal(object)

    def __init__(self, shell: Any, plugin: Any) -> None:
        super().__init__()
        self.client = shell.ipyclient
        self.activity = Activity(lambda: self.link)
        self.requests = Requests(lambda: self.link, self.activity)
        self.share = Share(self)
        # What ends with the connection to the present kernel.
        self.undo_for_kernel = ExitStack()
        self._undo = ExitStack()
        self._shell, self._plugin = shell, plugin
        self._handler: Any = None
        self._process: str | None = None
        for part in (self.activity, self.requests, self.share):
            connect(self._undo, part.sig_changed, self.sig_changed)
        # A restart replaces the kernel's handler, and Spyder has no signal for that alone.
        connect(self._undo, shell.sig_kernel_is_ready, self.attach)
        connect(self._undo, shell.sig_prompt_ready, self.attach)
        # Spyder has no one signal for typing, saving, reverting and closing.
        self.unsaved: list[str] = []
        timer = QTimer(self, interval=UNSAVED_MS, timeout=self._note_unsaved)
        timer.start()
        self._undo.callback(timer.stop)
        FreshCode(plugin, self).install(self._undo, shell)
        self.attach()

    def _note_unsaved(self) -> None:
        now = unsaved_files(self._plugin.editor_stack()) if self.share.is_shared else []
        if now != self.unsaved:
            self.unsaved = now
            self.share.tell_kernel()

    def close(self) -> None:
        self._undo.close()
        self.share.close()
        self.undo_for_kernel.close()
        self._abandon()

    def leave_kernel(self) -> None:
        """The kernel lives on, and must not wait for a pane that has gone."""
        if self._handler and self._handler.kernel_client.control_channel.is_alive():
            self.link.ask({"action": "attach", "present": False, "unsaved": []})

    def attach(self) -> None:
        handler, previous = self._shell.kernel_handler, self._handler
        if handler is None or handler is previous:
            return
        undo = self.undo_for_kernel
        undo.close()
        self._handler, self.link = handler, GuestLink(handler.kernel_client)
        undo.callback(self.link.close)
        connect(undo, self.link.sig_activity, self._on_activity)
        connect(undo, self.link.sig_grant, self.share.adopt)
        connect(undo, self.link.sig_request, self.requests.add)
        connect(undo, self.link.sig_answered, self._on_answer)
        connect(undo, handler.kernel_client.hb_channel.kernel_died, self._abandon)
        # After a crash the handler stays, and is ready a second time.
        connect(undo, handler.sig_kernel_is_ready, self.link.install)
        self.link.install()
        self.share.record_again()
        if previous and previous.connection_file != handler.connection_file:
            self._process = None
            self._on_restart()

    def _on_activity(self, content: Any) -> None:
        self.requests.note_start(content["id"])
        self.activity.note(content)
        if content["op"] in ("editor", "edit"):
            answer = partial(self._answer_for_editor, content["id"], content["op"])
            self.link.ask({"action": "claim", "id": content["id"]}, answer)

    def _answer_for_editor(self, run_id: str, op: str, question: Question) -> None:
        from spyder_jk.editor import buffers

        args = question.get("args")
        if args is None:  # Its caller has left, or another console on this kernel has it.
            return
        report, refusal = {}, "Spyder failed part of the way. See `jk editor` for the buffer."
        try:
            carry_out: Any = buffers.edit if op == "edit" else buffers.describe
            report, refusal = carry_out(self._plugin.editor_stack(), **args), ""
        except InvalidRequest as error:
            refusal = str(error)
        finally:
            self._note_unsaved()
            self.link.ask({"action": "answer", "id": run_id, "report": report, "refusal": refusal})
        if op == "edit" and refusal:
            self.activity.put(Edit(run_id, os.path.basename(args["name"]), refusal=refusal))
        elif op == "edit":
            place = f"{os.path.basename(report['path'])}, line {report['line']}"
            self.activity.put(Edit(run_id, place, report["diff"]))

    def _on_answer(self, process: str) -> None:
        previous, self._process = self._process, process
        self.share.tell_kernel()
        if previous not in (None, process):
            self.share.record_again()  # A call may have found it dead, and unlisted it.
            self._on_restart()
        self.activity.resume()

    def _abandon(self, _seconds: float = 0) -> None:
        self.activity.abandon()
        self.requests.abandon()

    def _on_restart(self) -> None:
        self._abandon()
        if self.share.is_shared:
            self.sig_restarted.emit(self)

    def stop_agent(self, on_reply: Callable[[bool], None]) -> None:
        """Interrupt the agent's run. If it has just ended, the user's next cell is safe."""
        if run := self.activity.running:
            self.link.ask(
                {"action": "interrupt", "id": run.id, "force": False},
                lambda reply: on_reply(reply["kind"] == "interruption" and reply["signalled"]),
            )
