"""What the shortcuts and the menu actions put on the clipboard."""

from __future__ import annotations

from typing import Any

from qtpy.QtWidgets import QApplication

from spyder_jk.editor import location
from spyder_jk.sharing.presses import Presses

_NAMES = {
    "info": "connection info",
    "prompt": "agent prompt",
    "key": "connection info with its secret key",
}


class Copier:
    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin
        self._share_presses = Presses()
        self._location_presses = Presses()

    def press_share(self) -> None:
        prompt_first = self._plugin.get_conf("first_press") == "prompt"
        order = ("prompt", "info") if prompt_first else ("info", "prompt")
        if self._share_presses.choose(self._plugin.current_console(), len(order)):
            self.share(order[1])
        else:
            self.share(order[0], f" Press again for the {_NAMES[order[1]]}.")

    def share(self, kind: str, hint: str = "") -> None:
        from jk_cli.errors import KernelClientError
        from spyder_jk.sharing.texts import share_console

        plugin = self._plugin
        client, editor = plugin.current_client(), plugin.current_editor()
        notes = [location.note(editor) if editor else "", plugin.get_conf("instructions").strip()]
        try:
            level = plugin.get_conf("access")
            text = share_console(client, plugin.current_console(), kind, level, notes)
        except KernelClientError as error:
            plugin.tell(f"Nothing was copied. {error}")
            return
        if kind == "prompt" and client.is_remote():
            hint += " The agent also needs the server's token."
        QApplication.clipboard().setText(text)
        plugin.tell(f"Copied the {_NAMES[kind]}.{hint}")

    def press_location(self) -> None:
        editor = self._plugin.current_editor()
        if editor is None:
            self._plugin.tell("Nothing was copied. No file is open in the editor.")
            return
        parts = location.parts(editor)
        count = self._location_presses.choose(editor.filename, len(parts)) + 1
        copied, left = list(parts)[:count], list(parts)[count:]
        QApplication.clipboard().setText(", ".join(parts[kind] for kind in copied))
        names = " and ".join(filter(None, [", ".join(copied[:-1]), copied[-1]]))
        hint = f" Press again to add the {left[0]}." if left else ""
        self._plugin.tell(f"Copied the file's {names}.{hint}")
