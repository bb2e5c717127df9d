"""The text that the user pastes to an agent, for Spyder, `%jk_share` and `jk share` alike."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from importlib.resources import files
from string import Template

from jk_cli.errors import InvalidRequest
from jk_cli.render.command_line import command, note_for_cmd, quote
from jk_cli.transport import connection
from jk_cli.transport.base import Target
from jk_cli.transport.zeromq import FileTarget

CLIPBOARD_SECONDS = 2

_ACCESS = {
    "read": "Your access is `read`: you can look, but jk refuses to run or edit anything. Give me "
    "the code instead.",
    "ask": "Your access is `ask`: reads and `try` run at once. Each `exec`, `eval`, `undo` and "
    "`edit` waits until I approve it in Spyder, so give it a generous --timeout.",
    "full": "Your access is `full`: your code runs without my approval.",
}
# The template's lines that start with one of these are only for some readers.
_RUNS, _EDITOR = "[runs]", "[editor]"

# Reading it back catches a helper that failed, or garbled the text, without saying so.
_COPY = """\
import sys, time, pyperclip
text = sys.stdin.buffer.read().decode()
pyperclip.copy(text)
for _ in range(20):  # xclip takes over the clipboard a moment after it returns.
    if pyperclip.paste().splitlines() == text.splitlines():
        sys.exit(0)
    time.sleep(0.03)
sys.exit(1)
"""


def _connection_json(target: Target, with_key: bool) -> str:
    if not isinstance(target, FileTarget):
        raise InvalidRequest("A kernel behind a server has no connection info. Share the prompt.")
    info = target.connection()
    return json.dumps(
        {k: info[k] for k in info if with_key or k not in connection.SECRETS}, indent=2
    )


def connection_info(target: Target, *, with_key: bool = False) -> str:
    lines = [_connection_json(target, with_key), ""]
    if isinstance(target, FileTarget) and target.path:
        lines += [
            f"Connection file: {target.path}",
            f"jupyter console --existing {quote(target.path)}",
        ]
    if with_key:
        lines.append("This holds the kernel's key: whoever has it can run code as you.")
    return "\n".join(lines) + "\n"


def check_can_be_named(target: Target) -> None:
    if not target.arguments:
        raise InvalidRequest("A prompt needs a connection file. Save the JSON, and give its path.")


def prompt(
    target: Target,
    level: str,
    *,
    has_editor: bool = False,
    with_key: bool = False,
    notes: Sequence[str] = (),
) -> str:
    """`notes` are extra paragraphs, such as the open file or the user's own instructions."""
    check_can_be_named(target)
    source = files("jk_cli.resources").joinpath("prompt.txt").read_text("utf-8")
    for mark, applies in ((_RUNS, level != "read"), (_EDITOR, has_editor)):
        source = re.sub(f"(?m)^{re.escape(mark)}" + ("" if applies else ".*\n"), "", source)
    kernel = " ".join(map(quote, target.arguments))
    text = Template(source).substitute(jk=command(), kernel=kernel, access=_ACCESS[level])
    paragraphs = [text.strip(), *filter(None, [note_for_cmd(), *notes])]
    if with_key:
        paragraphs.append(
            "On another machine, forward these ports, save this as a file and give it to -f. "
            f"It holds the kernel's key:\n{_connection_json(target, with_key)}"
        )
    return "\n\n".join(paragraphs) + "\n"


def copy_to_clipboard(text: str) -> bool:
    """In a process of its own, since clipboard helpers can hang, or hold our pipes open."""
    process = subprocess.Popen(
        [sys.executable, "-c", _COPY],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        cwd=sys.prefix,  # `-c` imports from the current folder, which may have a `random.py`.
    )
    try:
        process.communicate(text.encode(errors="replace"), CLIPBOARD_SECONDS)
    except subprocess.TimeoutExpired:
        from jk_cli.guest.run.processes import kill_tree

        kill_tree(process.pid)
    return process.wait() == 0
