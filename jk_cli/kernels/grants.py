"""Sharing a session, narrowing it and stopping it, on disk and in its kernel."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from jk_cli.client import handshake
from jk_cli.client.client import Client
from jk_cli.client.conversation import Conversation
from jk_cli.client.deadline import Deadline
from jk_cli.errors import (
    AccessDenied,
    ConnectionFileError,
    InvalidRequest,
    KernelDead,
    KernelUnreachable,
    StorageError,
)
from jk_cli.guest import levels
from jk_cli.kernels import share_records
from jk_cli.kernels.choose import at_path
from jk_cli.transport import server
from jk_cli.transport.base import Target
from jk_cli.transport.zeromq import FileTarget

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Grant

SECONDS = 2


class Shared(NamedTuple):
    # Its `arguments` have the share's name, if a name leads to it.
    target: Target
    level: str
    has_editor: bool


def new_name(kind: str) -> str:
    """Never used twice, so that an old prompt cannot reach another session."""
    return f"{kind}-{os.urandom(3).hex()[:5]}"


def _has_a_record(target: Target) -> bool:
    return isinstance(target, server.ServerTarget) or bool(getattr(target, "path", None))


def record(target: Target, grant: Grant) -> Target:
    """Returns the target as an agent should name it. It does not talk to the kernel."""
    if isinstance(target, server.ServerTarget):
        server.record_share(target.kernel_id, grant, listed=grant["level"] != "none")
    elif isinstance(target, FileTarget) and target.path:
        try:
            share_records.save(target.path, grant)
        except OSError as error:
            raise StorageError(
                f"Cannot record the sharing in {error.filename}: {error.strerror}. "
                "Point JK_RUNTIME_DIR at a folder that you can write to."
            ) from None
        return at_path(target.path)
    return target


def unlist(target: Target) -> None:
    if isinstance(target, server.ServerTarget):
        server.record_share(target.kernel_id, target.grant(), listed=False)
    elif isinstance(target, FileTarget) and target.path:
        with suppress(OSError):
            share_records.unlist(target.path)


def _next_grant(target: Target, known: Grant | None, level: str | None, label: str | None) -> Grant:
    ceiling = known["ceiling"] if known else "full"
    if level is None:
        level = known["level"] if known and known["level"] != "none" else ceiling
        wanted = "read" if level == "none" else level
    else:
        wanted = level
    if levels.narrower(wanted, ceiling) != wanted:
        chosen = "stopped sharing" if ceiling == "none" else f"chose `{ceiling}` access"
        raise AccessDenied(
            f"The user {chosen} from inside this session, and a command from outside cannot "
            "widen that. They can, in Spyder's Agent pane or with %jk_share."
        )
    earlier = [grant for grant in (known, target.grant()) if grant]
    name = next((grant["name"] for grant in earlier if grant["name"]), new_name("session"))
    label = label or next((grant["label"] for grant in earlier if grant["label"]), None)
    return levels.new_grant(level, ceiling, name, label)


def _deliver(conversation: Conversation, grant: Grant, is_free: bool) -> None:
    """A busy kernel is not waited for: the record holds until it has read this."""
    conversation.standing = {"grant": grant}
    deadline = Deadline(SECONDS if is_free or conversation.guest else 0.05)
    if conversation.language == "python" and not conversation.guest:
        handshake.request_guest(conversation)
        conversation.reply(conversation.say_hello("shell"), deadline)
    else:
        conversation.reply(conversation.say_hello("control"), deadline)


def share(client: Client, level: str | None = None, label: str | None = None) -> Shared:
    """From outside the session. With no `level`, one that is shared keeps what it has."""
    target = client.target
    with client.conversation(SECONDS) as conversation:
        is_free = handshake.greet(conversation, Deadline(SECONDS), until_free=False) == "free"
        guest = conversation.guest
        has_window = bool(guest and guest["has_window"])
        if level == "ask" and not has_window:
            raise InvalidRequest(
                "`ask` needs Spyder with jk's plugin, whose pane does the asking. Choose read or "
                "full."
            )
        is_reachable = guest or (is_free and conversation.language == "python")
        if level not in (None, "full") and not (is_reachable or _has_a_record(target)):
            raise InvalidRequest(
                "The access was not changed, since jk cannot enter this kernel now. Give -f its "
                "connection file, or try again when it is idle."
            )
        grant = _next_grant(target, guest["grant"] if guest else target.grant(), level, label)
        named = record(target, grant)
        _deliver(conversation, grant, is_free)
    return Shared(named, grant["level"], has_window)


def stop(client: Client) -> None:
    try:
        share(client, "none")
    except (KernelDead, KernelUnreachable, ConnectionFileError):
        if not _has_a_record(client.target):
            raise
        with suppress(ConnectionFileError):  # With no file, there is nothing to refuse.
            record(client.target, _next_grant(client.target, client.target.grant(), "none", None))
