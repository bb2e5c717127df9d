"""Why a kernel does not answer. Imported only once one has not."""

from __future__ import annotations

import os
import socket
import sys
from typing import NamedTuple

import psutil

from jk_cli import sandbox
from jk_cli.errors import (
    KernelClientError,
    KernelDead,
    KernelUnreachable,
)
from jk_cli.transport import connection, process_table
from jk_cli.transport.connection import REFUSAL_SECONDS, Connection

_FRONT_END_WORDS = {"jk", "jk.exe", "jk_cli", "--existing"}
_KERNEL_WORDS = {"ipykernel", "ipykernel_launcher", "spyder_kernels.console"}

BUSY_PERCENT = 10


class Owner(NamedTuple):
    process: psutil.Process
    connection: Connection


def is_kernel(process: psutil.Process, info: Connection) -> bool:
    """For a process that names the connection file, as front ends and wrappers do too."""
    words = [os.path.basename(word).lower() for word in process.cmdline()]
    if _FRONT_END_WORDS.intersection(words):
        return False
    # No signal is sent there, so a wrapper will do. It spares a call that Wine never returns from.
    if sys.platform == "win32" and _KERNEL_WORDS.intersection(words):
        return True
    if info["transport"] == "ipc":
        path = f"{info['ip']}-{info['shell_port']}"
        return any(str(each.laddr) == path for each in process.net_connections("unix"))
    sockets = process.net_connections("tcp")
    return any(s.status == "LISTEN" and s.laddr[1:] == (info["shell_port"],) for s in sockets)


def started_with(process: psutil.Process) -> str | None:
    """The connection file on a process's command line."""
    files = [word for word in process.cmdline() if word.endswith(".json")]
    if not files:
        return None
    path = files[-1].partition("=")[2] if files[-1].startswith("-") else files[-1]
    return path if os.path.isabs(path) else os.path.join(process.cwd(), path)


def _started_for(process: psutil.Process, info: Connection) -> Owner | None:
    path = started_with(process)
    # Not a pipe, which a read would empty.
    theirs = connection.load(path) if path and os.path.isfile(path) else {}
    return Owner(process, theirs) if theirs.get("shell_port") == info["shell_port"] else None


def find_owner(info: Connection) -> Owner | None:
    """The local process on these ports, and the connection file that it was started with."""

    def as_owner(process: psutil.Process) -> Owner | None:
        owner = _started_for(process, info)
        return owner if owner and is_kernel(process, info) else None

    return next(iter(process_table.search(as_owner)), None) if connection.is_local(info) else None


def find_interrupt_events(info: Connection) -> list[tuple[int, int]]:
    """On Windows, a launcher hands its kernel an event that stands in for SIGINT.

    Returns each of the kernel's processes, with its handle of that event.
    """

    def event_of(process: psutil.Process) -> tuple[int, int] | None:
        owner = _started_for(process, info)
        if not (owner and owner.connection.get("key") == info["key"] and is_kernel(process, info)):
            return None
        return process.pid, int(process.environ()["JPY_INTERRUPT_EVENT"])

    return process_table.search(event_of)


def has_ended(pid: int, host: str) -> bool:
    def is_gone() -> bool:
        return not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"

    is_visible = host == socket.gethostname() and not sandbox.hiding_processes()
    return is_visible and bool(process_table.ask(is_gone))


def cpu_percent(pid: int) -> float | None:
    return process_table.ask(lambda: psutil.Process(pid).cpu_percent(0.2))


def is_computing(pid: int, host: str) -> bool:
    return host == socket.gethostname() and (cpu_percent(pid) or 0) > BUSY_PERCENT


def _try_to_connect(info: Connection) -> OSError | None:
    try:
        if info["transport"] == "ipc":
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(f"{info['ip']}-{info['hb_port']}")
        else:
            seconds = 0.2 if connection.is_local(info) else REFUSAL_SECONDS
            socket.create_connection((connection.host(info), info["hb_port"]), seconds).close()
    except OSError as error:
        return error
    return None


def explain_refusal(info: Connection) -> KernelClientError:
    """ZeroMQ hides why it could not connect, so ask the system."""
    where, error = connection.address(info, "shell"), _try_to_connect(info)
    if name := sandbox.blocking(error):
        return sandbox.refusal(name)
    if isinstance(error, PermissionError):
        return sandbox.refusal("a sandbox, or another user's account")
    is_refused = isinstance(error, (ConnectionRefusedError, FileNotFoundError))
    if is_refused and not connection.is_local(info):
        return KernelUnreachable(
            f"{where} refuses connections: the kernel has ended, or listens only on its own "
            "machine. Check that it runs, and forward its five ports over SSH."
        )
    # Here, every other failure comes at once. So this is the slow refusal that ZeroMQ has had.
    is_refused |= isinstance(error, TimeoutError) and connection.is_local(info)
    if error and not is_refused:
        return KernelUnreachable(f"Cannot connect to {where} ({error}). Check the network.")
    return KernelDead(
        f"Nothing listens at {where}: the kernel has ended, and its connection file is stale. "
        + connection.HOW_TO_SHARE
    )
