"""Command lines that run exactly as pasted.

On Windows nobody knows which shell will get the line, so it is written to mean the same in
PowerShell, cmd and Git Bash.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import sysconfig

_PLAIN = r"\w./:~+\-"
# PowerShell or bash acts on these between double quotes. PowerShell takes curly ones for quotes.
_ACTIVE = '$`"“”„'
# A `$` is harmless right before the closing quote. Only what is left needs single quotes, which
# cmd does not know.
_SPECIAL = re.compile(
    rf"(?P<double>[^{_PLAIN}{_ACTIVE}]*\$(?![^{_PLAIN}])|[^{_PLAIN}{_ACTIVE}]+)|[{_ACTIVE}]"
)


def _is_plain(word: str) -> bool:
    return bool(word) and not _SPECIAL.search(word)


def _quote_inside(word: str) -> str:
    """Quote only the special characters, so that no shell sees a variable's name after one."""
    word = _SPECIAL.sub(lambda run: f'"{run[0]}"' if run["double"] else f"'{run[0]}'", word)
    return word.replace("''", "")  # Side by side, PowerShell would read them as an apostrophe.


def quote(word: str) -> str:
    """An argument."""
    if sys.platform != "win32":
        return shlex.quote(word)
    word = word.replace("\\", "/")
    if _is_plain(word) or re.search(f"[%!{_ACTIVE}]", word):
        return _quote_inside(word)
    return f'"{word}"'


def _short_name(path: str) -> str:
    """The last part of a path as Windows also knows it, such as ANNLEE~1, on most drives."""
    import ctypes

    short = ctypes.create_unicode_buffer(1024)
    if hasattr(ctypes, "windll"):
        ctypes.windll.kernel32.GetShortPathNameW(path, short, len(short))
    return re.split(r"[\\/]", short.value or path)[-1]


def _without_need_of_quotes(program: str) -> str:
    parts = program.replace("\\", "/").split("/")
    return "/".join(
        _short_name("/".join(parts[:end])) if _SPECIAL.search(part) else part
        for end, part in enumerate(parts, 1)
    )


def join(words: list[str]) -> str:
    """A program and its arguments."""
    if sys.platform != "win32":
        return shlex.join(words)
    # To PowerShell, a line that starts with a quote is a string and not a command.
    return " ".join([_quote_inside(_without_need_of_quotes(words[0])), *map(quote, words[1:])])


def executable() -> list[str]:
    """The full path of this installation's `jk`."""
    name = "jk.exe" if sys.platform == "win32" else "jk"
    for scheme in (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")):
        script = os.path.join(sysconfig.get_path("scripts", scheme), name)
        if os.path.isfile(script) and os.access(script, os.X_OK):
            with open(script, "rb") as file:  # Another package installs a `jk` too.
                if b"jk_cli" in file.read():
                    return [script]
    # Spyder may run in the Python that has no console, and so prints nothing.
    return [re.sub(r"(?i)pythonw\.exe$", "python.exe", sys.executable), "-m", "jk_cli"]


def spellings() -> list[list[str]]:
    """Each way in which an agent may name this `jk`, as its shell splits the line into words."""
    program, *arguments = executable()
    names = [program]
    if sys.platform == "win32":
        names += [program.replace("\\", "/"), _without_need_of_quotes(program)]
    return [["jk"], *([name, *arguments] for name in dict.fromkeys(names))]


def is_on_path() -> bool:
    """Whether an agent's shell finds our `jk`. It has not activated our environment."""
    environments = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    activated = tuple(os.path.normcase(os.path.join(f, "")) for f in environments if f)
    path = [
        folder
        for folder in os.get_exec_path()
        if not os.path.normcase(os.path.join(folder, "")).startswith(activated)
    ]
    found, ours = shutil.which("jk", path=os.pathsep.join(path)), executable()
    # Windows also looks in the current folder, which the agent will not be in.
    return len(ours) == 1 and os.path.isabs(found or "") and os.path.samefile(found or "", ours[0])


def command(*words: str) -> str:
    return join([*(["jk"] if is_on_path() else executable()), *words])


def note_for_cmd() -> str:
    """What to tell the agent where a drive has no short names, and one line cannot suit all."""
    if sys.platform != "win32" or '"' not in command():
        return ""
    program, *arguments = executable()
    whole = " ".join([f'"{program}"', *arguments])
    return f"In cmd.exe, and only there, write the program as {whole}."
