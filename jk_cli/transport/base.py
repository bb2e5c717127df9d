"""What the client needs from any route to a kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jk_cli.transport.wire import Message

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Grant


class Transport:
    """One connection, used by one thread at a time."""

    # The process behind the kernel, when it had to be looked up and was found.
    pid: int | None = None
    # Some kernels exit on a badly signed message, and this one's key could not be checked.
    key_is_a_risk = False

    def send(self, channel: str, message: Message) -> None:
        raise NotImplementedError

    def receive(self, seconds: float) -> Message | None:
        """The next message, or None. Raises `KernelDead` or `ConnectionLost`."""
        raise NotImplementedError

    def follow_iopub(self, follow: bool) -> None:
        """Start or stop receiving what the kernel publishes."""
        raise NotImplementedError

    def confirm_key(self) -> bool:
        """For a silent kernel: whether our key is known to be right. Raises if it is wrong."""
        raise NotImplementedError

    def shows_life(self) -> bool:
        """Whether the kernel's process responds at all, even with the GIL held."""
        raise NotImplementedError

    def interrupt(self) -> bool:
        """Interrupt from outside the kernel. False if there is no such route."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class Target:
    """A kernel that the caller has chosen."""

    # The same at every call, and across restarts. It files the journal, and holds no secret.
    identity: str
    # The command-line options that choose this kernel again.
    arguments: list[str]
    # jk started it, so every cell in it is the caller's own.
    owned = False
    # Warnings for the next result, such as "the kernel had expired".
    notes: tuple[str, ...] = ()
    # The user is asking, from Spyder's window, so no level of access applies.
    by_user = False
    # The caller named no kernel, and this is the one that was shared.
    is_unnamed_choice = False

    def grant(self) -> Grant | None:
        """The access that this machine has on record for it."""
        return None

    def move(self) -> str | None:
        """Says, once, that the same command used to reach another session."""
        return None

    def open(self, seconds: float, may_be_starting: bool) -> Transport:
        raise NotImplementedError
