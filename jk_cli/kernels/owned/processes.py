"""Starts and ends a kernel's processes. Each kernel has a private folder."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from jk_cli import settings, storage
from jk_cli.client import handshake
from jk_cli.client.client import Client
from jk_cli.client.deadline import Deadline
from jk_cli.errors import KernelClientError, KernelStartError
from jk_cli.kernels.owned.registry import connection_file
from jk_cli.transport.zeromq import FileTarget

# Every process of a kernel inherits this. Unlike a pid, it cannot come to mean a stranger.
MARKER = "JK_KERNEL_FOLDER"
START_SECONDS = 120
SHUTDOWN_SECONDS = 2

_NOT_INHERITED = ("JPY_PARENT_PID", "SPY_PARENT_PID", "JK_HTTP_TOKEN", "JPY_SESSION_NAME")
_LONGEST_SOCKET_FOLDER = 90


def _environment(folder: str) -> dict[str, str]:
    return {**{k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}, MARKER: folder}


def _socket_prefix(folder: str) -> str:
    if len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER:
        return os.path.join(folder, "ipc")
    # A socket's path has a short limit. The link lets `remove` find the other folder.
    elsewhere = tempfile.mkdtemp(prefix="jk-")
    os.symlink(elsewhere, os.path.join(folder, "sockets"))
    return os.path.join(elsewhere, "ipc")


def launch(folder: str, spec: str, outlive_us: bool) -> int:
    """Start a kernel without waiting for it, and return its pid."""
    from jupyter_client.kernelspec import NoSuchKernel
    from jupyter_client.manager import KernelManager

    class Launcher(KernelManager):
        def cleanup_connection_file(self) -> None:
            """The file must outlast this object."""

        def write_connection_file(self, **extra: Any) -> None:
            super().write_connection_file(
                interrupt_mode=manager.kernel_spec.interrupt_mode, **extra
            )

    manager: Any = Launcher(kernel_name=spec, connection_file=connection_file(folder))
    manager.log.disabled, was_disabled = True, manager.log.disabled  # It would log a traceback.
    try:
        is_ipykernel = any("ipykernel" in word for word in manager.kernel_spec.argv)
        if is_ipykernel and sys.platform != "win32":
            manager.transport, manager.ip = "ipc", _socket_prefix(folder)
        else:
            manager.transport_encryption = "auto"
        with storage.create(os.path.join(folder, "stderr.txt")) as log:
            manager.start_kernel(
                # The agent's cells do not belong in the user's IPython history.
                extra_arguments=["--HistoryManager.hist_file=:memory:"] if is_ipykernel else [],
                env=_environment(folder),
                independent=outlive_us,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
    except NoSuchKernel:
        known = ", ".join(sorted(manager.kernel_spec_manager.find_kernel_specs()))
        raise KernelStartError(f"There is no kernelspec {spec!r}. Choose from: {known}.") from None
    except Exception as error:
        raise KernelStartError(
            f"The kernelspec {spec!r} cannot be started: {error}. Check its kernel.json; "
            "`jupyter kernelspec list` shows where it is."
        ) from None
    finally:
        manager.log.disabled = was_disabled
    manager.provisioner.process.returncode = 0  # We wait for it ourselves, through psutil.
    return int(manager.provisioner.pid)


def start_helper(folder: str, *arguments: str) -> None:
    """Run Python beside a kernel, as one of its processes."""
    nothing = subprocess.DEVNULL
    subprocess.Popen(
        [sys.executable, *arguments],
        env=_environment(folder),
        stdin=nothing,
        stdout=nothing,
        stderr=nothing,
        start_new_session=True,
    ).returncode = 0


def _belongs(process: psutil.Process, folder: str) -> bool:
    with suppress(psutil.Error, OSError):
        return process.environ().get(MARKER) == folder
    return False


def of_kernel(folder: str) -> list[psutil.Process]:
    """The kernel and all that it started."""
    everything = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            everything.append(psutil.Process(pid))
    return [process for process in everything if _belongs(process, folder)]


def find_kernel_pid(folder: str) -> int | None:
    """For a kernel whose launcher was killed before it could note the pid."""
    for process in of_kernel(folder):
        with suppress(psutil.Error):
            if connection_file(folder) in " ".join(process.cmdline()):
                return process.pid
    return None


def start_time(pid: int) -> float | None:
    """None once the process has ended."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time()
    return None


def is_running(folder: str, pid: int, started: float | None) -> bool:
    # The start time moves if the clock is set; the marker is hidden if a kernel clears it.
    now = start_time(pid)
    return now is not None and (now == started or _belongs(psutil.Process(pid), folder))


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
    with open(os.path.join(folder, "stderr.txt"), errors="replace") as log:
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
    victims = []
    if pid and is_running(folder, pid, started):
        with suppress(psutil.Error):
            victims = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        _ask_to_exit(folder, pid)
    victims = [process for process in {*victims, *of_kernel(folder)} if process.pid != os.getpid()]
    for process in victims:
        with suppress(psutil.Error):
            process.kill()  # psutil checks that the pid still means this process.
    deadline = Deadline(5)
    while any(start_time(process.pid) for process in victims) and deadline.left:
        time.sleep(0.005)
    for process in victims:
        with suppress(psutil.Error):
            if process.ppid() == os.getpid():
                process.wait(deadline.left)  # It looks ended before its last thread has gone.


def remove(folder: str) -> None:
    with suppress(OSError):
        shutil.rmtree(os.readlink(os.path.join(folder, "sockets")), ignore_errors=True)
    shutil.rmtree(folder, ignore_errors=True)
