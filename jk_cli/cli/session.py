"""The commands that work on one kernel."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from jk_cli import settings
from jk_cli.cli import output
from jk_cli.client.call import Cancelled
from jk_cli.client.client import MAX_CODE_CHARS, Client
from jk_cli.client.result import EXIT_CODES, Result
from jk_cli.errors import InvalidRequest
from jk_cli.kernels.choose import choose


def client_for(args: Namespace, create: bool = False) -> Client:
    return Client(choose(args.connection_file, name=args.name, server=args.server, create=create))


def _call(args: Namespace, method: Callable[..., Result], *values: Any, **more: Any) -> int:
    cap = settings.output_cap() if args.max_output is None else args.max_output
    options = {
        "timeout": settings.timeout(args.timeout),
        "max_output": settings.count(cap, "--max-output"),
        "on_output": None if args.json else output.write,
    }
    client = client_for(args, create=args.command == "exec")
    try:
        result = method(client, *values, **more, **options)
        code = EXIT_CODES.get(result.status, 1)
    except Cancelled as cancelled:
        result, code = cancelled.result, 130
    if args.json:
        output.show(args, result.to_dict(), "")
    elif result.status == "running":
        output.write("stdout", result.msg_id + "\n")
    return code


def _frame(args: Namespace) -> dict[str, Any]:
    return {"error": args.error, "frame": args.frame}


def _code(args: Namespace) -> str:
    if (args.code is not None) + (args.file is not None) + args.stdin != 1:
        word = "EXPR" if args.command == "eval" else "CODE"
        raise InvalidRequest(f"Give the code in exactly one way: as {word}, --file F or --stdin.")
    if args.code is not None:
        return str(args.code)
    return _text_of(args.file)


def _text_of(path: str | None) -> str:
    import json

    source = "standard input" if path is None else path
    try:
        with open(sys.stdin.fileno() if path is None else path, "rb") as file:
            data = file.read(4 * MAX_CODE_CHARS + 4)
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
    except OSError as error:
        raise InvalidRequest(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    except UnicodeError as error:
        raise InvalidRequest(f"{source} is not UTF-8 ({error}). Save it as UTF-8.") from None


def run_exec(args: Namespace) -> int:
    return _call(
        args,
        Client.execute,
        _code(args),
        language="bash" if args.bash else "python",
        silent=args.silent,
        store_history=not args.no_history,
        detach=args.detach,
    )


def run_eval(args: Namespace) -> int:
    return _call(args, Client.eval_expression, _code(args), **_frame(args))


def run_try(args: Namespace) -> int:
    return _call(args, Client.try_code, _code(args), **_frame(args))


def run_undo(args: Namespace) -> int:
    return _call(args, Client.undo, args.id, force=args.force, forget=args.forget)


def run_wait(args: Namespace) -> int:
    return _call(args, Client.wait, args.id)


def run_get(args: Namespace) -> int:
    return _call(args, Client.get_variable, args.variable, **_frame(args))


def run_vars(args: Namespace) -> int:
    listing = {"include_private": args.include_private, "repr_length": args.repr_length}
    return _call(args, Client.list_variables, memory=args.memory, **listing, **_frame(args))


def run_context(args: Namespace) -> int:
    return _call(args, Client.get_context)


def run_describe(args: Namespace) -> int:
    return _call(args, Client.describe, args.variable, **_frame(args))


def run_history(args: Namespace) -> int:
    return _call(args, Client.get_history, args.n, error=args.error, cell=args.cell)


def run_profile(args: Namespace) -> int:
    return _call(args, Client.profile, args.seconds)


def run_plots(args: Namespace) -> int:
    return _call(args, Client.get_plots)


def run_export(args: Namespace) -> int:
    options = {"force": args.force, "dpi": args.dpi, **_frame(args)}
    return _call(args, Client.export, args.variable, args.path, **options)


def run_editor(args: Namespace) -> int:
    return _call(args, Client.get_editor, args.path)


def run_edit(args: Namespace) -> int:
    def text(name: str, given: str | None, file: str | None) -> str:
        if (given is None) == (file is None):
            raise InvalidRequest(f"Give exactly one of --{name} TEXT and --{name}-file F.")
        return _text_of(None if file == "-" else file) if given is None else given

    if args.old_file == args.new_file == "-":
        raise InvalidRequest("Standard input can give only one of the two texts. Use a file.")
    old, new = text("old", args.old, args.old_file), text("new", args.new, args.new_file)
    return _call(args, Client.edit, args.path, old, new)


def run_log(args: Namespace) -> int:
    if not args.format:
        return _call(args, Client.get_log)
    from jk_cli.render.notebook import FORMATS

    document = FORMATS[args.format](client_for(args).get_log().result_python)
    return output.done(args, document, format=args.format, document=document)


def run_status(args: Namespace) -> int:
    from jk_cli.render import reports

    status = client_for(args).status(timeout=args.timeout)
    output.show(args, status, "\n".join(reports.status(status)))
    return EXIT_CODES[status.status]


def run_interrupt(args: Namespace) -> int:
    from jk_cli.render import reports

    outcome = client_for(args).interrupt(
        force=args.force, wait=not args.no_wait, timeout=args.timeout
    )
    output.show(args, outcome, reports.interruption(outcome), "stdout" if outcome.ok else "stderr")
    return EXIT_CODES.get(outcome.status, 1)
