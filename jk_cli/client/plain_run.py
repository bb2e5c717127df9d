"""Runs a cell with the standard protocol alone, for kernels that cannot host the guest."""

from __future__ import annotations

from typing import Any

from jk_cli.client.call import Call
from jk_cli.client.conversation import Conversation, answered_by
from jk_cli.client.deadline import Deadline

TRAILING_OUTPUT_SECONDS = 3


class PlainRun:
    def __init__(self, conversation: Conversation, call: Call) -> None:
        self.conversation, self.collector = conversation, call.collector
        self._run, self._deadline = call.run, call.deadline
        self._reply: dict[str, Any] | None = None
        self._error: dict[str, Any] = {}
        self._idle = False

    def start(self, code: str, silent: bool, store_history: bool) -> None:
        conversation, run, deadline = self.conversation, self._run, self._deadline
        conversation.transport.follow_iopub(True)
        try:
            if not self._subscribe(deadline):
                return
            content = {
                "code": code,
                "silent": silent,
                "store_history": store_history and not silent,
                "user_expressions": {},
                "allow_stdin": False,
                "stop_on_error": False,
            }
            run.phase = "sent"
            conversation.send("shell", "execute_request", content, run.id)
            try:
                self._follow(deadline)
            except KeyboardInterrupt:
                if run.started and self._reply is None and conversation.transport.interrupt():
                    self._follow(Deadline(2))
                raise
        finally:
            conversation.transport.follow_iopub(False)

    def _subscribe(self, deadline: Deadline) -> bool:
        """Wait until the kernel is free and its status reaches us: earlier output is dropped."""
        while deadline.left:
            asked = self.conversation.send("shell", "kernel_info_request", {})
            wait, answered, heard = deadline, False, False
            while wait.left:
                message = self.conversation.receive(wait)
                if message and message["channel"] == "iopub":
                    heard = True
                elif message and answered_by(message) == asked:
                    wait, answered = deadline.within(0.05), True
                if answered and heard:
                    return True
        return False

    def _follow(self, deadline: Deadline) -> None:
        collector = self.collector
        while deadline.left and not (self._reply and self._idle):
            message = self.conversation.receive(deadline)
            if not message or message["parent_header"].get("msg_id") != self._run.id:
                continue
            kind, content = message["header"]["msg_type"], message["content"]
            self._run.phase = "started"
            if message["channel"] == "shell":
                self._reply = content
                deadline = Deadline(TRAILING_OUTPUT_SECONDS, deadline.cancelled)
            elif kind == "status":
                self._idle = content["execution_state"] == "idle"
            elif kind == "error":
                self._error = self._error or content
            elif kind == "stream":
                collector.add(
                    "stderr" if content["name"] == "stderr" else "stdout", content["text"]
                )
            else:
                collector.add(kind, content)
            collector.flush()
        if self._reply:
            self._end(self._reply)
        elif not self._run.started:
            collector.warn("The request may be queued behind another cell, and run after it.")

    def _end(self, reply: dict[str, Any]) -> None:
        collector = self.collector
        if not self._idle:
            collector.warn("The kernel did not confirm the end of its output; some may be missing.")
        for payload in reply.get("payload") or []:
            if payload.get("source") == "page":
                collector.add("display_data", payload)
        outcome: Any = {**reply, **self._error} if reply["status"] == "error" else dict(reply)
        self._run.phase, self._run.outcome = "ended", outcome
        if reply["status"].startswith("abort"):
            # R gives this status to a cell that it interrupted, too.
            if reply.get("execution_count") is not None and reply["status"] == "abort":
                outcome.update(status="error", ename="KeyboardInterrupt", evalue="")
            else:
                self._run.phase, outcome["status"] = "void", "aborted"
        elif self.conversation.language == "bash" and str(outcome.get("evalue")).isdigit():
            outcome["evalue"] = f"the command exited with status {outcome['evalue']}"
