"""Starts a run in the guest, and pulls its events."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from jk_cli.client import handshake
from jk_cli.client.call import Call
from jk_cli.client.conversation import Conversation, answered_by
from jk_cli.client.deadline import Deadline
from jk_cli.errors import InvalidRequest, UnknownRun

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Interruption, Progress, Start

# A request that waits longer than this in the kernel's queue is void, and we send it again.
# So a client that gave up, or was killed, leaves nothing that could run later.
LEASE_SECONDS = 1.0
RECENTLY_FREE_SECONDS = 0.1
FIRST_POLL_SECONDS = 0.03
SLOWEST_POLL_SECONDS = 0.2
LAST_WORD_SECONDS = 0.5
# For each further piece of a run that has ended, even past the timeout.
PIECE_SECONDS = 5


class GuestRun:
    def __init__(self, conversation: Conversation, call: Call) -> None:
        self._conversation, self._call, self._run = conversation, call, call.run
        # An onlooker's questions neither keep a trial going nor end it.
        self._is_onlooker = not call.operation.handler
        # When the request in the shell's queue becomes void, if there is one.
        self._void_at: float | None = None

    def _request(self, args: dict[str, Any], expires: float | None) -> Start:
        return {
            "action": "start",
            "id": self._run.id,
            "op": self._call.operation.name,
            "args": args,
            "expires": expires,
            "seconds": self._call.deadline.left,
            "detach": self._call.detach,
        }

    def start(self, args: dict[str, Any]) -> None:
        """Run it once the kernel is free. A read does not wait for that."""
        deadline, operation = self._call.deadline, self._call.operation
        if operation.uses_editor:
            self._start_in_window(args)
            return
        lease, is_read = LEASE_SECONDS, not operation.runs_code
        while deadline.left:
            channel, clock = self._opening(args)
            if channel is None:
                continue
            if channel == "control" and is_read:
                self._run.phase, self._void_at = "sent", None
                self.follow(deadline, self._request(args, expires=None))
                return
            request = self._request(args, clock + min(lease, deadline.left))
            self._run.phase, self._void_at = "sent", time.monotonic() + lease
            self._conversation.send_to_guest(channel, request, self._run.id)
            # The guest ends a trial itself at the timeout, and tells us.
            grace = 2 if operation.runs_code and operation.ends_with_caller else 0
            self.follow(
                Deadline(deadline.left + grace, deadline.cancelled), request if is_read else None
            )
            if self._run.started is not False:
                return
            self._run.phase, lease = "unsent", lease * 2

    def _opening(self, args: dict[str, Any]) -> tuple[str | None, float]:
        """The channel on which the run can start now, if there is one, and the kernel's clock."""
        conversation, call = self._conversation, self._call
        if time.monotonic() - conversation.free_at[0] <= RECENTLY_FREE_SECONDS:
            return "shell", conversation.free_at[1]
        is_read = not call.operation.runs_code
        must_be_free = not (is_read or call.operation.runs_when_paused)
        found = handshake.greet(conversation, call.deadline, until_free=must_be_free)
        guest = conversation.guest
        # A frame of the running cell will be gone by the time that the kernel is free.
        cannot_wait = is_read or bool(args.get("where") and not args["where"]["error"])
        if found == "free" and guest:
            return "shell", conversation.free_at[1]
        if found == "busy" and guest and not must_be_free and (cannot_wait or guest["paused"]):
            return "control", guest["clock"]
        if found == "free":
            handshake.install_guest(conversation, call.deadline)
        elif not must_be_free and (found == "busy" or not is_read):
            # The cell may yet stop in a debugger, which only the guest can tell.
            moment = call.deadline.within(LEASE_SECONDS) if guest else call.deadline
            handshake.greet(conversation, moment, until_free=True)
        return None, 0

    def _start_in_window(self, args: dict[str, Any]) -> None:
        """Spyder's plugin has put the guest in, and neither needs the kernel to be free."""
        conversation, deadline = self._conversation, self._call.deadline
        while handshake.greet(conversation, deadline, until_free=False) == "silent":
            if not deadline.left:
                return
        if not conversation.guest:
            from jk_cli.guest.window import NO_EDITOR

            raise InvalidRequest(NO_EDITOR)
        self._run.phase = "sent"
        self.follow(deadline, self._request(args, expires=None))

    def follow(self, deadline: Deadline, read: Start | None = None) -> None:
        """Collect until the run is over or the time is up."""
        conversation, run, pause = self._conversation, self._run, FIRST_POLL_SECONDS
        poll_at, asked = time.monotonic() + (pause if self._void_at else 0), ""
        while deadline.left and not run.is_over and not (self._call.detach and run.started):
            now = time.monotonic()
            if not asked and now >= poll_at:
                # Asking after a read also starts it, beside the cell that keeps it waiting.
                poll = run.poll("watch" if self._is_onlooker else "progress")
                asked = conversation.send_to_guest(
                    "control", read if read and not run.started else poll
                )
            message = conversation.receive(deadline, 0.1 if asked else poll_at - now)
            if message is None or answered_by(message) not in (run.id, asked):
                continue
            progress: Progress = message["content"]
            on_shell = message["channel"] == "shell"
            if on_shell and progress["state"] != "started":
                conversation.free_at = (time.monotonic(), progress["clock"])
            self._take(progress, is_final=on_shell or poll_at > (self._void_at or poll_at))
            if run.phase == "ending":
                deadline = Deadline(max(deadline.left, PIECE_SECONDS), deadline.cancelled)
            asked = asked if on_shell else ""
            poll_at = time.monotonic() + (0 if progress["more"] else pause)
            pause = min(pause * 1.2, SLOWEST_POLL_SECONDS)
        if self._call.detach and run.phase == "started":
            self._call.still_running = True
        elif not run.is_over or (run.started and self._call.operation.ends_with_caller):
            self.withdraw()

    def _take(self, progress: Progress, is_final: bool) -> None:
        run = self._run
        events = run.take(progress, is_final)
        if run.phase == "forgotten" and run.outcome:
            raise UnknownRun(
                f"Run {run.id} ended with status {run.outcome['status']}, but the kernel no longer "
                "keeps its output. `jk log` shows what was recorded."
            )
        self._call.collector.add_events(events)

    def withdraw(self) -> None:
        """Stop waiting, and find out for good whether the code has started."""
        conversation, was_over = self._conversation, self._run.is_over
        last = self._run.poll("watch" if self._is_onlooker else "withdraw")
        progress = conversation.ask_guest(last, Deadline(LAST_WORD_SECONDS))
        if progress:
            self._take(progress, is_final=True)
            self._call.still_running = self._run.phase == "started"
        elif not was_over:
            conversation.check_process()
            self._call.collector.warn(conversation.explain_silence())

    def stop(self) -> None:
        """Interrupt this run and no other, or make sure that it never starts."""
        if self._run.started is False or self._run.is_over:
            return
        reply: Interruption | None = self._conversation.ask_guest(
            {"action": "interrupt", "id": self._run.id, "force": False}, Deadline(1)
        )
        if reply and reply["signalled"]:
            self._call.detach = False
            self.follow(Deadline(2))
        else:
            self.withdraw()
