"""Watches and ends a kernel's processes. Each kernel has a private folder."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from jk_cli import settings
from jk_cli.client import handshake
from jk_cli.client.client import Client
from jk_cli.client.deadline import Deadline
from jk_cli.errors import KernelClientError, KernelStartError
from jk_cli.kernels.owned.registry import connection_file
from jk_cli.transport import process_table
from jk_cli.transport.zeromq import FileTarget

# Every process of a kernel inherits this. Unlike a pid, it cannot come to mean a stranger.
MARKER = "JK_KERNEL_FOLDER"
START_SECONDS = 120
SHUTDOWN_SECONDS = 2


def _belongs(process: psutil.Process, folder: str) -> bool:
    return process.environ().get(MARKER) == folder


def of_kernel(folder: str) -> list[psutil.Process]:
    """The kernel and all that it started."""
    return process_table.search(lambda process: process if _belongs(process, folder) else None)


def find_kernel_pid(folder: str) -> int | None:
    """For a kernel whose launcher was killed before it could note the pid."""

    def pid_of_kernel(process: psutil.Process) -> int | None:
        names_file = connection_file(folder) in " ".join(process.cmdline())
        return process.pid if names_file and _belongs(process, folder) else None

    return min(process_table.search(pid_of_kernel), default=None)


def start_time(pid: int) -> float | None:
    """None once the process has ended."""

    def unless_ended() -> float | None:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()

    # Longer than usual, since no answer would pass for a death.
    return process_table.ask(unless_ended, 10)


def is_running(folder: str, pid: int, started: float | None) -> bool:
    # The start time moves if the clock is set; the marker is hidden if a kernel clears it.
    now = start_time(pid)
    return now is not None and (
        now == started or bool(process_table.ask(lambda: _belongs(psutil.Process(pid), folder)))
    )


def start_deadline(timeout: float | None) -> Deadline:
    return Deadline(START_SECONDS if timeout is None else settings.timeout(timeout))


def too_slow(deadline: Deadline) -> str:
    return f"was not ready in {deadline.seconds:g} s, and was ended. Give it a longer --timeout"


def wait_until_ready(
    client: Client, folder: str, is_alive: Callable[[], bool], deadline: Deadline
) -> None:
    while is_alive() and deadline.left:
        with suppress(KernelClientError), client.conversation(1, probing=True) as conversation:
            # One queued hello is answered the moment that the kernel is ready.
            if handshake.greet(conversation, deadline.within(2), until_free=True) == "free":
                handshake.make_ready(conversation, Deadline(START_SECONDS))
                return
        time.sleep(0.01)
    with open(os.path.join(folder, "stderr.txt"), encoding="utf-8", errors="replace") as log:
        stderr = log.read()[-3000:].strip() or "(nothing)"
    what = "exited while starting. Check its kernelspec" if deadline.left else too_slow(deadline)
    raise KernelStartError(f"The kernel {what}. Its stderr:\n{stderr}")


def _ask_to_exit(folder: str, pid: int) -> None:
    """An orderly exit lets the kernel's open files be flushed."""
    with suppress(KernelClientError), Client(FileTarget(connection_file(folder))) as client:
        with client.conversation(0.5, probing=True) as conversation:
            if handshake.greet(conversation, Deadline(0.2), until_free=True) == "free":
                conversation.send("control", "shutdown_request", {"restart": False})
                deadline = Deadline(SHUTDOWN_SECONDS)
                while start_time(pid) and deadline.left:
                    time.sleep(0.01)


def end(folder: str, pid: int | None, started: float | None) -> None:
    victims = []  # psutil raises more than its own errors for a process that is ending.
    if pid and is_running(folder, pid, started):
        with suppress(Exception):
            kernel = psutil.Process(pid)
            victims = [kernel, *(process_table.ask(lambda: kernel.children(recursive=True)) or [])]
        _ask_to_exit(folder, pid)
    victims = [process for process in {*victims, *of_kernel(folder)} if process.pid != os.getpid()]
    for process in victims:
        with suppress(Exception):
            process.kill()  # psutil checks that the pid still means this process.
    deadline = Deadline(5)
    while any(start_time(process.pid) for process in victims) and deadline.left:
        time.sleep(0.005)
    for process in victims:
        with suppress(Exception):
            if process.ppid() == os.getpid():
                process.wait(deadline.left)  # It looks ended before its last thread has gone.


def remove(folder: str) -> None:
    with suppress(OSError):
        shutil.rmtree(os.readlink(os.path.join(folder, "sockets")), ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
