"""Command lines that run exactly as pasted."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig


def quote(word: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(word)
    # Forward slashes and double quotes mean the same in cmd, PowerShell and Git Bash.
    word = word.replace("\\", "/")
    return word if shlex.quote(word) == word else f'"{word}"'


def executable() -> list[str]:
    """The full path of this installation's `jk`."""
    schemes = (sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user"))
    folders = os.pathsep.join(sysconfig.get_path("scripts", scheme) for scheme in schemes)
    script = shutil.which("jk", path=folders)
    if script:
        with open(script, "rb") as file:  # Another package installs a `jk` too.
            if b"jk_cli" in file.read():
                return [script]
    return [sys.executable, "-m", "jk_cli"]


def is_on_path() -> bool:
    """Whether an agent's shell finds our `jk`. It has not activated our environment."""
    environments = [os.environ.get(name) for name in ("VIRTUAL_ENV", "CONDA_PREFIX")]
    activated = tuple(os.path.join(folder, "") for folder in environments if folder)
    path = [f for f in os.get_exec_path() if not os.path.join(f, "").startswith(activated)]
    found, ours = shutil.which("jk", path=os.pathsep.join(path)), executable()
    return found is not None and len(ours) == 1 and os.path.samefile(found, ours[0])


def command(*words: str) -> str:
    return " ".join(map(quote, [*(["jk"] if is_on_path() else executable()), *words]))
