"""Changes to other programs' files: all are planned before any is made."""

from __future__ import annotations

import codecs
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from jk_cli import storage
from jk_cli.errors import StorageError


class Edit(NamedTuple):
    path: Path
    what: str
    before: bytes | None
    after: bytes | None

    @property
    def action(self) -> str:
        if self.before == self.after:
            return "unchanged"
        return "delete" if self.after is None else "create" if self.before is None else "change"


def plan(path: Path, what: str, rewrite: Callable[[str], str]) -> Edit:
    """`rewrite` maps the file's text to its new text; an empty one stands for no file."""
    try:
        before = path.read_bytes() if path.exists() else None
        text = (before or b"").decode("utf-8-sig").replace("\r\n", "\n")
        new = rewrite(text)
    except (OSError, ValueError) as error:
        raise StorageError(
            f"{path} cannot be read as it is ({error}), so nothing was changed. Mend it, and run "
            "this again."
        ) from None
    if new == text or not new:
        return Edit(path, what, before, before if new == text else None)
    after = new.replace("\n", "\r\n" if b"\r\n" in (before or b"") else "\n").encode()
    mark = codecs.BOM_UTF8 if (before or b"").startswith(codecs.BOM_UTF8) else b""
    return Edit(path, what, before, mark + after)


def apply(edit: Edit) -> None:
    path = edit.path.resolve()  # Settings are often a link into a dotfiles folder.
    temporary = f"{path}.jk-{os.getpid()}"
    try:
        if edit.after is None:
            path.unlink()
            if path.parent.name == "jk":
                with suppress(OSError):
                    path.parent.rmdir()
            return
        with storage.create(temporary) as file:
            file.write(edit.after)
        if edit.before is not None:
            shutil.copymode(path, temporary)
        storage.replace(temporary, path)
    except OSError as error:
        storage.remove(temporary)
        raise StorageError(
            f"Cannot write {path}: {error.strerror}. Check its permissions."
        ) from None
