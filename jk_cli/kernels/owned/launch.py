"""Starts a kernel's processes."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any

from jk_cli import storage
from jk_cli.errors import KernelStartError
from jk_cli.kernels.owned import interpreters
from jk_cli.kernels.owned.processes import MARKER
from jk_cli.kernels.owned.registry import connection_file

_NOT_INHERITED = (
    *("JPY_PARENT_PID", "SPY_PARENT_PID", "JPY_INTERRUPT_EVENT", "IPY_INTERRUPT_EVENT"),
    *("JK_HTTP_TOKEN", "JPY_SESSION_NAME"),
)
_LONGEST_SOCKET_FOLDER = 90


def _environment(folder: str, variables: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {**{k: v for k, v in variables.items() if k not in _NOT_INHERITED}, MARKER: folder}


def _socket_prefix(folder: str) -> str:
    if len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER:
        return os.path.join(folder, "ipc")
    # A socket's path has a short limit. The link lets `remove` find the other folder.
    elsewhere = tempfile.mkdtemp(prefix="jk-")
    os.symlink(elsewhere, os.path.join(folder, "sockets"))
    return os.path.join(elsewhere, "ipc")


def _start_apart(
    command: list[str], log: IO[bytes] | int = subprocess.DEVNULL, **options: Any
) -> subprocess.Popen[bytes]:
    """Start a process that outlives us.

    jupyter_client would hand it our pipes on Windows, and our caller would wait for its end.
    """
    options.update(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)
    if sys.platform == "win32":
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        with suppress(PermissionError):  # The job that we are in does not let processes leave.
            leaving = flags | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(command, creationflags=leaving, **options)
        options["creationflags"] = flags
    return subprocess.Popen(command, start_new_session=True, **options)


def is_in_a_job(pid: int) -> bool:
    """Windows may end all the processes of a job when the program that made the job ends."""
    if sys.platform == "win32":
        from jk_cli.guest.run import windows

        return windows.is_in_a_job(pid)
    return False


def _manager(folder: str, spec: str, python: str | None) -> Any:
    from jupyter_client.kernelspec import KernelSpec
    from jupyter_client.manager import KernelManager

    class Launcher(KernelManager):
        @property
        def kernel_spec(self) -> Any:
            if python is None:
                return super().kernel_spec
            return KernelSpec(argv=[python, "-m", "ipykernel_launcher", "-f", "{connection_file}"])

        def cleanup_connection_file(self) -> None:
            """The file must outlast this object."""

        def write_connection_file(self, **extra: Any) -> None:
            super().write_connection_file(interrupt_mode=self.kernel_spec.interrupt_mode, **extra)

    return Launcher(kernel_name=spec, connection_file=connection_file(folder))


def kernel(
    folder: str, spec: str, outlive_us: bool, python: str | None = None, cwd: str | None = None
) -> int:
    """Start a kernel without waiting for it, and return its pid."""
    from jupyter_client.kernelspec import NoSuchKernel
    from jupyter_client.launcher import launch_kernel

    manager = _manager(folder, spec, python)
    manager.log.disabled, was_disabled = True, manager.log.disabled  # It would log a traceback.
    try:
        is_ipykernel = any("ipykernel" in word for word in manager.kernel_spec.argv)
        if is_ipykernel and sys.platform != "win32":
            manager.transport, manager.ip = "ipc", _socket_prefix(folder)
        else:
            manager.transport_encryption = "auto"
        command, options = manager.pre_start_kernel(
            # The agent's cells do not belong in the user's IPython history.
            extra_arguments=["--HistoryManager.hist_file=:memory:"] if is_ipykernel else [],
            env=_environment(folder, interpreters.activated(python) if python else os.environ),
        )
        command, variables = list(map(os.path.expanduser, command)), options["env"]
        with storage.create(os.path.join(folder, "stderr.txt")) as log:
            if outlive_us:
                process = _start_apart(command, log, env=variables, cwd=cwd)
            else:
                nothing = subprocess.DEVNULL
                process = launch_kernel(command, nothing, nothing, log.fileno(), variables, cwd=cwd)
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
    process.returncode = 0  # We wait for it ourselves, through psutil.
    return process.pid


def helper(folder: str, *arguments: str) -> None:
    """Run Python beside a kernel, as one of its processes."""
    _start_apart([sys.executable, *arguments], env=_environment(folder)).returncode = 0
