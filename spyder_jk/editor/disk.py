"""Keeps a run from using a buffer that the file on disk has overtaken."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from qtpy.QtCore import QFileInfo
from spyder.utils import encoding


def is_unsaved(file: Any) -> bool:
    return bool(file.editor.document().isModified())


def unsaved_files(stack: Any) -> list[str]:
    return [file.filename for file in (stack.data if stack else []) if is_unsaved(file)]


def _is_noticed(file: Any) -> bool:
    """Whether Spyder has seen the file's last change, if only to ask the user about it."""
    return bool(QFileInfo(file.filename).lastModified() == file.lastmodified)


def has_changed(stack: Any, file: Any) -> bool:
    """Whether the disk has a text that the buffer has never had."""
    if _is_noticed(file) and not is_unsaved(file):
        return False
    try:
        text = encoding.read(file.filename)[0]
    except OSError:
        return False
    is_known = hash(text) == stack.autosave.file_hashes.get(file.filename)
    return not is_known and text.splitlines() != file.editor.toPlainText().splitlines()


def catch_up(stack: Any, file: Any) -> None:
    """As Spyder does once its editor has the focus."""
    if not is_unsaved(file) and has_changed(stack, file):
        stack.reload(stack.data.index(file))


def _refusal(filename: str) -> str:
    return (
        f"Nothing was run: {os.path.basename(filename)} has changed on disk, and it also has "
        "unsaved edits in Spyder, so either version would be out of date. The user must keep "
        "one, with File > Save or File > Revert. An agent can put its change into the editor "
        "with `jk edit`, and then ask the user to save."
    )


class FreshCode:
    """Stands between a kernel and the editor, which it asks for the text of a file or a cell."""

    def __init__(self, plugin: Any, console: Any) -> None:
        self._plugin, self._console = plugin, console

    def install(self, undo: ExitStack, shell: Any) -> None:
        def register(name: str, handler: Callable[..., Any]) -> None:
            shell.kernel_comm_handlers[name] = handler  # For the kernels after a restart.
            with suppress(AttributeError, RuntimeError):  # The console has closed.
                shell.kernel_handler.kernel_comm.register_call_handler(name, handler)

        self._spyders = dict(shell.kernel_comm_handlers)
        for name, ours in (("get_file_code", self._file_code), ("run_cell", self._cell_code)):
            if name in self._spyders:
                register(name, ours)
                undo.callback(register, name, self._spyders[name])

    def _file_code(self, filename: str, save_all: bool = True) -> Any:
        saves = save_all and self._plugin.get_conf("save_all_before_run", section="run")
        return self._check(filename, saves) or self._spyders["get_file_code"](filename, save_all)

    def _cell_code(self, cell_name: object, filename: str) -> Any:
        return self._check(filename, False) or self._spyders["run_cell"](cell_name, filename)

    def _check(self, filename: str, saves_all: bool) -> str | None:
        """Code to run in its place. On an exception, the kernel would run the file on disk."""
        stack, is_agents = self._plugin.editor_stack(), self._console.activity.running
        if stack is None or not (is_agents or self._console.share.is_shared):
            return None
        index = stack.has_filename(filename) if filename else None
        wanted = [] if index is None else [stack.data[index]]
        # Saving the other buffers would overwrite what was changed in their files.
        for file in filter(is_unsaved, stack.data if saves_all else wanted):
            # A user whom Spyder has already asked has chosen their buffer.
            if (is_agents or not _is_noticed(file)) and has_changed(stack, file):
                return f"raise RuntimeError({_refusal(file.filename)!r})"
        for file in wanted:
            catch_up(stack, file)
        return None
