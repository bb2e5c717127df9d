"""Whether an agent's sandbox is what stops us. jk says so, and never works around it.

Codex leaves its variable set for a command that it has let out, so that alone proves nothing.
"""

from __future__ import annotations

import os
import socket
from contextlib import suppress

from jk_cli.errors import Sandboxed

_CODEX, _CLAUDE = "Codex's sandbox", "Claude Code's sandbox"


def _has_no_network() -> bool:
    with suppress(OSError):
        return [name for _, name in socket.if_nameindex()] == ["lo"]
    return False


def hiding_processes() -> str | None:
    """The name of the sandbox in which the machine's other processes seem not to exist."""
    with suppress(OSError), open("/proc/1/cmdline", "rb") as file:
        first = file.read()
        if b"codex-linux-sandbox" in first:
            return _CODEX
        if b"bwrap" in first and os.environ.get("SANDBOX_RUNTIME"):
            return _CLAUDE
    return None


def blocking(error: BaseException | None) -> str | None:
    """The name of the sandbox that has caused this failure to connect, if one has."""
    if os.environ.get("SANDBOX_RUNTIME") or (os.environ.get("CLAUDECODE") and _has_no_network()):
        return _CLAUDE
    # Without a network, even a host's name cannot be looked up.
    if isinstance(error, (PermissionError, socket.gaierror)) and os.environ.get(
        "CODEX_SANDBOX_NETWORK_DISABLED"
    ):
        return _CODEX
    return hiding_processes() if _has_no_network() else None


def refusal(name: str, cause: str = "blocks local connections") -> Sandboxed:
    return Sandboxed(
        f"jk cannot reach the kernel from inside {name}, which {cause}. Ask the user to approve "
        "running this command outside the sandbox, or to add jk's MCP server (`jk setup codex` or "
        "`jk setup claude`)."
    )


def unreadable(path: str) -> Sandboxed:
    return Sandboxed(
        f"jk is not allowed to read {path}. In an agent's sandbox, ask the user to approve "
        "running this command outside the sandbox. Otherwise check its permissions."
    )
