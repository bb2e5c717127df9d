"""The texts that share a console."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spyder.plugins.ipythonconsole.utils.kernel_handler import KernelConnectionState as State

from jk_cli.errors import InvalidRequest
from jk_cli.kernels import share
from spyder_jk.console.console import Console

_SSH_NOTE = "The kernel runs on another machine, through an SSH tunnel: its files are not local."
_TOKEN_NOTE = (
    "The kernel runs on a server, so jk needs that server's token in JUPYTER_TOKEN. If it is not "
    'set, do not look for it: ask me to get it from Spyder\'s "Copy connection info with key".'
)


def _check_ready(client: Any) -> None:
    if client is None:
        raise InvalidRequest("There is no console to share. Open one from the Consoles menu.")
    handler = client.kernel_handler
    state = handler.connection_state if handler else None
    if state in (State.SpyderKernelReady, State.IpykernelReady):
        return
    if client.error_text or state in (State.Error, State.Closed):
        raise InvalidRequest("This console has no kernel to share. Open a new console.")
    # An external kernel that is busy does not answer Spyder, but jk may be able to read it.
    if handler is None or handler.kernel_manager is not None:
        raise InvalidRequest("This console is still starting. Try again in a moment.")


def _server_info(client: Any, with_key: bool) -> str:
    lines = [f"Server: {client.jupyter_api.server_url}", f"Kernel: {client.kernel_id}"]
    if with_key:
        lines += [
            f"JUPYTER_TOKEN={client.jupyter_api.manager.api_token}",
            f"JK_SERVERS={client.jupyter_api.server_url}",
            "Set these in the agent's environment. Whoever has the token can run code as you.",
        ]
    return "\n".join(lines) + "\n"


def share_console(
    client: Any, console: Console | None, kind: str, default_level: str, notes: Sequence[str]
) -> str:
    """Share a console's tab. Returns its "prompt", its "info", or that with its "key"."""
    console = ready(client, console)
    target = console.share.renew(default_level)
    if kind == "prompt":
        is_over_ssh = client.kernel_handler.hostname
        where = _TOKEN_NOTE if client.is_remote() else _SSH_NOTE if is_over_ssh else ""
        level = console.share.level or default_level
        return share.prompt(target, level, has_editor=True, notes=[where, *notes])
    if client.is_remote():
        return _server_info(client, with_key=kind == "key")
    return share.connection_info(target, with_key=kind == "key")


def ready(client: Any, console: Console | None) -> Console:
    _check_ready(client)
    assert console is not None  # Each tab that has a kernel has one.
    console.attach()
    return console
