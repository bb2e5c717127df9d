"""What each level of access allows. The guest, the client and Spyder's plugin all read this."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .protocol import Grant

# Narrowest first. "none": the user has stopped sharing.
LEVELS = ("none", "read", "ask", "full")

_STOPPED = (
    "The user has stopped sharing this session, so jk refuses it. If you still need it, ask them "
    "to share it again."
)


def refusal(level: str, need: str, command: str) -> str | None:
    """Why a level forbids a command. One that only needs approval is not forbidden.

    `need` is an operation's, or "control" for what acts on the user's own work.
    """
    if level == "none":
        return _STOPPED
    if level == "read" and need != "read":
        return (
            f"The user has shared this session for reading only, so `jk {command}` is refused. "
            "Use the reads, such as `jk get`, and give the user any code to run or ask them for "
            "more access."
        )
    if level == "ask" and need == "control":
        return f"The user's access level is `ask`, so `jk {command}` is refused. Ask them to do it."
    return None


def narrower(one: str, other: str) -> str:
    return min(one, other, key=LEVELS.index)


def new_grant(level: str, ceiling: str, name: str | None, label: str | None) -> Grant:
    unique = os.urandom(8).hex()
    return {"id": unique, "level": level, "ceiling": ceiling, "name": name, "label": label}
