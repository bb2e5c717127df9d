"""`%jk_share`. It prepares this session, and leaves the text and the clipboard to `jk share`."""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
from typing import Any, NoReturn

from IPython.core.error import UsageError

from jk_cli.client import guest_source
from jk_cli.guest import bootstrap

HELP = """Let an agent work in this session: copy a prompt for it, and show the prompt.

%jk_share [--access read|ask|full] [--info] [--with-key] [--no-copy] [--label TEXT] [--stop]
"""
SECONDS = 20

# The guest stays for good once it is installed; a terminal's server comes and goes.
_server: Any = None


def register(shell: Any, python: str) -> None:
    """`python` is the interpreter in which jk is installed."""

    def jk_share(line: str) -> None:
        share(shell, python, line)

    jk_share.__doc__ = HELP
    shell.register_magic_function(jk_share, "line", "jk_share")


def _install_guest(host: str) -> None:
    failure = bootstrap.install(guest_source.package(), guest_source.sources(), host)
    if failure:
        raise UsageError(f"jk could not start in this session ({failure}). Nothing was changed.")


def _serve_kernel() -> str:
    from ipykernel.connect import get_connection_file

    _install_guest("ipykernel")
    return os.path.abspath(get_connection_file())


def _serve_terminal(shell: Any) -> str:
    global _server
    if getattr(shell, "pt_app", None) is None:
        raise UsageError("%jk_share needs IPython's full prompt. Start it without --simple-prompt.")
    if _server is None:
        try:
            from jk_cli.ipython.terminal import TerminalServer
        except ImportError:
            raise UsageError(
                "Sharing a terminal needs pyzmq here. Run: %pip install pyzmq"
            ) from None
        _install_guest("terminal")
        _server = TerminalServer(sys.modules[f"{guest_source.package()}.hosts.terminal"].terminal)
    return str(_server.connection_file)


def _stop_terminal() -> None:
    global _server
    server, _server = _server, None
    if server:
        _set_access("terminal", "none")
        server.stop()
    print("This session is no longer shared." if server else "This session was not shared.")


def _run_jk_share(python: str, words: list[str]) -> subprocess.CompletedProcess[str]:
    # This environment's Python settings, and this folder's modules, are not for jk's Python.
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    try:
        return subprocess.run(
            [python, "-m", "jk_cli", "share", *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            env=environment,
            cwd=os.path.dirname(python),
            timeout=SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"jk could not be run ({error}). Run `jk setup ipython` again.") from None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. {HELP}")


def _parse(words: list[str]) -> argparse.Namespace:
    """Here as well as in `jk share`, so that a mistyped line changes no access."""
    parser = _Parser(add_help=False)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--access", choices=("read", "ask", "full"))
    choice.add_argument("--stop", action="store_const", const="none", dest="access")
    for flag in ("--info", "--with-key", "--no-copy", "--json"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--label")
    return parser.parse_args(words)


def _set_access(host: str, level: str | None) -> None:
    session = sys.modules[f"{guest_source.package()}.hosts.{host}"].session
    if level == "ask" and not session.access.has_window:
        raise UsageError("`ask` needs Spyder with jk's plugin. Choose read or full.")
    if not session.current_run:  # In an agent's own code, it counts as a command from outside.
        session.access.set_from_inside(level)


def share(shell: Any, python: str, line: str) -> None:
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        raise UsageError(f"{error}. {HELP}") from None
    in_kernel = hasattr(shell, "kernel")
    if "-h" in words or "--help" in words:
        print(HELP)
        return
    level = _parse(words).access
    if level == "none" and not in_kernel:
        _stop_terminal()
        return
    file = _serve_kernel() if in_kernel else _serve_terminal(shell)
    _set_access("ipykernel" if in_kernel else "terminal", level)
    label = [] if in_kernel else ["--label", "terminal IPython"]
    done = _run_jk_share(python, [*label, *words, "-f", file])
    if done.returncode:
        raise UsageError(done.stderr.strip())
    print(done.stdout + done.stderr, end="")
