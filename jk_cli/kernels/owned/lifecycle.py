"""Creating and ending named kernels. The caller holds the name's lock."""

from __future__ import annotations

import atexit
import os

from jk_cli import sandbox, settings, storage
from jk_cli.client.client import Client
from jk_cli.client.deadline import Deadline
from jk_cli.client.restarts import seen_file
from jk_cli.errors import KernelStartError
from jk_cli.kernels.owned import interpreters, launch, processes, registry
from jk_cli.kernels.owned.registry import Entry
from jk_cli.transport.zeromq import FileTarget

STARTUP_CODE_SECONDS = 600


def _expiry_note(entry: Entry) -> str:
    return os.path.join(entry["folder"], "expired")


def _check_visible(entry: Entry) -> None:
    """In a sandbox, a live kernel's process may seem to have ended."""
    name = sandbox.hiding_processes() if entry["ready"] else None
    if name and not processes.is_running(entry["folder"], entry["pid"], entry["started"]):
        raise sandbox.refusal(name, "hides other processes")


def condition(entry: Entry) -> str:
    """Running, expired or dead. The process decides, so a busy kernel is never dead."""
    pid = entry["pid"] or processes.find_kernel_pid(entry["folder"])
    if os.path.exists(_expiry_note(entry)):
        return "expired"
    _check_visible(entry)
    running = pid and processes.is_running(entry["folder"], pid, entry["started"])
    return "running" if running else "dead"


def settings_for(name: str) -> Entry:
    idle = settings.text("JK_KERNEL_IDLE_TIMEOUT", "1800")
    return {
        "name": name,
        "spec": settings.text("JK_KERNEL_TYPE", "python3"),
        "idle_timeout": settings.seconds(idle, "JK_KERNEL_IDLE_TIMEOUT", allow_zero=True),
        "startup_code": settings.text("JK_STARTUP_CODE"),
    }


def check(like: Entry) -> None:
    if like.get("cwd") and not os.path.isdir(like["cwd"]):
        raise KernelStartError(
            f"There is no folder {like['cwd']}. Create it, or give another --cwd."
        )
    if like.get("python"):
        interpreters.check(like["python"])


def start(like: Entry, deadline: Deadline) -> Entry:
    """Start a kernel with the name and settings of `like`."""
    entry, outlive_us = registry.new_entry(like), not registry.is_in_memory()
    try:
        registry.save(entry)  # First, so that the kernel is found even if we are killed now.
        pid = launch.kernel(
            entry["folder"], entry["spec"], outlive_us, entry.get("python"), entry.get("cwd")
        )
        entry.update(pid=pid, started=processes.start_time(pid))
        entry["in_a_job"] = outlive_us and launch.is_in_a_job(pid)
        if not outlive_us:
            atexit.register(_discard, entry)
        return make_ready(entry, deadline)
    except BaseException:
        destroy(entry)
        raise


def make_ready(entry: Entry, deadline: Deadline) -> Entry:
    folder = entry["folder"]
    if not entry["pid"]:
        pid = processes.find_kernel_pid(folder)
        entry.update(pid=pid, started=pid and processes.start_time(pid))
    target = FileTarget(registry.connection_file(folder))
    target.identity = registry.identity(entry["name"])
    with Client(target) as client:
        processes.wait_until_ready(client, folder, lambda: condition(entry) == "running", deadline)
        run_startup_code(client, entry)
        if entry["idle_timeout"]:
            _expire_when_idle(client, entry)
    entry["ready"] = True
    registry.save(entry)
    return entry


def run_startup_code(client: Client, entry: Entry) -> None:
    if entry["startup_code"]:
        result = client.execute(entry["startup_code"], timeout=STARTUP_CODE_SECONDS)
        if not result.ok:
            details = "\n".join([*result.traceback, *result.warnings])
            raise KernelStartError(f"JK_STARTUP_CODE failed; correct or unset it.\n{details}")


def _expire_when_idle(client: Client, entry: Entry) -> None:
    seconds, note = entry["idle_timeout"], _expiry_note(entry)
    with client.conversation(5) as conversation:
        if conversation.guest:
            conversation.ask_guest(
                {"action": "expire", "seconds": seconds, "note": note}, Deadline(5)
            )
        else:
            file = registry.connection_file(entry["folder"])
            launch.helper(
                entry["folder"], "-m", "jk_cli.kernels.owned.idle_watch", file, str(seconds), note
            )


def _discard(entry: Entry) -> None:
    processes.end(entry["folder"], entry["pid"], entry["started"])
    processes.remove(entry["folder"])


def destroy(entry: Entry) -> None:
    _check_visible(entry)
    processes.end(entry["folder"], entry["pid"], entry["started"])
    forget(entry)


def forget(entry: Entry) -> None:
    registry.delete(entry)
    processes.remove(entry["folder"])
    storage.remove(seen_file(registry.identity(entry["name"])))
