"""Runs a cell with the standard protocol alone, for kernels that cannot host the guest."""

from __future__ import annotations

from typing import Any

from jk_cli.client.collector import Collector
from jk_cli.client.conversation import Conversation, Deadline, answered_by

TRAILING_OUTPUT_SECONDS = 3


class PlainRun:
    def __init__(self, conversation: Conversation, collector: Collector) -> None:
        self.conversation = conversation
        self.collector = collector
        self._reply: dict[str, Any] | None = None
        self._error: dict[str, Any] = {}
        self._idle = False

    def start(self, code: str, silent: bool, store_history: bool, deadline: Deadline) -> None:
        conversation, result = self.conversation, self.collector.result
        conversation.transport.follow_iopub(True)
        try:
            if not self._subscribe(deadline):
                self.collector.time_out(started=False)
                return
            content = {
                "code": code,
                "silent": silent,
                "store_history": store_history and not silent,
                "user_expressions": {},
                "allow_stdin": False,
                "stop_on_error": False,
            }
            conversation.send("shell", "execute_request", content, result.msg_id)
            try:
                self._follow(deadline)
            except KeyboardInterrupt:
                if result.started and self._reply is None and conversation.transport.interrupt():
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
            if not message or message["parent_header"].get("msg_id") != collector.result.msg_id:
                continue
            kind, content = message["header"]["msg_type"], message["content"]
            collector.result.started = True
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
        if self._reply is None:
            if not collector.result.started:
                collector.warn("Another client's cell got in first; this code is queued behind it.")
            collector.time_out(started=True)
        else:
            self._end(self._reply)

    def _end(self, reply: dict[str, Any]) -> None:
        collector = self.collector
        if not self._idle:
            collector.warn("The kernel did not confirm the end of its output; some may be missing.")
        for payload in reply.get("payload") or []:
            if payload.get("source") == "page":
                collector.add("display_data", payload)
        outcome = {**reply, **self._error} if reply["status"] == "error" else dict(reply)
        if reply["status"].startswith("abort"):
            # R gives this status to a cell that it interrupted, too.
            ran = reply.get("execution_count") is not None and reply["status"] == "abort"
            interrupted = {"status": "error", "ename": "KeyboardInterrupt", "evalue": ""}
            outcome.update(interrupted if ran else {"status": "aborted"})
            collector.result.started = ran
        collector.end(outcome)
