"""The commands that connect jk to other programs."""

from __future__ import annotations

from argparse import Namespace
from importlib.util import find_spec

from jk_cli import settings
from jk_cli.cli import output, parser
from jk_cli.errors import InvalidRequest, MissingExtra


def _need(feature: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingExtra(feature, extra)


def run_mcp(args: Namespace) -> int:
    _need("jk mcp", "mcp", "mcp", "PIL")
    from jk_cli.servers.mcp_server import serve

    serve()
    return 0


def run_serve(args: Namespace) -> int:
    _need("jk serve", "http", "fastapi", "uvicorn")
    from jk_cli.servers.http_server import serve

    def announce(url: str, token: str | None) -> None:
        text = f"Serving on {url} (see {url}/docs)\nToken: {token or 'from JK_HTTP_TOKEN'}"
        output.done(args, text, url=url, token=token)

    serve(args.host, settings.count(args.port, "--port"), announce)
    return 0


def run_completion(args: Namespace) -> int:
    import shtab

    script = shtab.complete(parser.build(listed=True), args.shell)
    return output.done(args, script, script=script)


def run_setup(args: Namespace) -> int:
    from jk_cli.render.layout import table
    from jk_cli.setup import checks, edits
    from jk_cli.setup.agents import SetupOptions

    options = SetupOptions(
        args.project, args.approve_reads or args.approve_try, args.remove, args.approve_try
    )
    if args.tool is None:
        if any(options):
            raise InvalidRequest("Say what to set up: codex, claude or ipython.")
        report = checks.report()
        rows = [[c.name, "ok" if c.ok else "missing", c.fix or ""] for c in report]
        return output.done(args, "\n".join(table(rows)), checks=report)
    if args.tool != "ipython" and not args.remove:
        _need(f"jk setup {args.tool}", "mcp", "mcp", "PIL")
    planned = checks.TOOLS[args.tool](options)
    needed = [edit for edit in planned if edit.action != "unchanged"]
    verb = "remove" if args.remove else "add"
    lines = [f"{edit.action} {edit.path}: {verb} {edit.what}" for edit in needed]
    for edit in [] if args.dry_run else needed:
        edits.apply(edit)
    ending = "Nothing was written." if args.dry_run else f"Done. Restart {args.tool} to use it."
    text = "\n".join([*lines, ending if needed else "There is nothing to change."])
    changes = [{"path": str(e.path), "action": e.action, "what": e.what} for e in planned]
    return output.done(args, text, changes=changes, dry_run=args.dry_run)
