"""`jk share`."""

from __future__ import annotations

from argparse import Namespace

from jk_cli.cli import output
from jk_cli.cli.session import client_for
from jk_cli.operations import sharing


def run_share(args: Namespace) -> int:
    with client_for(args) as client:
        write = sharing.connection_info if args.info else sharing.prompt
        text = write(client.target, with_key=args.with_key)
        client.prepare()
        sharing.mark_shared(client.target, args.label)
    copied = not args.no_copy and sharing.copy_to_clipboard(text)
    output.done(args, text, text=text, copied=copied)
    if not (args.json or args.no_copy):
        note = "Copied to the clipboard." if copied else "No clipboard here: copy the text above."
        output.write("stderr", f"\n{note}\n")
    return 0
