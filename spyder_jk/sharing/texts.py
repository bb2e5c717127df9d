"""The texts that share a console."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spyder.plugins.ipythonconsole.utils.kernel_handler import KernelConnectionState as State

from jk_cli.errors import InvalidRequest
from jk_cli.kernels import share
from jk_cli.transport.zeromq import FileTarget
from spyder_jk.console.console import Console
from spyder_jk.sharing import route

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


def share_console(client: Any, console: Console | None, kind: str, notes: Sequence[str]) -> str:
    """Share a console's tab. Returns its "prompt", its "info", or that with its "key"."""
    _check_ready(client)
    assert console is not None  # Each tab that has a kernel has one.
    console.attach()
    handler, target = client.kernel_handler, route.to_kernel(client)
    if kind == "prompt":
        where = _TOKEN_NOTE if client.is_remote() else _SSH_NOTE if handler.hostname else ""
        text = share.prompt(target, notes=[where, *notes])
    elif client.is_remote():
        text = _server_info(client, with_key=kind == "key")
    else:
        text = share.connection_info(target, with_key=kind == "key")
    share.mark_shared(target, f"Spyder: {client.get_name()}")
    console.undo_for_kernel.callback(share.unmark_shared, target)
    if isinstance(target, FileTarget):
        console.undo_for_kernel.callback(route.remove_private_file, handler)
    console.mark_shared()
    return text
