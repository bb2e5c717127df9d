"""To Windows, AltGr is Ctrl+Alt. A key that types a character that way, such as ć, must type it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAction, QApplication


def _would_swallow(action: QAction, event: Any) -> bool:
    text, held = event.text(), event.modifiers()
    if not (text and text.isprintable() and held & Qt.ControlModifier and held & Qt.AltModifier):
        return False
    keys = action.shortcut().toString(QKeySequence.PortableText)
    modifiers, key = keys[:-1], keys[-1:]
    # The event's own key may be the typed character. Windows' code for a key is its letter.
    is_our_key = modifiers.startswith("Ctrl+Alt+") and ord(key) in (
        event.key(),
        event.nativeVirtualKey(),
    )
    return is_our_key and text.upper() != key


class AltGrGuard(QObject):
    """Watches only the widget that has the focus: watching every event would slow Spyder."""

    def __init__(self, parent: QObject, actions: Sequence[QAction]) -> None:
        super().__init__(parent)
        self._actions, self._watched = actions, None
        self._application: Any = QApplication.instance()
        self._application.focusChanged.connect(self._watch)

    def _watch(self, _before: object, widget: Any) -> None:
        if self._watched is not None:
            with suppress(RuntimeError):  # It has been deleted.
                self._watched.removeEventFilter(self)
        # On a Mac these keys are Cmd+Option, which types nothing although it has a text.
        self._watched = None if sys.platform == "darwin" else widget
        if self._watched is not None:
            self._watched.installEventFilter(self)

    def eventFilter(self, _widget: QObject, event: Any) -> bool:
        if event.type() == QEvent.ShortcutOverride and any(
            _would_swallow(action, event) for action in self._actions
        ):
            event.accept()  # Qt now delivers it as an ordinary key.
            return True
        return False

    def close(self) -> None:
        with suppress(TypeError):  # Spyder may close a plugin twice.
            self._application.focusChanged.disconnect(self._watch)
        self._watch(None, None)
