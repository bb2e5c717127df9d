"""Requests and replies over one connection, and what they have told us about the kernel."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from jk_cli import settings
from jk_cli.client import guest_source
from jk_cli.client.deadline import Deadline
from jk_cli.client.restarts import LastSeen
from jk_cli.errors import AccessDenied, GuestFault, KernelDead, NeedsApproval, UnsupportedKernel
from jk_cli.transport import wire
from jk_cli.transport.base import Target
from jk_cli.transport.wire import Message

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Hello, Request

# The guest answers on the control channel well within this.
CONTROL_SECONDS = 0.3


def answered_by(message: Message | None) -> str | None:
    """The id of the request that this message is the reply to."""
    if message is None or message["channel"] == "iopub":
        return None
    return message["parent_header"].get("msg_id")  # type: ignore[no-any-return]


def dropped_by_server(what: str) -> UnsupportedKernel:
    return UnsupportedKernel(
        f"The kernel answers, but {what} do not reach it. Nothing was run. A server drops them if "
        "it has `allowed_message_types` set: ask its administrator to lift that."
    )


class Conversation:
    def __init__(self, target: Target, seconds: float, probing: bool = False) -> None:
        self.last_seen = LastSeen(target.identity)
        may_be_starting = not (self.last_seen.instance or probing)
        self.transport = target.open(seconds, may_be_starting)
        self._session, self._probing = wire.new_session(), probing
        # New for each process that the kernel runs in.
        self.instance: str | None = None
        self.language: str | None = None
        # The guest's last hello, if it is installed.
        self.guest: Hello | None = None
        # When the kernel was last seen free: on our clock, and on its own.
        self.free_at = (float("-inf"), 0.0)
        # An unanswered request on control, when it was sent, and a hello sent after it.
        self._asked: tuple[str, float, str | None] | None = None
        # Sent with every request: the `grant` on record, and whether it is `by_user`.
        self.standing: dict[str, Any] = {}
        # Called at each answer to a hello. It may end the call by raising.
        self.on_hello: Callable[[], None] | None = None

    def begin(self, target: Target) -> None:
        """Before each call, since the user may have changed the access."""
        grant = target.grant()
        self.standing = {"by_user": True} if target.by_user else {"grant": grant} if grant else {}

    @property
    def level(self) -> str:
        grant = self.guest["grant"] if self.guest else self.standing.get("grant")
        return grant["level"] if grant and "by_user" not in self.standing else "full"

    def require(self, need: str, command: str) -> None:
        """The guest checks too. This is for a kernel that is busy, or has no guest."""
        if self.level != "full":
            from jk_cli.guest.levels import refusal

            if cause := refusal(self.level, need, command):
                raise AccessDenied(cause)

    def send(self, channel: str, kind: str, content: Mapping[str, Any], msg_id: str = "") -> str:
        message = wire.new_message(kind, content, self._session)
        message["header"]["msg_id"] = msg_id = msg_id or message["header"]["msg_id"]
        settings.debug(f"{channel} > {kind} {content.get('action', '')} {msg_id}")
        self.transport.send(channel, message)
        return msg_id

    def say_hello(self, channel: str) -> str:
        greeting = {"jk": guest_source.package(), "debug": settings.is_debugging()}
        return self.send(channel, "kernel_info_request", {**greeting, **self.standing})

    def note_hello(self, reply: Message) -> None:
        session, content = reply["header"].get("session"), reply["content"]
        # R echoes our session where ipykernel gives its own.
        self.instance = session if session != self._session else f"process {self.transport.pid}"
        if not (self.last_seen.instance or self._probing):
            self.last_seen.remember(self.instance)  # Now, in case this very call ends the kernel.
        self.guest = content if content.get("kind") == "hello" else None
        self.language = "python" if self.guest else content.get("language_info", {}).get("name")
        if self.guest and reply["channel"] == "shell":
            self.free_at = (time.monotonic(), self.guest["clock"])
        for fault in self.guest["log"] if self.guest else ():
            settings.debug(f"earlier, in the kernel, {fault}")
        if self.on_hello:
            self.on_hello()

    def send_to_guest(self, channel: str, request: Request, msg_id: str = "") -> str:
        content = {**request, **self.standing}
        msg_id = self.send(channel, guest_source.package() + "_request", content, msg_id)
        if channel == "control":
            self._asked = (msg_id, time.monotonic(), None)
        return msg_id

    def receive(self, deadline: Deadline, at_most: float = 0.1) -> Message | None:
        if deadline.cancelled and deadline.cancelled():
            raise KeyboardInterrupt
        message = self.transport.receive(max(min(deadline.left, at_most), 0))
        if self._asked:
            self._watch_control(answered_by(message), *self._asked)
        if message and answered_by(message):
            content = message["content"]
            kind = f"{content.get('kind', 'reply')} {content.get('state', '')}"
            settings.debug(f"{message['channel']} < {kind} {answered_by(message)}")
            if content.get("kind") == "fault":
                settings.debug(content["details"])
                raise GuestFault(content["error"])
            if content.get("kind") == "denied":
                raise (NeedsApproval if content["can_ask"] else AccessDenied)(content["error"])
        return message

    def _watch_control(
        self, answered: str | None, asked: str, asked_at: float, hello: str | None
    ) -> None:
        if answered == asked:
            self._asked = None
        elif hello and answered == hello:  # A channel keeps its order.
            raise dropped_by_server("jk's own messages")
        elif answered is None and time.monotonic() - asked_at > CONTROL_SECONDS:
            self.check_process()
            self._asked = (asked, time.monotonic(), hello or self.say_hello("control"))

    def discard_late_replies(self) -> None:
        self._asked = None
        while self.transport.receive(0):
            pass

    def reply(self, msg_id: str, deadline: Deadline) -> Any:
        """The reply's content, or None if it does not come in time."""
        while deadline.left:
            message = self.receive(deadline)
            if message and answered_by(message) == msg_id:
                return message["content"]
        return None

    def ask_guest(self, request: Request, deadline: Deadline) -> Any:
        return self.reply(self.send_to_guest("control", request), deadline)

    def check_process(self) -> None:
        """A dead kernel's sockets stay open while a child that it forked lives on."""
        if self.guest:
            from jk_cli.transport.diagnosis import has_ended

            if has_ended(self.guest["pid"], self.guest["host"]) and not self.transport.shows_life():
                raise KernelDead("The kernel's process has ended. Start it and share it again.")

    def explain_silence(self) -> str:
        """Why nothing answers on the control channel, as far as there is evidence."""
        from jk_cli.transport.diagnosis import is_computing

        if self.language == "python" and not self.transport.shows_life():
            return "The kernel does not even answer its heartbeat: it is hung or suspended."
        if self.guest and is_computing(self.guest["pid"], self.guest["host"]):
            return "The kernel computes, but Python does not answer: a long C call holds the GIL."
        return (
            "The kernel does not answer, and jk cannot tell why. It may be in a long C call, or "
            "be a kind of kernel that does not answer while it works."
        )
