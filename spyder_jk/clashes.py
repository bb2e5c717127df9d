"""Qt fires neither of two actions that have the same keys, and tells nobody."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAction, QMessageBox, QShortcut, QWidget


def _rivals(action: QAction, window: QWidget) -> Iterator[str]:
    keys = action.shortcut()
    if keys.isEmpty():
        return
    # An action's keys work wherever it has been added, and plugins own their actions.
    for other in window.findChildren(QAction):
        if other is not action and keys in other.shortcuts():
            yield _describe(other, other.text().replace("&", ""))
    for other in window.findChildren(QShortcut):
        if other.key() == keys:
            yield _describe(other, "a shortcut")


def _describe(rival: Any, name: str) -> str:
    package = type(rival.parent()).__module__.partition(".")[0]
    return f'"{name}" of {package.replace("_", "-")}'


class ClashWarning:
    def __init__(self, window: QWidget, actions: Sequence[QAction]) -> None:
        self._window, self._actions = window, actions
        self._explained: list[str] = []
        self._box: QMessageBox | None = None

    def check(self) -> None:
        clashes = [
            f'{action.shortcut().toString(QKeySequence.NativeText)} is both "{action.text()}" '
            f"of spyder-jk and {rival}."
            for action in self._actions
            for rival in dict.fromkeys(_rivals(action, self._window))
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
