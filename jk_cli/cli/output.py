"""How commands print."""

from __future__ import annotations

import sys
from argparse import Namespace

from jk_cli.client.json_cap import dumps


def write(channel: str, text: str) -> None:
    stream = sys.stderr if channel == "stderr" else sys.stdout
    stream.write(text)
    stream.flush()


def show(args: Namespace, document: object, text: str, channel: str = "stdout") -> None:
    if args.json:
        write("stdout", dumps(document) + "\n")
    else:
        write(channel, text.rstrip("\n") + "\n")


def done(args: Namespace, text: str, /, **facts: object) -> int:
    show(args, {"status": "ok", "ok": True, **facts}, text)
    return 0
