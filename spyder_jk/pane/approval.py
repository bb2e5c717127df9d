"""The part of the pane that holds an agent's request, with Run and Refuse."""

from __future__ import annotations

from typing import Any

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QFont, QTextCursor, QTextOption
from qtpy.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)
from spyder.utils.palette import SpyderPalette

from spyder_jk.console.entries import Held
from spyder_jk.console.requests import Requests
from spyder_jk.pane.drawing import Pen

# So that a click that was meant for one request cannot approve the next.
ARMING_MS = 400
LINES_SHOWN = 12

_WISHES = {
    "eval": "evaluate this",
    "bash": "run this in a shell",
    "undo": "take back its changes",
    "edit": "edit a file",
}


class ApprovalBar(QFrame):
    def __init__(self, parent: QWidget, font: QFont, scheme: dict[str, Any]) -> None:
        super().__init__(parent)
        self._requests: Requests | None = None
        self.held: Held | None = None
        self.setObjectName("approval")
        border = f"1px solid {SpyderPalette.COLOR_WARN_2}"
        self.setStyleSheet(f"QFrame#approval {{border: {border}; border-radius: 4px}}")
        self.title = QLabel(self, wordWrap=True, textFormat=Qt.PlainText)
        self.title.setStyleSheet("font-weight: bold")
        self.code = QTextBrowser(self)
        # It wraps, since no part of what is approved may be out of sight to the right.
        self.code.setWordWrapMode(QTextOption.WrapAtWordBoundaryOrAnywhere)
        self.code.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.reason = QLineEdit(self, placeholderText="Why not? (optional)")
        self.run, self.refuse = QPushButton("Run", self), QPushButton("Refuse", self)
        self.run.clicked.connect(self._on_run)
        self.refuse.clicked.connect(self._on_refuse)
        self.reason.returnPressed.connect(self._on_refuse)
        self._arming = QTimer(self, singleShot=True, interval=ARMING_MS, timeout=self._arm)
        row, layout = QHBoxLayout(), QVBoxLayout(self)
        for button in (self.run, self.refuse):
            button.setFocusPolicy(Qt.TabFocus)
            row.addWidget(button)
        row.addWidget(self.reason, 1)
        layout.addWidget(self.title)
        layout.addWidget(self.code)
        layout.addLayout(row)
        self.set_style(font, scheme)

    def set_style(self, font: QFont, scheme: dict[str, Any]) -> None:
        self._pen = Pen(self.code, font, scheme)

    def _fit(self) -> None:
        wanted = self.code.document().size().height()
        most = LINES_SHOWN * self.code.fontMetrics().lineSpacing()
        height = int(min(wanted, most)) + 2 * self.code.frameWidth() + 2
        self.code.setMaximumHeight(height)
        self.code.setMinimumHeight(min(height, most // 3))  # More would resize the user's panes.

    def _arm(self) -> None:
        self.run.setEnabled(True)

    def show_requests(self, requests: Requests | None) -> None:
        waiting = requests.waiting if requests else []
        earlier, self.held = self.held, waiting[0] if waiting else None
        self._requests = requests
        self.setVisible(bool(waiting))
        if self.held is None:
            return
        lines = self.held.code.strip("\n").count("\n") + 1
        size = f" ({lines:,} lines)" if lines > LINES_SHOWN // 2 else ""
        more = f" {len(waiting) - 1} more waiting." if len(waiting) > 1 else ""
        wish = _WISHES.get(self.held.op, "run this")
        self.title.setText(f"The agent asks to {wish}{size}.{more}")
        if self.held is not earlier:
            self.code.clear()
            self._pen.draw_request(QTextCursor(self.code.document()), self.held)
            self.code.moveCursor(QTextCursor.Start)
            self.reason.clear()
            self.run.setEnabled(False)
            self._arming.start()

    def _on_run(self) -> None:
        if self._requests and self.held:
            self._requests.decide(self.held, "approved")

    def _on_refuse(self) -> None:
        if self._requests and self.held:
            self._requests.decide(self.held, "refused", self.reason.text().strip())
