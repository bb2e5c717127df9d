"""What is installed, what is missing, and the command that mends each."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable
from importlib.util import find_spec

from jk_cli.client.result import Record
from jk_cli.errors import StorageError
from jk_cli.render import command_line
from jk_cli.setup.agents import SetupOptions, claude, codex
from jk_cli.setup.edits import Edit
from jk_cli.setup.ipython_startup import ipython

TOOLS: dict[str, Callable[[SetupOptions], list[Edit]]] = {
    "ipython": ipython,
    "codex": codex,
    "claude": claude,
}


def _is_set_up(tool: str) -> bool:
    wishes = [SetupOptions()] if tool == "ipython" else [SetupOptions(), SetupOptions(project=True)]
    try:
        return any(TOOLS[tool](options)[0].action == "unchanged" for options in wishes)
    except StorageError:
        return False


def _has_clipboard() -> bool:
    # Trying it would overwrite what the user has copied.
    if sys.platform != "linux" or shutil.which("clip.exe"):
        return True
    helpers = {"WAYLAND_DISPLAY": ["wl-copy"], "DISPLAY": ["xclip", "xsel"]}
    return any(os.environ.get(k) and any(map(shutil.which, v)) for k, v in helpers.items())


def report() -> list[Record]:
    folder = command_line.quote(os.path.dirname(command_line.executable()[0]))
    extra = 'in the spyder-jk folder: pip install ".[{}]"'.format
    checks = {
        "jk on PATH": (command_line.is_on_path(), f"add {folder} to PATH, or use: pipx install ."),
        "clipboard": (_has_clipboard(), "on a desktop: sudo apt install xclip wl-clipboard"),
        "Spyder plugin": (find_spec("spyder") is not None, extra("spyder")),
        "MCP server": (find_spec("mcp") is not None, extra("mcp")),
        "%jk_share": (_is_set_up("ipython"), command_line.command("setup", "ipython")),
        "Codex": (_is_set_up("codex"), command_line.command("setup", "codex")),
        "Claude Code": (_is_set_up("claude"), command_line.command("setup", "claude")),
    }
    return [Record(name=name, ok=ok, fix=None if ok else fix) for name, (ok, fix) in checks.items()]
