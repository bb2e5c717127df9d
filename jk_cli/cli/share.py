"""`jk share`."""

from __future__ import annotations

from argparse import Namespace

from jk_cli.cli import output
from jk_cli.cli.session import client_for
from jk_cli.errors import InvalidRequest
from jk_cli.kernels import grants, share
from jk_cli.kernels.local_processes import server_of
from jk_cli.render.command_line import quote
from jk_cli.transport import server
from jk_cli.transport.base import Target
from jk_cli.transport.zeromq import FileTarget

TOKEN_NOTE = (
    "jk reads the server's token from JUPYTER_TOKEN, or a hub's from JUPYTERHUB_API_TOKEN, and "
    "sends it to another machine only if the address is in JK_SERVERS. If one is missing, ask me "
    "to set it; do not look for the token."
)


def _server_note(target: Target) -> str:
    if isinstance(target, server.ServerTarget):
        return TOKEN_NOTE
    found = isinstance(target, FileTarget) and target.path and server_of(target.path)
    if not found:
        return ""
    url, kernel_id = found
    address = "If I reach the server at another address, as through a tunnel, use that."
    if url.startswith("/"):
        url, address = f"https://HOST{url}", "Ask me for HOST, which is in my browser's address."
    return (
        "This kernel runs under a Jupyter server. If you are on another machine, choose it like "
        f"this in every command:\n\njk context --server {quote(url)} -f {quote(kernel_id)}\n\n"
        f"{address} {TOKEN_NOTE}"
    )


def run_share(args: Namespace) -> int:
    with client_for(args) as client:
        if args.stop:
            if args.access:
                raise InvalidRequest("--stop ends all access. Give it without --access.")
            grants.stop(client)
            return output.done(args, "This session is no longer shared, and jk now refuses it.")
        # Whatever cannot be put into words is refused before anything is shared.
        if args.info or args.with_key:
            text = share.connection_info(client.target, with_key=args.with_key)
        if not args.info:
            share.check_can_be_named(client.target)
        target, level, has_editor = grants.share(client, args.access, args.label)
        if not args.info:
            notes = [_server_note(target)]
            text = share.prompt(
                target, level, has_editor=has_editor, with_key=args.with_key, notes=notes
            )
    copied = not args.no_copy and share.copy_to_clipboard(text)
    output.done(args, text, text=text, copied=copied, access=level)
    if not (args.json or args.no_copy):
        note = "Copied to the clipboard." if copied else "No clipboard here: copy the text above."
        output.write("stderr", f"\n{note}\n")
    return 0
