"""The MCP tools: what each takes, and which operation it calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jk_cli.client.client import Client
from jk_cli.client.result import Result
from jk_cli.kernels.discover import list_kernels
from jk_cli.kernels.owned import named
from jk_cli.render import reports

INSTRUCTIONS = (
    "These tools work in a live Python session. With one kernel shared by the user, give no "
    "kernel argument; otherwise give connection_file (see kernels), name (a kernel of your own) "
    "or server. Start with context, read with vars, describe and get, experiment with try, and "
    "use exec only for changes that the user wants. For why it failed, use history with error, "
    "then give error (and frame) to other tools to work in the failing frame. For why it is slow, "
    "use profile. exec and eval return within 50 s: collect "
    "longer work with wait, and never send it again."
)

# Each parameter's type and description. An agent reads them on every turn, so they are short.
_PARAMETERS = {
    "connection_file": ("string", "Share or path"),
    "name": ("string", "Your kernel"),
    "server": ("string", "Jupyter URL"),
    "variable": ("string", "Such as df or cfg.paths['raw']"),
    "code": ("string", "Source code"),
    "expression": ("string", "Python"),
    "timeout": ("number", "Seconds"),
    "id": ("string", "The run's id"),
    "n": ("integer", "Default 20"),
    "error": ("boolean", "The user's last error"),
    "frame": ("string", "Function or number"),
    "cell": ("string", "Number, or last"),
    "memory": ("boolean", "Largest first"),
    "seconds": ("number", "Default 2"),
    "dpi": ("integer", "For a figure"),
    "include_private": ("boolean", "Also _names"),
    "repr_length": ("integer", "Longest preview"),
    "bash": ("boolean", "The code is bash"),
    "detach": ("boolean", "Return once started"),
    "force": ("boolean", "Ask the user first"),
    "forget": ("boolean", "Only free the memory kept"),
    "file": ("string", "Path"),
    "old": ("string", "Occurs once"),
    "new": ("string", "Replacement"),
    "kernel": ("string", "Kernelspec"),
    "python": ("string", "Or an interpreter's path"),
    "cwd": ("string", "Working folder"),
}
_KERNEL = "connection_file name server"


class Tool(NamedTuple):
    """`call` takes a `Client` first if `on_kernel`, and returns a `Result` or (text, ok)."""

    description: str
    call: Callable[..., Result | tuple[str, bool]]
    required: str = ""
    optional: str = ""
    read_only: bool = False
    destructive: bool = False
    on_kernel: bool = True
    # A named kernel that is missing is started for it.
    creates_kernel: bool = False

    def schema(self) -> dict[str, Any]:
        names = f"{self.required} {self.optional} {_KERNEL * self.on_kernel}".split()
        properties = {
            name: dict(zip(("type", "description"), _PARAMETERS[name], strict=True))
            for name in names
        }
        required = {"required": self.required.split()} if self.required else {}
        return {"type": "object", "properties": properties, **required}


def _status(client: Client, **_: Any) -> tuple[str, bool]:
    status = client.status()
    return "\n".join(reports.status(status)), status.ok


def _interrupt(client: Client, force: bool = False, **_: Any) -> tuple[str, bool]:
    outcome = client.interrupt(force=force)
    return reports.interruption(outcome), outcome.ok


def _exec(client: Client, code: str, bash: bool = False, **options: Any) -> Result:
    return client.execute(code, language="bash" if bash else "python", **options)


def _create(name: str, **options: Any) -> tuple[str, bool]:
    return named.get_or_create(name, **options).report, True


def _destroy(name: str) -> tuple[str, bool]:
    if not named.destroy(name):
        raise named.missing(name)
    return f"Destroyed kernel {name}.", True


TOOLS = {
    "kernels": Tool(
        "List kernels, with their state and whether the user has shared them.",
        lambda **options: (reports.kernels(list_kernels(probe=True, limit=40, **options)), True),
        optional="server",
        read_only=True,
        on_kernel=False,
    ),
    "status": Tool(
        "Idle, busy, debugging, dead or unreachable; what runs.", _status, read_only=True
    ),
    "context": Tool(
        "Start here: libraries, variables, recent cells, last error and what is running.",
        Client.get_context,
        read_only=True,
    ),
    "vars": Tool(
        "One line for each variable.",
        Client.list_variables,
        optional="include_private repr_length memory error frame",
        read_only=True,
    ),
    "get": Tool(
        "The value of a variable, or of a part of it.",
        lambda client, variable, **options: client.get_variable(variable, **options),
        "variable",
        "error frame",
        read_only=True,
    ),
    "describe": Tool(
        "A table's columns and first rows, an array's statistics, or a function's source.",
        lambda client, variable, **options: client.describe(variable, **options),
        "variable",
        "error frame",
        read_only=True,
    ),
    "history": Tool(
        "The last n cells; one cell with its source and output; or the user's last traceback.",
        Client.get_history,
        optional="n cell error",
        read_only=True,
    ),
    "profile": Tool(
        "Where the running cell spends its time.",
        Client.profile,
        optional="seconds",
        read_only=True,
    ),
    "plots": Tool("Open and recently shown figures, as images.", Client.get_plots, read_only=True),
    "editor": Tool(
        "Spyder's open files, and one's unsaved text, cursor and selection.",
        Client.get_editor,
        optional="file",
        read_only=True,
    ),
    "log": Tool("What was run in the kernel through jk.", Client.get_log, read_only=True),
    "wait": Tool(
        "Collect a run that was detached or timed out. Can be repeated.",
        lambda client, id, **options: client.wait(id, **options),
        "id",
        "timeout",
        read_only=True,
    ),
    "try": Tool(
        "Run code on the real data and discard its changes to memory. Prefer it for experiments. "
        "Files, databases and the network are not protected.",
        Client.try_code,
        "code",
        "error frame timeout",
        destructive=True,
    ),
    "eval": Tool(
        "Evaluate one Python expression in the session, leaving no history.",
        Client.eval_expression,
        "expression",
        "error frame timeout",
        destructive=True,
    ),
    "exec": Tool(
        "Run code as a cell, changing the session. With name, a missing kernel is created.",
        _exec,
        "code",
        "bash detach timeout",
        creates_kernel=True,
        destructive=True,
    ),
    "undo": Tool(
        "Take back your last exec or eval that changed a variable, or each one back to id.",
        lambda client, id=None, **options: client.undo(id, **options),
        optional="id force forget",
        destructive=True,
    ),
    "edit": Tool(
        "Change a file that is open in Spyder. Use it instead of writing to disk.",
        Client.edit,
        "file old new",
        destructive=True,
    ),
    "interrupt": Tool(
        "Stop code that you started. force also stops the user's cell.",
        _interrupt,
        optional="force",
        destructive=True,
    ),
    "export": Tool(
        "Write a variable as csv, parquet, json, npy, html, png, svg or pdf. force overwrites.",
        lambda client, variable, **options: client.export(variable, **options),
        "variable file",
        "force dpi error frame timeout",
        destructive=True,
    ),
    "create": Tool(
        "Start a kernel of your own.", _create, "name", "kernel python cwd server", on_kernel=False
    ),
    "list": Tool(
        "List your own kernels.",
        lambda: (reports.named_kernels(named.list_named()), True),
        read_only=True,
        on_kernel=False,
    ),
    "restart": Tool(
        "Restart a kernel of your own, losing its variables.",
        lambda name: (named.restart(name).report, True),
        "name",
        destructive=True,
        on_kernel=False,
    ),
    "destroy": Tool(
        "End a kernel of your own.", _destroy, "name", destructive=True, on_kernel=False
    ),
}
