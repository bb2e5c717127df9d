"""Talks to jk's guest over a console's own channels, without ever waiting.

A `jk_cli` client would need threads and a route of its own, and would use up the notice that
tells the agent of a restart.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from jk_cli.client import guest_source
from jk_cli.transport import wire
from jk_cli.transport.wire import Message
from spyder_jk.signals import connect

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Grant, Request


class GuestLink(QObject):
    # The contents of a `jk_activity`, a `jk_grant` and a `jk_request` message.
    sig_activity = Signal(object)
    sig_grant = Signal(object)
    sig_request = Signal(object)
    # The kernel has answered `install`. This gives an id that is new for each process.
    sig_answered = Signal(str)

    def __init__(self, kernel_client: Any) -> None:
        super().__init__()
        self._client = kernel_client
        self._session = wire.new_session()
        self._waiting: dict[str, Callable[[Message], None]] = {}
        self._installed = False
        self._undo = ExitStack()
        for name in ("iopub", "shell", "control"):
            channel = getattr(kernel_client, f"{name}_channel")
            slot = self._on_broadcast if name == "iopub" else self._on_reply
            connect(self._undo, channel.message_received, slot)

    def close(self) -> None:
        self._undo.close()
        self._waiting.clear()
        self._installed = False

    def install(self) -> None:
        """On the console's own channel, this is ahead of whatever the user runs next."""
        request = guest_source.install_request()
        self._send(self._client.shell_channel, "execute_request", request, self._on_installed)

    def _on_installed(self, reply: Message) -> None:
        if reply["content"]["status"] == "aborted":  # It was queued behind a cell that failed.
            self.install()
            return
        # Not by a hello: the console would take the answer for its own, and fail on it.
        content = reply["content"]
        was_tried = "jk" in (content.get("user_expressions") or {})
        self._installed = was_tried and guest_source.install_failure(content) is None
        self.sig_answered.emit(reply["header"]["session"])

    def ask(
        self,
        request: Request,
        on_reply: Callable[[Any], None] = lambda reply: None,
        grant: Grant | None = None,
    ) -> None:
        """The guest answers these whatever the kernel is running."""
        if self._installed:  # Otherwise the kernel would complain in the user's console.
            self._send(
                self._client.control_channel,
                f"{guest_source.package()}_request",
                {**request, "by_user": True, "grant": grant},
                lambda reply: on_reply(reply["content"]),
            )

    def _send(
        self,
        channel: Any,
        msg_type: str,
        content: Mapping[str, Any],
        on_reply: Callable[[Message], None],
    ) -> None:
        message = wire.new_message(msg_type, content, self._session)
        self._waiting[message["header"]["msg_id"]] = on_reply
        with suppress(ConnectionError):  # A WebSocket was cut. Spyder reconnects by itself.
            channel.send(message)

    def _on_reply(self, message: Message) -> None:
        on_reply = self._waiting.pop(message["parent_header"].get("msg_id"), None)
        if on_reply:
            on_reply(message)

    def _on_broadcast(self, message: Message) -> None:
        kind = message["header"]["msg_type"]
        if kind == "jk_activity":
            self.sig_activity.emit(message["content"])
        elif kind == "jk_grant":
            self.sig_grant.emit(message["content"])
        elif kind == "jk_request":
            self.sig_request.emit(message["content"])
