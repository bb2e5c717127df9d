"""The kernels on this machine."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress

from jupyter_core.paths import jupyter_runtime_dir

from jk_cli import settings, storage
from jk_cli.client.result import Record
from jk_cli.errors import KernelClientError, Sandboxed
from jk_cli.kernels import share_records
from jk_cli.kernels.probe import probe_all
from jk_cli.transport import connection
from jk_cli.transport.zeromq import FileTarget


def _modified(path: str) -> float:
    with suppress(OSError):
        return os.path.getmtime(path)
    return 0


def connection_files() -> list[str]:
    """Newest first."""
    found = storage.json_files(jupyter_runtime_dir())
    if folder := settings.text("XDG_RUNTIME_DIR"):  # Where VS Code keeps its files.
        with suppress(Sandboxed):  # After `su`, it is another user's.
            found += storage.json_files(os.path.join(folder, "jupyter", "runtime"))
    files = {os.path.realpath(f) for f in found if os.path.basename(f).startswith("kernel-")}
    return sorted(files | {e["path"] for e in share_records.entries()}, key=_modified, reverse=True)


def _entry(
    path: str, label: str | None, share: share_records.Entry, process: tuple[list[str], str] | None
) -> Record:
    modified = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(_modified(path)))
    label, grant = share.get("label") or label, share.get("grant", {})
    entry = Record(path=path, modified=modified, alive=None, error=None, label=label)
    entry.update(shared=bool(share), state=None, executable=None, cwd=None)
    entry.update(share=grant.get("name"), access=grant.get("level", "full" if share else None))
    origin = "VS Code" if re.match("kernel-v[23]", os.path.basename(path)) else None
    if process:
        words, folder = process
        entry.update(executable=words[0], cwd=folder)
        if "spyder_kernels.console" in words:
            origin = "Spyder console, or its spare"
    try:
        info = connection.load(path)
        label = info.get("jupyter_session") or label or origin or info.get("kernel_name")
        entry["label"] = str(label) if label else None
    except KernelClientError as error:
        entry["error"] = str(error)
    return entry


def list_kernels(
    *, probe: bool = False, limit: int = 0, timeout: float | None = None, server: str | None = None
) -> list[Record]:
    """The connection files on this machine, newest first; or a Jupyter server's kernels."""
    from jk_cli.kernels.local_processes import facts_of
    from jk_cli.kernels.owned.named import names_by_kernel

    first = slice(settings.count(limit, "--limit") or None)
    seconds = settings.timeout(1 if timeout is None else timeout)
    named = {kernel: f"jk --name {name}" for kernel, name in names_by_kernel().items()}
    if server is not None:
        from jk_cli.transport.server import list_server_kernels

        found = list_server_kernels(server)[first]
        return [Record(entry, label=named.get(entry["id"], entry["label"])) for entry in found]
    shares = {entry["path"]: entry for entry in share_records.entries()}
    files = {*connection_files(), *filter(os.path.isabs, named)}
    paths = sorted(files, key=_modified, reverse=True)[first]
    processes = facts_of(paths)
    entries = [_entry(p, named.get(p), shares.get(p, {}), processes.get(p)) for p in paths]
    if probe:
        states = probe_all([FileTarget(path) for path in paths], seconds)
        for entry, state in zip(entries, states, strict=True):
            entry.update({key: state.get(key) or entry[key] for key in ("executable", "cwd")})
            entry.update(alive=state.alive, state=state.state)
            entry["error"] = None if state.alive else state.cause
    return entries
