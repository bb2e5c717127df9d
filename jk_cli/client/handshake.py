"""Finds out whether a kernel is free, and puts the guest into it."""

from __future__ import annotations

import time
from typing import Literal

from jk_cli.client import guest_source
from jk_cli.client.conversation import Conversation, answered_by, dropped_by_server
from jk_cli.client.deadline import Deadline
from jk_cli.errors import KernelUnreachable, UnsupportedKernel, WrongKey

# An idle kernel answers on the shell channel well within this.
SHELL_SECONDS = 0.015
SILENCE_SECONDS = 0.5
STRANGER_SECONDS = 10

# Which channel answered: shell, only control, or neither.
Availability = Literal["free", "busy", "silent"]


class NotIPython(UnsupportedKernel):
    def __init__(self, language: str | None) -> None:
        super().__init__(
            f"This command works only in IPython kernels, and this {language} kernel is of another "
            "kind. Use `jk exec` with code in its language."
        )


def greet(conversation: Conversation, deadline: Deadline, until_free: bool) -> Availability:
    """If not `until_free`, return as soon as it is known not to be."""
    started = time.monotonic()
    on_shell, on_control = conversation.say_hello("shell"), ""
    found: Availability = "silent"
    key_is_right: bool | None = None
    while True:
        waited = time.monotonic() - started
        if not on_control and waited >= SHELL_SECONDS:
            on_control = conversation.say_hello("control")
        message = conversation.receive(deadline, 0.1 if on_control else SHELL_SECONDS - waited)
        if message and answered_by(message) in (on_shell, on_control):
            conversation.note_hello(message)
            if message["channel"] == "shell":
                return "free"
            found = "busy"
            if not until_free:  # Without the guest's word: is the shell busy, or only slower?
                is_sure = conversation.guest and conversation.guest["busy"]
                deadline = deadline.within(0 if is_sure else 0.3)
        if found == "silent" and (waited > SILENCE_SECONDS or not deadline.left):
            if key_is_right is None:
                known = conversation.instance or conversation.last_seen.instance
                key_is_right = conversation.transport.confirm_key() or bool(known)
            conversation.check_process()
            if key_is_right and not until_free:
                return found
            out_of_time = waited > STRANGER_SECONDS or not deadline.left
            if not key_is_right and out_of_time and waited > SILENCE_SECONDS:
                raise _blame_silence(conversation)
        if not deadline.left:
            return found


def _blame_silence(conversation: Conversation) -> KernelUnreachable:
    if conversation.transport.shows_life():
        return WrongKey(
            "The kernel's heartbeat answers, but it ignores our messages. The key may be wrong: "
            "share the session again. Or it may be in a long C call: try again when that ends. "
            "Nothing was run."
        )
    return KernelUnreachable(
        "The kernel accepts connections but answers nothing: it is hung, or is a busy kernel "
        "of a kind that cannot answer meanwhile. Nothing was run; try again later."
    )


def request_guest(conversation: Conversation) -> str:
    """Ask for the guest to be installed. It is harmless whenever the kernel gets to it."""
    time.sleep(0.01)  # Straight after a reply, it could be missed: see `guest/hosts/repairs.py`.
    return conversation.send("shell", "execute_request", guest_source.install_request())


def install_guest(conversation: Conversation, deadline: Deadline) -> None:
    """In a kernel that was just free. If time runs out, `conversation.guest` stays None."""
    if conversation.language != "python":
        raise NotIPython(conversation.language)
    request, hello, answer = request_guest(conversation), conversation.say_hello("shell"), None
    while deadline.left:
        message = conversation.receive(deadline)
        if message and answered_by(message) == request:
            answer = message["content"]
        elif message and answered_by(message) == hello:
            conversation.note_hello(message)
            if conversation.guest or (answer and answer["status"] == "aborted"):
                return
            if answer is None:
                raise dropped_by_server("requests to run code")
            failure = guest_source.install_failure(answer)
            if failure is None:
                raise NotIPython(conversation.language)
            raise UnsupportedKernel(
                f"jk could not start inside this kernel ({failure}), and has changed nothing. "
                "It needs Python 3.8, IPython 7.34 and ipykernel 6, or newer."
            )


def make_ready(conversation: Conversation, deadline: Deadline) -> None:
    """For a free kernel that jk has started, of any kind."""
    try:
        if not conversation.guest:
            install_guest(conversation, deadline)
    except NotIPython:
        pass
    conversation.last_seen.remember(conversation.instance)
