"""Qt fires neither of two actions that have the same keys, and tells nobody."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAction, QMessageBox, QShortcut, QWidget


def _rivals(action: QAction, registered: Sequence[Any]) -> list[str]:
    keys, rivals = action.shortcut(), []
    for entry in registered:
        other = entry.qobject
        if keys.isEmpty() or other is action or not isinstance(other, (QAction, QShortcut)):
            continue
        with suppress(RuntimeError):  # Spyder's list outlives the widgets in it.
            if keys == (other.shortcut() if isinstance(other, QAction) else other.key()):
                package = type(other.parent()).__module__.partition(".")[0].replace("_", "-")
                rivals.append(f'"{entry.name}" of {package}')
    return list(dict.fromkeys(rivals))


class ClashWarning:
    def __init__(self, window: QWidget, actions: Sequence[QAction]) -> None:
        self._window, self._actions = window, actions
        self._explained: list[str] = []
        self._box: QMessageBox | None = None

    def check(self, registered: Sequence[Any]) -> None:
        """`registered` is Spyder's list of shortcuts."""
        clashes = [
            f'{action.shortcut().toString(QKeySequence.NativeText)} is both "{action.text()}" '
            f"of spyder-jk and {rival}."
            for action in self._actions
            for rival in _rivals(action, registered)
        ]
        if clashes == self._explained:
            return
        self._explained = clashes
        self.close()
        if clashes:
            advice = (
                "Keys that belong to two actions do nothing. Change one of them in Preferences > "
                "Keyboard shortcuts, or turn one plugin off in Preferences > Plugins. The menu "
                "actions work meanwhile."
            )
            text = "\n\n".join([*clashes, advice])
            self._box = QMessageBox(QMessageBox.Warning, "Shortcut clash", "", parent=self._window)
            self._box.setTextFormat(Qt.PlainText)
            self._box.setText(text)
            self._box.setModal(False)
            self._box.show()

    def close(self) -> None:
        if self._box:
            self._box.close()
            self._box.deleteLater()
            self._box = None
