"""The kernels of a Jupyter server, hub or gateway, and which one the caller means."""

from __future__ import annotations

import os
import posixpath
import re
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from jk_cli import storage
from jk_cli.errors import AmbiguousKernel, InvalidRequest, KernelNotFound, KernelUnreachable
from jk_cli.transport.base import Target, Transport
from jk_cli.transport.web import Refused, Server, locate

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Grant

WHOLE_ID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class ServerTarget(Target):
    def __init__(self, server: Server, kernel_id: str, instance: str | None = None) -> None:
        self.server, self.kernel_id, self._instance = server, kernel_id, instance
        # Not the URL: one server has many, such as the ports of successive tunnels.
        self.identity = f"server kernel {kernel_id}"
        self.arguments = ["--server", server.url, "-f", kernel_id]

    def grant(self) -> Grant | None:
        return _grant_of(self.kernel_id)

    def open(self, seconds: float, may_be_starting: bool) -> Transport:
        from jk_cli.transport.channels import WebSocketTransport

        kernel_id = quote(self.kernel_id, safe="")
        return WebSocketTransport(self.server, kernel_id, seconds, self._instance)


def _shared_marker(kernel_id: str) -> str:
    return storage.path("shared-on-servers", storage.digest(kernel_id))


def _grant_of(kernel_id: str) -> Grant | None:
    return (storage.read_json(_shared_marker(kernel_id)) or {}).get("grant")


def _is_shared(kernel_id: str) -> bool:
    marker = _shared_marker(kernel_id)  # The first release left it empty.
    return os.path.exists(marker) and (storage.read_json(marker) or {}).get("listed", True)


def record_share(kernel_id: str, grant: Grant | None, listed: bool) -> None:
    """If `listed`, --server alone chooses this kernel. The prompt works without it."""
    marker = _shared_marker(kernel_id)
    with suppress(OSError):
        storage.prune(os.path.dirname(marker), days=90, max_bytes=1 << 20, max_files=1000)
        storage.write_json(marker, {"version": 1, "grant": grant, "listed": listed})


def _local_time(stamp: object) -> str:
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(stamp).replace("Z", "+00:00"))
        return moment.astimezone().strftime("%Y-%m-%dT%H:%M:%S")
    return ""


def _entry(model: dict[str, Any], sessions: list[dict[str, Any]]) -> dict[str, Any]:
    own = [s for s in sessions if (s.get("kernel") or {}).get("id") == model["id"]]
    notebooks = [s["path"] for s in own if s.get("type") != "console"]
    state = model.get("execution_state")
    is_shared = _is_shared(model["id"])
    grant = _grant_of(model["id"]) if is_shared else None
    return {
        "path": model["id"],  # What -f takes, as for a local kernel.
        "modified": _local_time(model.get("last_activity")),
        "alive": state != "dead",
        "error": model.get("reason"),
        "label": ", ".join(notebooks or [s["name"] or s["path"] for s in own]) or model.get("name"),
        "shared": is_shared,
        "share": None,  # A share's name leads to a connection file.
        "access": grant["level"] if grant else "full" if is_shared else None,
        "state": state,
        "executable": None,
        "cwd": None,
        "id": model["id"],
        "notebooks": notebooks,
    }


def _kernels(server: Server) -> list[dict[str, Any]]:
    try:
        models = server.request("GET", "kernels")
    except Refused as error:
        raise KernelUnreachable(
            f"{error} It does not list its kernels, which is a gateway's default. Give -f a "
            "kernel's whole id, or start one with `jk create --server URL --name NAME`."
        ) from None
    sessions = []
    with suppress(Refused):  # A gateway has no notebooks.
        sessions = server.request("GET", "sessions")
    try:
        entries = [_entry(model, sessions) for model in models]
    except (TypeError, KeyError, AttributeError):
        raise KernelUnreachable(
            f"{server.url} does not answer as a Jupyter server does. Check the address."
        ) from None
    return sorted(entries, key=lambda entry: entry["modified"], reverse=True)


def list_server_kernels(url: str) -> list[dict[str, Any]]:
    """As the server sees them, last used first. No kernel is contacted."""
    return _kernels(locate(url)[0])


def _listed(entries: list[dict[str, Any]]) -> str:
    return "".join(f"\n  {entry['id']}  {entry['label']}" for entry in entries[:20])


def find_kernel(url: str, selector: str | None) -> Target:
    """By `selector`, else by the notebook in the URL, else the one that the user has shared."""
    if selector is not None and not selector.strip():
        raise InvalidRequest("-f is an empty string. Give a kernel's id or a notebook's path.")
    server, notebook = locate(url)
    if selector and re.fullmatch(WHOLE_ID, selector):
        return ServerTarget(server, selector)
    entries = _kernels(server)
    wanted = selector or notebook
    if wanted:
        path = posixpath.normpath(wanted).lstrip("/")
        matches = [entry for entry in entries if path in entry["notebooks"]]
    else:
        matches = [entry for entry in entries if entry["shared"]]
    if selector and not matches:
        matches = [
            entry
            for entry in entries
            if entry["id"].startswith(selector)
            or selector in map(posixpath.basename, entry["notebooks"])
        ]
    if len(matches) == 1:
        return ServerTarget(server, matches[0]["id"])
    how_many = "several kernels" if matches else "no running kernel"
    cause = f"{wanted[:200]!r} fits" if wanted else "The user has shared"
    step = (
        f"Give -f one of:{_listed(matches or entries)}"
        if entries
        else "Ask the user to open a notebook, or run `jk create --server URL --name NAME`."
    )
    error = AmbiguousKernel if matches else KernelNotFound
    raise error(f"{cause} {how_many} at {server.url}. {step}")
