"""The commands and their options."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any, NoReturn

from jk_cli import __version__
from jk_cli.errors import InvalidRequest

Option = tuple[tuple[str, ...], dict[str, Any]]


def option(*names: str, **settings: Any) -> Option:
    return names, settings


def flag(name: str, help: str) -> Option:
    return option(name, action="store_true", help=help)


class Command:
    """`handler` names the module in this package that has a function for the command."""

    def __init__(self, handler: str, summary: str, examples: str, *options: Option) -> None:
        self.handler, self.summary, self.examples, self.options = (
            handler,
            summary,
            examples,
            options,
        )


COMMON = (
    option(
        "-f",
        "--connection-file",
        metavar="KERNEL",
        help="a share's name, a connection file's path or name, the start of a kernel's id, the "
        "connection JSON, or what %%connect_info prints; with --server, an id or a notebook's path",
    ),
    option("--name", help="a kernel of jk's own"),
    option("--server", metavar="URL", help="a Jupyter server, hub or gateway"),
    flag("--json", "print one JSON document, whatever happens"),
    option("--timeout", metavar="S", help="seconds to wait (default 60)"),
    option("--max-output", metavar="CHARS", help="cap on output (default 10000; 0: none)"),
)
CODE_SOURCES = (
    option("-i", "--file", help="read the code from a UTF-8 file, which no shell can alter"),
    flag("--stdin", "read the code from standard input"),
)
CODE = (option("code", nargs="?", metavar="CODE", help="the code"), *CODE_SOURCES)
NAME = option("variable", metavar="NAME", help="a variable, with attributes and literal subscripts")
FRAME = (
    flag("--error", "work in the user's innermost frame of their last error"),
    option(
        "--frame",
        metavar="F",
        help="a function's name or a frame's number, of the paused or running cell; with --error, "
        "of the last error",
    ),
)

GROUPS: dict[str, dict[str, Command]] = {
    "Share": {
        "share": Command(
            "share",
            "copy and print a prompt that lets an agent work in a kernel",
            "jk share -f kernel-1234.json\njk share -f 1234 --info --with-key",
            flag("--info", "the connection info instead of the prompt"),
            flag("--with-key", "include the secret key, for use on another machine"),
            flag("--no-copy", "leave the clipboard alone"),
            option("--access", choices=("read", "ask", "full"), help="what the agent may do"),
            flag("--stop", "stop sharing: jk refuses this kernel until it is shared again"),
            option("--label", help="what `jk kernels` calls this kernel"),
        ),
    },
    "Find": {
        "kernels": Command(
            "kernels",
            "list the kernels on this machine or on a server",
            "jk kernels --probe",
            flag("--probe", "ask each one for its state"),
            option("--limit", metavar="N", default=0, help="only the newest N"),
        ),
        "status": Command("session", "idle, busy, debugging, dead or unreachable", "jk status"),
    },
    "Read": {
        "context": Command("session", "the whole session at a glance", "jk context"),
        "vars": Command(
            "session",
            "one line for each variable, with credentials masked",
            "jk vars --repr-length 200\njk vars --memory\njk vars --error",
            flag("--memory", "largest first, by the memory that each keeps alive"),
            flag("--include-private", "also names that start with an underscore"),
            option("--repr-length", metavar="N", default=80, help="longest preview (default 80)"),
            *FRAME,
        ),
        "get": Command(
            "session", "a variable's value", "jk get \"cfg.paths['raw']\" --json", NAME, *FRAME
        ),
        "describe": Command(
            "session",
            "a table's columns, an array's statistics, a function's source",
            "jk describe df",
            NAME,
            *FRAME,
        ),
        "history": Command(
            "session",
            "recent cells, the user's and the agent's",
            "jk history -n 5\njk history --cell last\njk history --error",
            option("-n", metavar="N", default=20, help="how many cells (default 20)"),
            flag("--error", "the user's last traceback, with the failing frame's variables"),
            option(
                "--cell", metavar="N|last", help="one cell: the source that ran, and its output"
            ),
        ),
        "profile": Command(
            "session",
            "where the running cell spends its time",
            "jk profile --seconds 5",
            option("--seconds", metavar="S", default=2, help="how long to sample (default 2)"),
        ),
        "plots": Command("session", "open and recent figures, as image files", "jk plots"),
        "editor": Command(
            "session",
            "Spyder's open files, and one's unsaved text, cursor, cell and selection",
            "jk editor\njk editor analysis.py",
            option("path", nargs="?", default="", metavar="FILE", help="default: the current one"),
        ),
        "log": Command(
            "session",
            "what was run in a kernel through jk",
            "jk log\njk log --format ipynb > exploration.ipynb",
            option("--format", choices=("ipynb", "py"), help="print a notebook or a script"),
        ),
    },
    "Run": {
        "exec": Command(
            "session",
            "run code as a cell of the session",
            'jk exec "df = df.dropna()"\n'
            "jk exec --file step.py\n"
            'jk exec --name scratch --detach "model.fit(x, y)"',
            *CODE,
            flag("--bash", "the code is a bash script"),
            flag("--silent", "no prompt number and no result; printed output is still returned"),
            flag("--no-history", "no prompt number, and no entry in In or Out"),
            flag("--detach", "return once it has started; `jk wait ID` collects it"),
        ),
        "eval": Command(
            "session",
            "evaluate an expression, leaving no trace in the history",
            "jk eval \"df.groupby('site').size()\"",
            option("code", nargs="?", metavar="EXPR", help="one Python expression"),
            *CODE_SOURCES,
            *FRAME,
        ),
        "try": Command(
            "session",
            "run code on a copy of memory; files, databases and the network are NOT protected",
            'jk try "df = clean(df); df.shape"',
            *CODE,
            *FRAME,
        ),
        "undo": Command(
            "session",
            "take back the last exec or eval that changed a variable",
            "jk undo\njk undo 6612a09c3b1f27e40d9c5",
            option("id", nargs="?", metavar="ID", help="take back each run, back to this one"),
            flag("--force", "even if a variable has changed since, or some cannot be restored"),
            flag("--forget", "undo nothing, and free the memory that is kept for undoing"),
        ),
        "edit": Command(
            "session",
            "replace text in a file that is open in Spyder, without saving it",
            'jk edit analysis.py --old "alpha = 0.1" --new "alpha = 0.05"\n'
            "jk edit analysis.py --old-file before.txt --new-file after.txt",
            option("path", metavar="FILE", help="its path, or the end of that"),
            option("--old", metavar="TEXT", help="text that occurs exactly once in the buffer"),
            option("--new", metavar="TEXT", help="what takes its place"),
            option("--old-file", metavar="F", help="--old from a UTF-8 file; - is standard input"),
            option("--new-file", metavar="F", help="--new from a UTF-8 file; - is standard input"),
        ),
        "wait": Command(
            "session",
            "collect a run that was detached or timed out",
            "jk wait 6612a09c3b1f27e40d9c5 --timeout 600",
            option("id", metavar="ID", help="the run's msg_id"),
        ),
        "interrupt": Command(
            "session",
            "stop code that jk started",
            "jk interrupt",
            flag("--no-wait", "do not wait for the cell to end"),
            flag("--force", "stop even the user's own cell"),
        ),
        "export": Command(
            "session",
            "write an object to a csv, parquet, json, npy, html, png, svg or pdf file here",
            "jk export df data.parquet",
            NAME,
            option("path", metavar="FILE", help="its extension chooses the format"),
            flag("--force", "overwrite the file"),
            option("--dpi", metavar="N", help="a figure's dots per inch"),
            *FRAME,
        ),
        "demo": Command(
            "demo", "a short tour, on a temporary kernel unless you name one", "jk demo"
        ),
    },
    "Own kernels": {
        "create": Command(
            "kernels",
            "start a named kernel, unless it is running",
            "jk create --name scratch\njk create --name stats --kernel ir\n"
            "jk create --name project --python .venv --cwd analysis",
            option("--kernel", metavar="SPEC", help="the kernelspec (default python3)"),
            option("--python", metavar="PATH", help="instead, this Python or environment's folder"),
            option("--cwd", metavar="DIR", help="its working folder (default: this one)"),
        ),
        "list": Command("kernels", "list the named kernels", "jk list"),
        "restart": Command("kernels", "start a named kernel afresh", "jk restart --name scratch"),
        "destroy": Command("kernels", "end a named kernel", "jk destroy --name scratch"),
        "wipe": Command("kernels", "end every named kernel", "jk wipe"),
    },
    "Integrate": {
        "mcp": Command("integrate", "serve MCP on standard input and output", "jk mcp"),
        "serve": Command(
            "integrate",
            "serve the named kernels over HTTP",
            "jk serve --port 8123",
            option("--host", default="127.0.0.1", help="the address (default 127.0.0.1)"),
            option("--port", default=8000, help="the port (default 8000; 0: any free one)"),
        ),
        "setup": Command(
            "integrate",
            "check the installation, or set up an agent or IPython",
            "jk setup\njk setup codex --dry-run\njk setup ipython",
            option(
                "tool", nargs="?", choices=("codex", "claude", "ipython"), help="what to set up"
            ),
            flag("--project", "for this folder instead of for the user"),
            flag("--approve-reads", "let the agent run Find and Read commands without asking"),
            flag("--approve-try", "also `try`, whose code can reach your files and the network"),
            flag("--dry-run", "only show what would change"),
            flag("--remove", "undo the set-up"),
        ),
        "completion": Command(
            "integrate",
            "print a script that makes a shell complete jk's commands",
            'eval "$(jk completion bash)"',
            option("shell", choices=("bash", "zsh", "tcsh"), help="the shell"),
        ),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}

_EPILOG = """\
examples:
  jk context                       see the session that the user has shared
  jk try "df.dropna().shape"       experiment without changing it
  jk exec -f kernel-1234.json --json "x = 41"
  jk exec --name scratch "import numpy"     a kernel of your own

The kernel is the one given by -f, --name or --server; else by JK_CONNECTION_FILE; else the
one that is shared. Exit codes: 0 ok, 1 the code failed, 2 jk could not run it, 124 timeout."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # A fixed width spares the import that measures the terminal.
        super().__init__(
            formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=100),
            **settings,
        )

    def error(self, message: str) -> NoReturn:
        raise InvalidRequest(f"{message[:300]}. See `{self.prog} --help`.")


def _overview() -> str:
    lines = ["Work in a live Jupyter kernel: the user's session, or one of your own."]
    for title, group in GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:11}{c.summary}" for name, c in group.items())]
    return "\n".join(lines)


def build(names: Iterable[str] = COMMANDS, listed: bool = False) -> argparse.ArgumentParser:
    """`listed` gives argparse each command's summary, which completion scripts need."""
    parser = _Parser(prog="jk", description=_overview(), epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"jk {__version__}")
    for flags, settings in COMMON:
        parser.add_argument(*flags, **settings)
    subparsers = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, help="see above", prog="jk"
    )
    for name in names:
        command = COMMANDS[name]
        epilog = f"examples:\n{command.examples}"
        summary: dict[str, Any] = {"help": command.summary} if listed else {}
        subparser = subparsers.add_parser(
            name, description=command.summary, epilog=epilog, **summary
        )
        for flags, settings in command.options:
            subparser.add_argument(*flags, **settings)
        common = subparser.add_argument_group("common options")
        for flags, settings in COMMON:  # No default, which would undo one given earlier.
            common.add_argument(*flags, **settings, default=argparse.SUPPRESS)
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    try:
        # Building every command's parser would take longer than the call itself.
        return build(COMMANDS.keys() & words or COMMANDS).parse_args(words)
    except InvalidRequest:
        if sum("_port" in word for word in words) < 2:
            raise
        # The usual message would repeat the words, and one of them is the kernel's key.
        raise InvalidRequest(
            "The shell has split the connection JSON into words. Save it as a file and give -f its "
            "path or, in bash or zsh, put it in single quotes."
        ) from None
