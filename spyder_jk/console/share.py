"""A console's share. It outlives the console's kernels, and each new one is told of it."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QObject, Signal

from jk_cli.errors import KernelClientError
from jk_cli.guest import levels

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Grant, Sharing
    from jk_cli.transport.base import Target


class Share(QObject):
    sig_changed = Signal()

    def __init__(self, console: Any) -> None:
        super().__init__()
        self._console = console
        self.grant: Grant | None = None
        self._target: Target | None = None
        # Sharing again after a stop must not give more than the user last chose.
        self._chosen: str | None = None

    @property
    def level(self) -> str | None:
        """None if it was never shared, and "none" once it is stopped."""
        return self.grant["level"] if self.grant else None

    @property
    def is_shared(self) -> bool:
        return self.level not in (None, "none")

    def choose(self, level: str) -> Target:
        """The user's own choice, which no command from outside can widen."""
        self._chosen = self._chosen if level == "none" else level
        return self._set(level, level)

    def renew(self, default: str) -> Target:
        """Share it, or go on sharing it as it is."""
        if self.grant and self.is_shared:
            return self._set(self.grant["level"], self.grant["ceiling"])
        return self.choose(self._chosen or default)

    def _set(self, level: str, ceiling: str) -> Target:
        from jk_cli.kernels.grants import new_name

        name = (self.grant and self.grant["name"]) or new_name("spyder")
        label = f"Spyder: {self._console.client.get_name()}"
        self.grant = levels.new_grant(level, ceiling, name, label)
        self.tell_kernel()  # First, so that a full disk cannot keep the user from stopping.
        self.sig_changed.emit()
        return self._record(self.grant)

    def _record(self, grant: Grant) -> Target:
        from jk_cli.kernels import grants
        from spyder_jk.sharing import route

        client = self._console.client
        self._target = grants.record(route.to_kernel(client), grant)
        if not client.is_remote():
            self._console.undo_for_kernel.callback(route.remove_private_file, client.kernel_handler)
        return self._target

    def record_again(self) -> None:
        """Lead the share's name to the present kernel."""
        if self.grant and self.grant["name"]:
            with suppress(KernelClientError):  # Sharing again says what is wrong.
                self._record(self.grant)

    def tell_kernel(self) -> None:
        def on_reply(reply: Sharing) -> None:
            if self.grant is None and reply.get("grant"):  # Shared before Spyder connected.
                self.adopt(reply["grant"])

        request = {"action": "attach", "present": True, "unsaved": self._console.unsaved}
        self._console.link.ask(request, on_reply, self.grant)

    def adopt(self, grant: Grant | None) -> None:
        """The kernel has the last word: `%jk_share` and `jk share` change the access too."""
        if grant != self.grant:
            self.grant = grant
            if grant and grant["ceiling"] != "none":
                self._chosen = grant["ceiling"]
            self.record_again()
            self.sig_changed.emit()

    def close(self) -> None:
        if self._target:
            from jk_cli.kernels import grants

            with suppress(KernelClientError):
                grants.unlist(self._target)
