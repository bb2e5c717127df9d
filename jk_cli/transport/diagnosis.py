"""Why a kernel does not answer. Imported only once one has not."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from typing import NamedTuple

import psutil

from jk_cli.errors import (
    ConnectionFileError,
    KernelClientError,
    KernelDead,
    KernelUnreachable,
    Sandboxed,
)
from jk_cli.transport import connection
from jk_cli.transport.connection import Connection


class Owner(NamedTuple):
    process: psutil.Process
    connection: Connection


def _listens(process: psutil.Process, info: Connection) -> bool:
    if info["transport"] == "ipc":
        path = f"{info['ip']}-{info['shell_port']}"
        return any(str(each.laddr) == path for each in process.net_connections("unix"))
    sockets = process.net_connections("tcp")
    return any(s.status == "LISTEN" and s.laddr[1:] == (info["shell_port"],) for s in sockets)


def find_owner(info: Connection) -> Owner | None:
    """The local process on these ports, and the connection file that it was started with."""
    if not connection.is_local(info):
        return None
    for pid in psutil.pids():
        with suppress(psutil.Error, ConnectionFileError):
            process = psutil.Process(pid)
            files = [word for word in process.cmdline() if word.endswith(".json")]
            if files and _listens(process, info):
                path = files[-1].partition("=")[2] if files[-1].startswith("-") else files[-1]
                started_with = connection.load(os.path.join(process.cwd(), path))
                if started_with["shell_port"] == info["shell_port"]:
                    return Owner(process, started_with)
    return None


def has_ended(pid: int, host: str) -> bool:
    try:
        return host == socket.gethostname() and psutil.Process(pid).status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def is_computing(pid: int, host: str) -> bool:
    with suppress(psutil.Error):
        return host == socket.gethostname() and psutil.Process(pid).cpu_percent(0.1) > 10
    return False


def sandbox_name() -> str | None:
    if os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        return "Codex's sandbox"
    if os.environ.get("SANDBOX_RUNTIME"):
        return "Claude Code's sandbox"
    if os.environ.get("CLAUDECODE") and [name for _, name in socket.if_nameindex()] == ["lo"]:
        return "Claude Code's sandbox"
    return None


def sandboxed(name: str) -> Sandboxed:
    return Sandboxed(
        f"jk cannot reach the kernel from inside {name}, which blocks local connections. Ask the "
        "user to approve running this command outside the sandbox, or to add jk's MCP server "
        "(`jk setup codex` or `jk setup claude`)."
    )


def explain_refusal(info: Connection) -> KernelClientError:
    """ZeroMQ hides why it could not connect, so ask the system."""
    where = connection.address(info, "shell")
    sandbox = sandbox_name()
    if sandbox:
        return sandboxed(sandbox)
    try:
        if info["transport"] == "ipc":
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(f"{info['ip']}-{info['hb_port']}")
        else:
            socket.create_connection((connection.host(info), info["hb_port"]), 1).close()
    except PermissionError:
        return sandboxed("a sandbox, or another user's account,")
    except (ConnectionRefusedError, FileNotFoundError):
        if not connection.is_local(info):
            return KernelUnreachable(
                f"{where} refuses connections: the kernel has ended, or listens only on its own "
                "machine. Check that it runs, and forward its five ports over SSH."
            )
    except OSError as error:
        return KernelUnreachable(f"Cannot connect to {where} ({error}). Check the network.")
    return KernelDead(
        f"Nothing listens at {where}: the kernel has ended, and its connection file is stale. "
        + connection.HOW_TO_SHARE
    )
