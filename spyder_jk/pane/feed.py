"""The list of entries. Only the latest are drawn, so its cost does not grow with their number."""

from __future__ import annotations

from typing import Any, NamedTuple

from qtpy.QtCore import QTimer, QUrl, Signal
from qtpy.QtGui import QFont, QTextCursor, QTextOption
from qtpy.QtWidgets import QTextBrowser, QWidget

from spyder_jk.console.entries import Entry, Run
from spyder_jk.pane.drawing import Pen

PAGE = 40
REDRAW_MS = 100


class _Drawn(NamedTuple):
    position: int
    version: int


class Feed(QTextBrowser):
    sig_copy_requested = Signal(str)
    sig_insert_requested = Signal(str)
    sig_undo_requested = Signal(object)

    def __init__(self, parent: QWidget, font: QFont, scheme: dict[str, Any]) -> None:
        super().__init__(parent)
        self.setOpenLinks(False)
        self.setUndoRedoEnabled(False)
        self.setWordWrapMode(QTextOption.WrapAtWordBoundaryOrAnywhere)
        self.document().setDocumentMargin(8)
        self._entries: list[Entry] = []
        # The index of the first entry on show, and what was drawn from there on.
        self._first = 0
        self._drawn: list[_Drawn] = []
        self._following = True
        self._redrawing = False
        self._timer = QTimer(self, singleShot=True, interval=REDRAW_MS, timeout=self._redraw)
        self.anchorClicked.connect(self._on_link)
        self.verticalScrollBar().valueChanged.connect(self._on_scroll)
        self.verticalScrollBar().rangeChanged.connect(self._keep_following)
        self.set_style(font, scheme)

    def set_style(self, font: QFont, scheme: dict[str, Any]) -> None:
        self._pen = Pen(self, font, scheme)
        self._start_at(self._first)

    def show_entries(self, entries: list[Entry]) -> None:
        if entries is not self._entries:
            self._entries, self._following = entries, True
            self._start_at(len(entries) - PAGE)
        elif not self._timer.isActive():
            self._timer.start()

    def _start_at(self, first: int) -> None:
        self._first, self._drawn = max(first, 0), []
        self._redraw()

    def _redraw(self) -> None:
        if self._following and len(self._entries) - self._first > 2 * PAGE:
            self._first, self._drawn = len(self._entries) - PAGE, []
        shown = self._entries[self._first : self._first + 2 * PAGE]
        pairs = enumerate(zip(shown, self._drawn, strict=False))
        stale = next((i for i, (e, d) in pairs if e.version != d.version), len(self._drawn))
        if self._drawn and stale == len(shown):
            return
        bar, cursor = self.verticalScrollBar(), QTextCursor(self.document())
        self._redrawing, scrolled = True, bar.value()
        if not self._drawn:
            self.document().clear()  # This also frees the thumbnails.
        cursor.beginEditBlock()
        cursor.movePosition(QTextCursor.End)
        if not self._drawn:
            self._pen.draw_top(cursor, self._first)
        elif stale < len(self._drawn):
            cursor.setPosition(self._drawn[stale].position, QTextCursor.KeepAnchor)
            cursor.removeSelectedText()
        del self._drawn[stale:]
        for index, entry in enumerate(shown[stale:], self._first + stale):
            self._drawn.append(_Drawn(cursor.position(), entry.version))
            self._pen.draw(cursor, entry, index)
        if len(shown) == 2 * PAGE and not self._following:
            self._pen.draw_bottom(cursor)
        cursor.endEditBlock()
        bar.setValue(bar.maximum() if self._following else scrolled)
        self._redrawing = False

    def _on_scroll(self, value: int) -> None:
        if not self._redrawing:
            has_the_last = self._first + 2 * PAGE > len(self._entries)
            self._following = has_the_last and value == self.verticalScrollBar().maximum()

    def _keep_following(self, _minimum: int, maximum: int) -> None:
        if self._following:
            self.verticalScrollBar().setValue(maximum)

    def _on_link(self, link: QUrl) -> None:
        verb, _, number = link.toString().partition(":")
        if verb == "earlier":
            self._turn_to(self._first - PAGE, anchor=self._first)
        elif verb == "later":
            self._turn_to(self._first + PAGE, anchor=self._first + 2 * PAGE - 1)
        elif verb == "latest":
            self._following = True
            self._start_at(len(self._entries) - PAGE)
        else:
            self._act_on(self._entries[int(number)], verb)

    def _turn_to(self, first: int, anchor: int) -> None:
        """Show another page, scrolled to the entry that the user was at."""
        self._following = False
        self._start_at(first)
        block = self.document().findBlock(self._drawn[anchor - self._first].position)
        top = self.document().documentLayout().blockBoundingRect(block).top()
        self.verticalScrollBar().setValue(int(top) - self.viewport().height() // 2)

    def _act_on(self, entry: Entry, verb: str) -> None:
        if verb == "fold":
            entry.expanded = not entry.expanded
            entry.version += 1
            self._following = False  # What was clicked stays under the pointer.
            self._redraw()
            self._on_scroll(self.verticalScrollBar().value())
        elif verb == "undo":
            self.sig_undo_requested.emit(entry)
        elif isinstance(entry, Run):
            signal = self.sig_copy_requested if verb == "copy" else self.sig_insert_requested
            signal.emit(entry.source)
