"""The guest package as text, named after its contents so that versions can coexist."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jk_cli import settings
from jk_cli.errors import InvalidRequest

_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "guest")
NAME_FILE = "name.txt"


def _read(folder: str, prefix: str) -> dict[str, bytes]:
    files = {}
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py"):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:
                files[prefix + name[:-3]] = file.read()
        elif name.isalpha():
            files.update(_read(f"{folder}/{name}", f"{prefix}{name}."))
    return files


@lru_cache(maxsize=None)
def _files() -> dict[str, bytes]:
    return _read(_FOLDER, "")


def sources() -> dict[str, str]:
    """Each module's text, by a name such as `run.cells`."""
    return {name: text.decode() for name, text in _files().items()}


@lru_cache(maxsize=None)
def package() -> str:
    """Every call needs this, so a wheel has it ready. In a checkout, the files may change."""
    with suppress(FileNotFoundError), open(os.path.join(_FOLDER, NAME_FILE), "rb") as file:
        return file.read().decode()
    import zlib

    checksum = size = 0
    for text in _files().values():
        checksum, size = zlib.crc32(text, checksum), size + len(text)
    return f"_jk_{checksum:08x}{size % 256:02x}"


def trial_arguments() -> dict[str, Any]:
    isolation = settings.text("JK_TRY_ISOLATION", "auto")
    if isolation not in ("auto", "copies"):
        raise InvalidRequest(f"JK_TRY_ISOLATION must be auto or copies, not {isolation!r}.")
    return {"isolation": isolation}


def install_request() -> dict[str, Any]:
    """The content of an `execute_request` that installs the guest and leaves no other trace."""
    install = f"answer = install({package()!r}, SOURCES, 'ipykernel')"
    program = f"{sources()['bootstrap']}\n{install}"
    # As an expression it meets no input transformer, and binds no name of the user's.
    run = f"lambda scope: __import__('builtins').exec({program!r}, scope) or scope['answer']"
    expression = f"({run})({{'SOURCES': {sources()!r}}})"
    return {
        "code": "",
        "silent": True,
        "store_history": False,
        "user_expressions": {"jk": expression},
        "allow_stdin": False,
        "stop_on_error": False,
    }


def install_failure(reply: dict[str, Any]) -> str | None:
    """What went wrong, if the kernel tried. One that is not IPython's does not try."""
    answer = (reply.get("user_expressions") or {}).get("jk") or {}
    if answer.get("status") == "error":
        return f"{answer.get('ename')}: {answer.get('evalue')}"
    text = answer.get("data", {}).get("text/plain", "None")
    return None if text == "None" else text[1:-1]
