"""How an agent on this machine reaches a console's kernel."""

from __future__ import annotations

import os
from typing import Any

from jk_cli import storage
from jk_cli.client.client import Client
from jk_cli.errors import StorageError
from jk_cli.kernels.choose import at_path
from jk_cli.transport.base import Target
from jk_cli.transport.zeromq import FileTarget


def _private_path(handler: Any) -> str:
    name = storage.digest(f"{handler.hostname} {handler.connection_file}")
    return storage.path("spyder", f"kernel-{name}.json")


def _write_private_file(handler: Any) -> str:
    path, info = _private_path(handler), handler.kernel_client.get_connection_info()
    try:
        storage.write_json(
            path, {name: v.decode() if isinstance(v, bytes) else v for name, v in info.items()}
        )
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def to_kernel(client: Any, token: str = "") -> Target:
    """`client` is a console's tab."""
    if client.is_remote():
        from jk_cli.transport.server import ServerTarget
        from jk_cli.transport.web import Server

        url = str(client.jupyter_api.server_url).rstrip("/") + "/"
        return ServerTarget(Server(url, token), client.kernel_id)
    handler = client.kernel_handler
    # Over SSH the file has the other machine's ports, and only Spyder knows the tunnel's.
    if handler.hostname or not os.path.exists(handler.connection_file):
        return FileTarget(_write_private_file(handler))
    return FileTarget(handler.connection_file)


def own_client(client: Any) -> Client:
    """For what the user asks of jk from the window."""
    token = client.jupyter_api.manager.api_token if client.is_remote() else ""
    target = to_kernel(client, token)
    if isinstance(target, FileTarget) and target.path:
        target = at_path(target.path)  # The share's journal is where the agent's runs are.
    target.by_user = True
    return Client(target)


def remove_private_file(handler: Any) -> None:
    path = _private_path(handler)
    written = storage.read_json(path)
    # Another console on the same kernel may have put its own tunnel there since.
    if written and written["shell_port"] == handler.kernel_client.shell_port:
        storage.remove(path)
