"""What this machine's processes tell about a kernel, without a word to the kernel itself."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

import psutil

from jk_cli import storage
from jk_cli.transport import connection, process_table
from jk_cli.transport.diagnosis import is_kernel, started_with


def _file_among(paths: Collection[str], process: psutil.Process) -> str | None:
    """The one of these connection files that the process was started with."""
    file = started_with(process)
    return os.path.realpath(file) if file and os.path.realpath(file) in paths else None


def facts_of(paths: Collection[str]) -> dict[str, tuple[list[str], str]]:
    """For each connection file, the command line and folder of the kernel that uses it."""

    def facts(process: psutil.Process) -> tuple[str, tuple[list[str], str]] | None:
        path = _file_among(paths, process)
        if path and is_kernel(process, connection.load(path)):
            return path, (process.cmdline(), process.cwd())
        return None

    return dict(process_table.search(facts))


def server_of(path: str) -> tuple[str, str] | None:
    """The URL of the Jupyter server that runs this kernel, and the kernel's id there.

    A hub may not tell its servers its public address. Then the URL is only a path.
    """

    def url_of_server(process: psutil.Process) -> str | None:
        # By its parent, since `JPY_PARENT_PID` is no pid on Windows.
        if not _file_among([path], process):
            return None
        file = os.path.join(os.path.dirname(path), f"jpserver-{process.ppid()}.json")
        environment, server = process.environ(), storage.read_json(file)
        if not server:
            return None
        hidden = server.get("sock") or "JUPYTERHUB_SERVICE_PREFIX" in environment
        public = environment.get("JUPYTERHUB_PUBLIC_URL")
        return str(public or server["base_url" if hidden else "url"])

    name = re.fullmatch(r"kernel-(.+)\.json", os.path.basename(path))
    urls = process_table.search(url_of_server) if name else []
    return (urls[0], name[1]) if name and urls else None
