"""Says when an agent runs Spyder's buffer and the file differs. With the plugin, it cannot."""

from __future__ import annotations

import sys
import tokenize
from contextlib import ExitStack, suppress
from typing import Any, Callable

from ..hooks import hook
from ..session import Session
from ..trial.spyder import RUNNER


def watch(undo: ExitStack, session: Session) -> None:
    def file_code(
        original: Callable[..., Any], runner: Any, filename: str, save_all: bool = True, **more: Any
    ) -> Any:
        run = session.current_run
        if run is None or session.access.has_window:
            return original(runner, filename, save_all, **more)
        # Saving the buffers first would overwrite what was changed on disk.
        text = original(runner, filename, False, **more)
        with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(filename) as file:
            if text is not None and file.read().splitlines() != text.splitlines():
                run.warn(
                    f"This ran the text in Spyder's editor, which differs from {filename} on disk. "
                    "If you changed the file, your change did not run: ask the user to reload it."
                )
        return text

    runner = getattr(sys.modules.get(RUNNER), "SpyderCodeRunner", None)
    if hasattr(runner, "_get_file_code"):
        hook(undo, runner, "_get_file_code", file_code)
