"""Keeps an agent's run from saving the user's files, and says when it ran an older text."""

from __future__ import annotations

import os
import re
import sys
from contextlib import ExitStack
from typing import Any, Callable

from ..hooks import hook
from ..session import Session
from ..trial.spyder import RUNNER
from .own_modules import names_in, own_modules
from .runs import Run
from .sources import on_disk


def watch(undo: ExitStack, session: Session) -> None:
    def file_code(
        original: Callable[..., Any], runner: Any, filename: str, save_all: bool = True, **more: Any
    ) -> Any:
        run = session.current_run
        if run is None:
            return original(runner, filename, save_all, **more)
        # Spyder would first save every file that the user has open.
        text = original(runner, filename, False, **more)
        saved = None if session.access.has_window else on_disk(filename)
        if text is not None and saved is not None and saved.splitlines() != text.splitlines():
            run.warn(
                f"This ran the text in Spyder's editor, which differs from {filename} on disk. "
                "If you changed the file, your change did not run: ask the user to reload it."
            )
        return text

    runner = getattr(sys.modules.get(RUNNER), "SpyderCodeRunner", None)
    if hasattr(runner, "_get_file_code"):
        hook(undo, runner, "_get_file_code", file_code)


def _is_used(path: str, code: str, shell: Any) -> bool:
    """Whether the code may have read this file from the disk."""
    modules = (names_in(module)["__file__"] for module in own_modules(shell).values())
    stem = re.escape(os.path.splitext(os.path.basename(path))[0])
    is_named = re.search(rf"(?:%run|\bimport|\bfrom)\s[^\n]{{0,300}}\b{stem}\b", code)
    if is_named or os.path.realpath(path) in map(os.path.realpath, modules):
        return True
    return on_disk(path) == code  # As by `--file`.


def warn_of_unsaved(session: Session, run: Run) -> None:
    for path in session.access.unsaved if run.operation.name in ("exec", "eval", "try") else ():
        if _is_used(path, run.code or "", session.shell):
            run.warn(
                f"{path} has unsaved edits in Spyder. `import`, `%run` and --file read the saved "
                "file, without them; `%runfile` and `%runcell` run the editor's text. To import "
                "the edits, ask the user to save."
            )
