"""Finds out who is at the other end of a transport, and whether it is free."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from jk_cli import storage
from jk_cli.client import guest_source
from jk_cli.errors import KernelDead, KernelUnreachable, UnsupportedKernel, WrongKey
from jk_cli.transport import wire
from jk_cli.transport.base import Target
from jk_cli.transport.wire import Message

# An idle kernel answers on the shell channel well within this.
SHELL_SECONDS = 0.015
SILENCE_SECONDS = 0.5
STRANGER_SECONDS = 10
RESTARTED = "The kernel has restarted since the last jk call, so its earlier variables are gone."


class Deadline:
    def __init__(self, seconds: float, cancelled: Callable[[], bool] | None = None) -> None:
        self.seconds = seconds
        self.cancelled = cancelled
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def within(self, seconds: float) -> Deadline:
        return Deadline(min(seconds, self.left), self.cancelled)


def seen_file(identity: str) -> str:
    """Holds which process last answered for a kernel, so that a restart can be noticed."""
    return storage.path("seen", storage.digest(identity) + ".json")


class Conversation:
    def __init__(self, target: Target, seconds: float, probing: bool = False) -> None:
        self._seen_file = seen_file(target.identity)
        self._seen = storage.read_json(self._seen_file)
        self.transport = target.open(seconds, may_be_starting=not (self._seen or probing))
        self._session, self._probing = wire.new_id(), probing
        self.instance: str | None = None
        self.info: dict[str, Any] = {}
        # The guest's last hello, if it is installed.
        self.guest: dict[str, Any] | None = None
        # When the kernel was last seen free: on our clock, and on its own.
        self.free_at = (0.0, 0.0)
        self.control_answers = False

    @property
    def is_ipython(self) -> bool:
        return bool(self.guest) or self.info.get("implementation") == "ipython"

    @property
    def language(self) -> str | None:
        return "python" if self.guest else self.info.get("language_info", {}).get("name")

    @property
    def was_seen(self) -> bool:
        return self._seen is not None

    def has_restarted(self) -> bool:
        """Whether this is another process than at the last call. True once per restart."""
        if self.instance in (None, self._seen and self._seen.get("instance")):
            return False
        on_record = storage.read_json(self._seen_file) or {}  # Another call may have told it.
        self.remember_process()
        return on_record.get("instance") not in (None, self.instance)

    def remember_process(self) -> None:
        """Later calls are compared with the one that has answered, if any has."""
        if self.instance is None:
            return
        self._seen = {"version": 1, "instance": self.instance}
        with suppress(OSError):
            storage.prune(storage.path("seen"), days=90, max_bytes=1 << 20, max_files=1000)
            storage.write_json(self._seen_file, self._seen)

    def send(self, channel: str, msg_type: str, content: dict[str, Any], msg_id: str = "") -> str:
        message = wire.new_message(msg_type, content, self._session)
        message["header"]["msg_id"] = msg_id = msg_id or message["header"]["msg_id"]
        self.transport.send(channel, message)
        return msg_id

    def send_to_guest(self, channel: str, content: dict[str, Any], msg_id: str = "") -> str:
        return self.send(channel, guest_source.package() + "_request", content, msg_id)

    def receive(self, deadline: Deadline, at_most: float = 0.1) -> Message | None:
        if deadline.cancelled and deadline.cancelled():
            raise KeyboardInterrupt
        return self.transport.receive(max(min(deadline.left, at_most), 0))

    def reply(self, msg_id: str, deadline: Deadline) -> dict[str, Any] | None:
        while deadline.left:
            message = self.receive(deadline)
            if message and answered_by(message) == msg_id:
                return dict(message["content"])
        return None

    def ask_guest(self, action: str, deadline: Deadline, **arguments: Any) -> dict[str, Any] | None:
        return self.reply(self.send_to_guest("control", {"action": action, **arguments}), deadline)

    def greet(self, deadline: Deadline, until_free: bool) -> bool:
        """Whether the kernel is free. If not `until_free`, return once it is known to be busy."""
        hello = {"jk": guest_source.package()}
        started = time.monotonic()
        on_shell, on_control = self.send("shell", "kernel_info_request", hello), None
        self.control_answers, key_checked, trusted = False, False, self.instance is not None
        while True:
            waited = time.monotonic() - started
            if on_control is None and waited >= SHELL_SECONDS:
                on_control = self.send("control", "kernel_info_request", hello)
            message = self.receive(deadline, 0.1 if on_control else SHELL_SECONDS - waited)
            if message and answered_by(message) in (on_shell, on_control or ""):
                self._note(message)
                if message["channel"] == "shell":
                    return True
                self.control_answers = True
                if not until_free:
                    if self.guest and self.guest["busy"]:
                        return False
                    deadline = deadline.within(0.3)  # Is the shell busy, or only slower?
            if not self.control_answers and (waited > SILENCE_SECONDS or not deadline.left):
                if not key_checked:
                    trusted = self.transport.confirm_key() or trusted or self.was_seen
                    key_checked = True
                self.check_process()
                if not trusted and (waited > STRANGER_SECONDS or not deadline.left):
                    self._blame_silence(waited)
                if trusted and not until_free:
                    return False
            if not deadline.left:
                return False

    def _note(self, reply: Message) -> None:
        session = reply["header"].get("session")
        # R echoes our session where ipykernel gives its own.
        self.instance = session if session != self._session else f"process {self.transport.pid}"
        if not (self.was_seen or self._probing):
            self.remember_process()  # Now, in case this very call ends the kernel.
        self.guest = reply["content"].get("jk")
        self.info = self.info if self.guest else reply["content"]
        if self.guest and reply["channel"] == "shell":
            self.free_at = (time.monotonic(), self.guest["clock"])

    def _blame_silence(self, waited: float) -> None:
        if waited < SILENCE_SECONDS:
            return
        if self.transport.shows_life():
            raise WrongKey(
                "The kernel's heartbeat answers, but it ignores our messages. The key is probably "
                "wrong: share the session again. Or a long C call holds Python's GIL: try again "
                "when it ends. Nothing was run."
            )
        raise KernelUnreachable(
            "The kernel accepts connections but answers nothing: it is hung, or is a busy kernel "
            "of a kind that cannot answer meanwhile. Nothing was run; try again later."
        )

    def check_process(self) -> None:
        """A dead kernel's sockets stay open while a child that it forked lives on."""
        if self.guest:
            from jk_cli.transport.diagnosis import has_ended

            if has_ended(self.guest["pid"], self.guest["host"]) and not self.transport.shows_life():
                raise KernelDead("The kernel's process has ended. Start it and share it again.")

    def request_guest(self) -> str:
        """Ask for the guest to be installed. It is harmless whenever the kernel gets to it."""
        time.sleep(0.01)  # Straight after a reply, it could be missed: see `guest/repairs.py`.
        return self.send("shell", "execute_request", guest_source.install_request())

    def install_guest(self, deadline: Deadline) -> None:
        if not self.is_ipython:
            raise UnsupportedKernel(
                f"This command works only in IPython kernels, and this one runs {self.language}. "
                "Use `jk exec` with code in its language."
            )
        reply = self.reply(self.request_guest(), deadline) or {}
        ignored = {"status": "error", "ename": "Error", "evalue": "it ignores user_expressions"}
        outcome = reply.get("user_expressions", {}).get("jk", ignored)
        if reply.get("status") == "ok" and outcome["status"] == "error":
            raise UnsupportedKernel(
                f"jk could not start inside this kernel ({outcome['ename']}: {outcome['evalue']}). "
                "It needs Python 3.8 and ipykernel 6, or newer."
            )


def answered_by(message: Message) -> str | None:
    """The id of the request that this message is the reply to."""
    return None if message["channel"] == "iopub" else message["parent_header"].get("msg_id")
