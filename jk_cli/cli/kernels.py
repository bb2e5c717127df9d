"""The commands that list, start and end kernels."""

from __future__ import annotations

from argparse import Namespace

from jk_cli.cli import output
from jk_cli.errors import InvalidRequest
from jk_cli.kernels import discover
from jk_cli.kernels.owned import named
from jk_cli.render import reports


def _name(args: Namespace) -> str:
    if args.name is None:
        raise InvalidRequest(f"`jk {args.command}` needs --name NAME. `jk list` shows the names.")
    return str(args.name)


def run_kernels(args: Namespace) -> int:
    entries = discover.list_kernels(
        probe=args.probe, limit=args.limit, timeout=args.timeout, server=args.server
    )
    output.show(args, entries, reports.kernels(entries))
    return 0


def run_list(args: Namespace) -> int:
    entries = named.list_named()
    output.show(args, entries, reports.named_kernels(entries))
    return 0


def run_create(args: Namespace) -> int:
    kernel = named.get_or_create(
        _name(args),
        kernel=args.kernel,
        python=args.python,
        cwd=args.cwd,
        server=args.server,
        timeout=args.timeout,
    )
    return output.done(args, kernel.report, **kernel.to_dict())


def run_restart(args: Namespace) -> int:
    kernel = named.restart(_name(args), server=args.server, timeout=args.timeout)
    return output.done(args, kernel.report, **kernel.to_dict())


def run_destroy(args: Namespace) -> int:
    if not named.destroy(_name(args), server=args.server):
        raise named.missing(args.name)
    return output.done(args, f"Destroyed kernel {args.name}.", destroyed=[args.name])


def run_wipe(args: Namespace) -> int:
    if args.name or args.connection_file or args.server:
        raise InvalidRequest("`jk wipe` ends every named kernel. For one, use `jk destroy --name`.")
    names = named.wipe()
    return output.done(args, f"Destroyed: {', '.join(names) or 'nothing'}.", destroyed=names)
