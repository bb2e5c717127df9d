"""What this machine's processes tell about a kernel, without a word to the kernel itself."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress

import psutil

from jk_cli import storage
from jk_cli.errors import KernelClientError
from jk_cli.transport import connection
from jk_cli.transport.diagnosis import find_owner


def processes_of(paths: Collection[str]) -> dict[str, psutil.Process]:
    """The kernel process of each connection file that has one."""
    mentioned = {
        os.path.basename(word.rpartition("=")[2])
        for process in psutil.process_iter(["cmdline"])
        for word in process.info["cmdline"] or ()
    }
    found = {}
    for path in paths:
        if os.path.basename(path) in mentioned:  # Spares a search for each stale file.
            with suppress(KernelClientError):
                info = connection.load(path)
                owner = find_owner(info)
                if owner and owner.connection.get("key") == info.get("key"):
                    found[path] = owner.process
    return found


def server_of(path: str) -> tuple[str, str] | None:
    """The URL of the Jupyter server that runs this kernel, and the kernel's id there.

    A hub may not tell its servers its public address. Then the URL is only a path.
    """
    name = re.fullmatch(r"kernel-(.+)\.json", os.path.basename(path))
    process = processes_of([path]).get(path)
    if not (name and process):
        return None
    with suppress(psutil.Error):
        environment = process.environ()
        file = f"jpserver-{environment.get('JPY_PARENT_PID')}.json"
        server = storage.read_json(os.path.join(os.path.dirname(path), file))
        if server:
            hidden = server.get("sock") or "JUPYTERHUB_SERVICE_PREFIX" in environment
            url = (
                environment.get("JUPYTERHUB_PUBLIC_URL") or server["base_url" if hidden else "url"]
            )
            return url, name[1]
    return None
