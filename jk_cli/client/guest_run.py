"""Starts a run in the guest, and pulls its events."""

from __future__ import annotations

import time
from typing import Any

from jk_cli.client.collector import Collector
from jk_cli.client.conversation import Conversation, Deadline, answered_by
from jk_cli.errors import UnknownRun

# A request that waits longer than this in the kernel's queue is void, and we send it again.
# So a client that gave up, or was killed, leaves nothing that could run later.
LEASE_SECONDS = 1.0
RECENTLY_FREE_SECONDS = 0.1
FIRST_POLL_SECONDS = 0.03
SLOWEST_POLL_SECONDS = 0.2
LAST_WORD_SECONDS = 0.5


class GuestRun:
    def __init__(self, conversation: Conversation, collector: Collector) -> None:
        self.conversation = conversation
        self.collector = collector
        self.id = collector.result.msg_id
        self.sent = False
        self._void_at = 0.0
        self._offset = 0

    def start(self, request: dict[str, Any], deadline: Deadline, is_read: bool) -> None:
        """Run the request once the kernel is free. A read does not wait for that."""
        conversation, lease = self.conversation, LEASE_SECONDS
        request = {**request, "id": self.id}
        while deadline.left:
            if time.monotonic() - conversation.free_at[0] > RECENTLY_FREE_SECONDS:
                free = conversation.greet(deadline, until_free=not is_read)
                if not free and is_read and conversation.guest and conversation.control_answers:
                    request.pop("expires", None)
                    self.follow(deadline, read=request)
                    return
                if not free and is_read and conversation.control_answers:
                    free = conversation.greet(deadline, until_free=True)
                if not free:
                    continue
                if not conversation.guest:
                    conversation.install_guest(deadline)
                    continue
            request["expires"] = conversation.free_at[1] + min(lease, deadline.left)
            patience = deadline
            if request["op"] == "try":  # The guest ends a trial itself, and tells us.
                request["args"]["seconds"] = deadline.left
                patience = Deadline(deadline.left + 2, deadline.cancelled)
            self.sent, self._void_at = True, time.monotonic() + lease
            conversation.send_to_guest("shell", request, self.id)
            if self.follow(
                patience, read=request if is_read else None, detach=bool(request.get("detach"))
            ):
                return
            self.sent, lease = False, lease * 2
        self.collector.time_out(started=False)

    def follow(
        self, deadline: Deadline, read: dict[str, Any] | None = None, detach: bool = False
    ) -> bool:
        """Collect until the run ends or the time is up. False if its lease had run out."""
        conversation = self.conversation
        # Asking after a read also starts it, beside the cell that keeps it waiting.
        poll = {**read, "action": "read"} if read else {"action": "progress", "id": self.id}
        pause = FIRST_POLL_SECONDS
        poll_at, asked, ended = time.monotonic() + (pause if self.sent else 0), None, False
        while deadline.left or ended:
            now = time.monotonic()
            if asked is None and now >= poll_at:
                asked = conversation.send_to_guest("control", {**poll, "offset": self._offset})
            elif asked and now - poll_at > 0.3:
                conversation.check_process()
            wait = deadline if deadline.left else Deadline(1, deadline.cancelled)
            message = conversation.receive(wait, 0.1 if asked else poll_at - now)
            if message is None or answered_by(message) not in (self.id, asked or ""):
                ended = ended and now - poll_at < 5
                continue
            progress, on_shell = message["content"], message["channel"] == "shell"
            if on_shell:
                conversation.free_at = (0 if detach else time.monotonic(), progress["clock"])
            is_void = on_shell or (self.sent and poll_at > self._void_at)
            if progress["state"] == "not started" and is_void:
                return False
            if self._take(progress):
                return True
            if detach and self.collector.result.started:
                self.collector.result.status = "running"
                return True
            ended = progress["state"] == "ended"
            asked = asked if on_shell else None
            poll_at = time.monotonic() + (0 if progress.get("more") else pause)
            pause = min(pause * 1.2, SLOWEST_POLL_SECONDS)
        self.give_up()
        return True

    def _take(self, progress: dict[str, Any]) -> bool:
        """Returns whether the run is over."""
        if progress["state"] == "forgotten":
            raise UnknownRun(
                f"Run {self.id} ended with status {progress['ended']}, but the kernel no longer "
                "keeps its output. `jk log` shows what was recorded."
            )
        if progress["state"] == "not started":
            return False
        self.collector.result.started = True
        # The shell's reply and a poll can overlap.
        events = progress["events"][self._offset - progress["offset"] :]
        self._offset += len(events)
        self.collector.add_events(events)
        if progress["outcome"]:
            self.collector.end(progress["outcome"])
        return bool(progress["outcome"])

    def give_up(self) -> None:
        """Stop waiting, and find out for good whether the code has started."""
        conversation, collector = self.conversation, self.collector
        deadline = Deadline(LAST_WORD_SECONDS)
        progress = conversation.ask_guest("withdraw", deadline, id=self.id, offset=self._offset)
        if progress is None:
            conversation.check_process()
            collector.warn(
                "The kernel's heartbeat answers but Python does not: a long C call holds the GIL."
                if conversation.transport.shows_life()
                else "The kernel does not even answer its heartbeat: it is hung or suspended."
            )
            # The kernel was free just before we sent it, so it is our code that holds it.
            collector.time_out(started=self.sent or collector.result.started)
        elif not self._take(progress):
            collector.time_out(started=collector.result.started)

    def stop(self) -> None:
        """Interrupt this run and no other, or make sure that it never starts."""
        if not self.sent:
            self.collector.time_out(started=False)
            return
        reply = self.conversation.ask_guest("interrupt", Deadline(1), id=self.id, force=False)
        # It ends the run or withdraws it; either way the last word is the kernel's.
        if not (reply and reply["signalled"] and self.follow(Deadline(2))):
            self.give_up()
