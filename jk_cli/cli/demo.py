"""`jk demo`: a few commands, each checked against what it should give."""

from __future__ import annotations

import shlex
from argparse import Namespace
from collections.abc import Callable

from jk_cli.cli import output
from jk_cli.cli.session import client_for
from jk_cli.client.client import Client
from jk_cli.client.result import Result
from jk_cli.kernels.choose import from_environment
from jk_cli.kernels.owned.kernel import Kernel

_METHODS: dict[str, Callable[..., Result]] = {
    "exec": Client.execute,
    "eval": Client.eval_expression,
    "try": Client.try_code,
    "get": Client.get_variable,
    "undo": lambda client, _, **options: client.undo(**options),
}
# Each step: its name, the command, its argument, and the value or the error expected.
Step = tuple[str, str, str, object]
_HARMLESS: list[Step] = [
    ("stdout_and_result", "eval", 'print("hello from jk") or 6 * 7', 42),
    ("exact_value", "eval", '{"mean": 0.1 + 0.2, "ids": {3}}', {"mean": 0.1 + 0.2, "ids": {3}}),
    ("trial", "try", "scratch = [1, 2, 3]; sum(scratch)", 6),
]
_TABLE = 'table = {"north": [2.5, 3.1, 2.9], "south": [4.0, None, 4.4]}'
_SHOW = 'print(*(f"{site}: {row}" for site, row in table.items()), sep="\\n")'
_MEAN = 'sum(table["south"]) / len(table["south"])'
_STATEFUL: list[Step] = [
    ("state_write", "exec", _TABLE, None),
    ("table", "exec", _SHOW, None),
    ("error", "eval", _MEAN, "TypeError"),
    ("trial_on_state", "try", f'table["south"].remove(None); {_MEAN}', 4.2),
    ("mistake", "exec", 'table["south"].clear()', None),
    ("undo", "undo", "", ["table"]),
    ("state_read", "get", 'table["south"]', [4.0, None, 4.4]),
]


def _tour(args: Namespace, client: Client, steps: list[Step]) -> int:
    checks = []
    sink = None if args.json else output.write
    for name, command, argument, expected in steps:
        if sink:
            sink("stdout", f"$ {shlex.join(filter(None, ['jk', command, argument]))}\n")
        result = _METHODS[command](client, argument, timeout=args.timeout, on_output=sink)
        value = result.result_python
        value = value["restored"] if command == "undo" and result.ok else value
        passed = (value if result.ok else result.ename or result.status) == expected
        checks.append({"name": name, "ok": passed, "response": result.to_dict()})
    failed = [str(check["name"]) for check in checks if not check["ok"]]
    document = {"status": "error" if failed else "ok", "ok": not failed, "checks": checks}
    verdict = f"Failed: {', '.join(failed)}." if failed else f"All {len(checks)} checks passed."
    output.show(args, document, f"\n{verdict}")
    return int(bool(failed))


def run_demo(args: Namespace) -> int:
    if (args.connection_file, args.name, args.server) != (None,) * 3 or from_environment():
        return _tour(args, client_for(args), _HARMLESS)
    with Kernel("python3") as kernel:
        return _tour(args, kernel.client, _HARMLESS + _STATEFUL)
