"""The kernels on this machine."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from jupyter_core.paths import jupyter_runtime_dir

from jk_cli import settings, storage
from jk_cli.client.result import Record
from jk_cli.errors import KernelClientError
from jk_cli.operations import shared
from jk_cli.operations.probing import probe_all
from jk_cli.transport import connection
from jk_cli.transport.zeromq import FileTarget


def _modified(path: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(path)
    return 0


def connection_files() -> list[str]:
    """Newest first."""
    folders = [jupyter_runtime_dir()]
    if settings.text("XDG_RUNTIME_DIR"):  # Where VS Code keeps its files.
        folders.append(os.path.join(settings.text("XDG_RUNTIME_DIR"), "jupyter", "runtime"))
    files = {
        os.path.realpath(file)
        for folder in folders
        for file in storage.json_files(folder)
        if os.path.basename(file).startswith("kernel-")
    }
    return sorted(files | {e["path"] for e in shared.entries()}, key=_modified, reverse=True)


def _entry(path: str, label: str | None, is_shared: bool) -> Record:
    entry = Record(
        path=path,
        modified=time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(_modified(path))),
        alive=None,
        error=None,
        label=label,
        shared=is_shared,
        state=None,
        executable=None,
        cwd=None,
    )
    try:
        info = connection.load(path)
        entry["label"] = info.get("jupyter_session") or label or info.get("kernel_name") or None
    except KernelClientError as error:
        entry["error"] = str(error)
    return entry


def _add_process_facts(entry: Record) -> None:
    """For a kernel that jk has not used, ask the system instead."""
    import psutil

    from jk_cli.transport.diagnosis import find_owner

    with suppress(psutil.Error, KernelClientError):
        owner = find_owner(connection.load(entry.path))
        if owner:
            words = owner.process.cmdline()
            entry.update(executable=words[0], cwd=owner.process.cwd())
            if "spyder_kernels.console" in words and not entry.shared:
                entry["label"] = "Spyder console, or its spare"


def list_kernels(
    *, probe: bool = False, limit: int = 0, timeout: float | None = None, server: str | None = None
) -> list[Record]:
    """The connection files on this machine, newest first; or a Jupyter server's kernels."""
    limit, seconds = (
        settings.count(limit, "--limit"),
        settings.timeout(1 if timeout is None else timeout),
    )
    if server:
        from jk_cli.transport.server import list_server_kernels

        return [Record(entry) for entry in list_server_kernels(server)][: limit or None]
    from jk_cli.owned.named import connection_files_by_name

    labels = {entry["path"]: entry["label"] for entry in shared.entries()}
    named = {path: f"jk --name {name}" for name, path in connection_files_by_name().items()}
    paths = sorted({*connection_files(), *named}, key=_modified, reverse=True)[: limit or None]
    entries = [_entry(path, labels.get(path) or named.get(path), path in labels) for path in paths]
    if probe:
        states = probe_all([FileTarget(path) for path in paths], seconds)
        for entry, state in zip(entries, states, strict=True):
            entry.update({key: state.get(key) for key in ("alive", "state", "executable", "cwd")})
            entry["error"] = None if state.alive else state.cause
            if state.alive and not entry.executable:
                _add_process_facts(entry)
    return entries
