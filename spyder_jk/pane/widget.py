"""The Agent pane: its toolbar, and either the feed or how to begin."""

from __future__ import annotations

import html
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

import qtawesome
from qtpy.compat import getsavefilename
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QFont
from qtpy.QtWidgets import (
    QApplication,
    QMessageBox,
    QStackedWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)
from spyder.api.widgets.main_widget import PluginMainWidget
from spyder.utils.misc import getcwd_or_home
from spyder.utils.palette import SpyderPalette
from spyder.widgets.emptymessage import EmptyMessageWidget

from spyder_jk.sharing.access_menu import LEVELS, NAMES

if TYPE_CHECKING:
    from spyder_jk.console.console import Console
    from spyder_jk.console.entries import Run
    from spyder_jk.pane.approval import ApprovalBar
    from spyder_jk.pane.feed import Feed

UNDO_SECONDS = 5


class AgentPane(PluginMainWidget):
    sig_share_requested = Signal()
    sig_insert_requested = Signal(str)
    sig_message = Signal(str)
    _sig_save_failed = Signal(str)

    def __init__(self, name: str, plugin: Any, parent: QWidget | None = None) -> None:
        super().__init__(name, plugin, parent)
        self._console: Console | None = None
        self._style: tuple[QFont, dict[str, Any]] = (QFont(), {})
        self._how_to = ""
        # These are made when they are first seen, and not while Spyder starts.
        self.approval: ApprovalBar | None = None
        self.feed: Feed | None = None
        self._empty: QWidget | None = None
        self._empty_texts = ("", "")
        self._pages = QStackedWidget(self)
        self._column = QVBoxLayout()
        self._column.addWidget(self._pages, 1)
        self.setLayout(self._column)
        self._sig_save_failed.connect(self._on_save_failed)

    def get_title(self) -> str:
        return "Agent"

    def get_focus_widget(self) -> QWidget:
        return self._pages.currentWidget() or self

    def setup(self) -> None:
        share_icon = qtawesome.icon("mdi.share-variant", color=SpyderPalette.ICON_1)
        self._add_button("share", "Copy the agent prompt", share_icon, self.sig_share_requested)
        icon = self.create_icon
        self._stop = self._add_button("stop", "Stop the agent's code", icon("stop"), self._on_stop)
        self._save = self._add_button("save", "Save as a notebook", icon("filesave"), self._on_save)
        self._clear = self._add_button("clear", "Clear", icon("editclear"), self._on_clear)
        self.access_menu = self.create_menu("access")
        self.access_button = button = QToolButton(self)
        button.ID = "access"
        button.setText(NAMES[None])
        button.setToolTip("What an agent may do in this console")
        button.setToolButtonStyle(Qt.ToolButtonTextOnly)
        button.setPopupMode(QToolButton.InstantPopup)
        button.setMenu(self.access_menu)
        # Qt misses that the pointer has left while the menu was open.
        self.access_menu.aboutToHide.connect(lambda: button.setAttribute(Qt.WA_UnderMouse, False))
        # Spyder's toolbars give each button the width of an icon.
        width = button.fontMetrics().horizontalAdvance(NAMES["none"]) + 30
        button.setStyleSheet(f"QToolButton {{width: {width}px}}")
        self.add_item_to_toolbar(button, self.get_main_toolbar(), section="access")

    def _add_button(self, name: str, text: str, icon: Any, triggered: Any) -> Any:
        action = self.create_action(name, text, icon=icon, triggered=triggered)
        self.add_item_to_toolbar(action, self.get_main_toolbar(), section="main")
        return action

    def update_actions(self) -> None:
        activity = self._console and self._console.activity
        self._stop.setEnabled(bool(activity and activity.running))
        self.access_button.setText(f"{NAMES[self._level()]} ▾")
        for action in (self._save, self._clear):
            action.setEnabled(bool(activity and activity.entries))

    def _level(self) -> str | None:
        return self._console.share.level if self._console else None

    def set_style(self, font: QFont, scheme: dict[str, Any]) -> None:
        self._style = font, scheme
        for part in (self.feed, self.approval):
            if part:
                part.set_style(font, scheme)

    def show_how_to_share(self, keys: str, prompt_is_first: bool) -> None:
        press = f"Press <b>{html.escape(keys)}</b>{'' if prompt_is_first else ' twice'}"
        self._how_to = (
            f"{press if keys else 'Choose <b>Consoles > Share with an agent</b>'}, then paste into "
            "your coding agent. It can then work in the active console, and what it runs there "
            "appears here."
        )
        self._show_page()

    def show_console(self, console: Console | None) -> None:
        self._console = console
        self.update_actions()
        self._show_page()

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._show_page()

    def _show_page(self) -> None:
        if not self.isVisible():
            return
        self._show_requests()
        if self._console and self._console.activity.entries:
            self.feed = self.feed or self._create_feed()
            self._pages.setCurrentWidget(self.feed)
            self.feed.show_entries(self._console.activity.entries)
            return
        if not self._how_to:  # Spyder has not set the keys yet.
            return
        texts = self._texts_when_empty()
        if self._empty is None or texts != self._empty_texts:
            if self._empty:
                self._pages.removeWidget(self._empty)
                self._empty.deleteLater()
            self._empty = EmptyMessageWidget(self, text=texts[0], description=texts[1])
            self._empty_texts = texts
            self._pages.addWidget(self._empty)
        self._pages.setCurrentWidget(self._empty)

    def _texts_when_empty(self) -> tuple[str, str]:
        level = self._level()
        if level in LEVELS:
            return "This console is shared", f"{LEVELS[level][1]} What it does will appear here."
        return "Sharing has stopped" if level else "Work with a coding agent", self._how_to

    def _show_requests(self) -> None:
        requests = self._console.requests if self._console else None
        if self.approval is None and requests and requests.waiting:
            from spyder_jk.pane.approval import ApprovalBar

            self.approval = ApprovalBar(self, *self._style)
            self._column.addWidget(self.approval)
        if self.approval:
            self.approval.show_requests(requests)

    def _create_feed(self) -> Feed:
        from spyder_jk.pane.feed import Feed

        feed = Feed(self, *self._style)
        feed.sig_copy_requested.connect(self._on_copy)
        feed.sig_insert_requested.connect(self.sig_insert_requested)
        feed.sig_undo_requested.connect(self._on_undo)
        self._pages.addWidget(feed)
        return feed

    def _on_copy(self, code: str) -> None:
        QApplication.clipboard().setText(code)
        self.sig_message.emit("Copied the code.")

    def _on_stop(self) -> None:
        def report(signalled: bool) -> None:
            self.sig_message.emit(
                "Interrupted the agent's code."
                if signalled
                else "Nothing was interrupted. If the code still runs, use the console's stop."
            )

        if self._console:
            self._console.stop_agent(report)

    def _on_undo(self, run: Run) -> None:
        from jk_cli.errors import KernelClientError
        from spyder_jk.sharing.route import own_client

        if self._console is None:
            return
        runs = self._console.activity.runs()
        later = sum(bool(other.undoable) for other in runs[runs.index(run) + 1 :])
        question = f"This also takes back the agent's {later} later run{'s' * (later > 1)}. Go on?"
        if later and QMessageBox.question(self, "Undo", question) != QMessageBox.Yes:
            return
        tab = self._console.client

        def undo() -> None:
            """As any client does, so that it waits for a running cell and the log records it."""
            try:
                with own_client(tab) as client:
                    result = client.undo(run.id, timeout=UNDO_SECONDS)
                busy = (
                    "Nothing was undone: the console is busy." if result.started is False else None
                )
                self.sig_message.emit(
                    busy or result.evalue or ("Undone." if result.ok else "Undoing.")
                )
            except KernelClientError as error:
                self.sig_message.emit(f"Nothing was undone. {error}")

        Thread(target=undo, daemon=True).start()

    def _on_clear(self) -> None:
        if self._console:
            self._console.activity.clear()

    def _on_save(self) -> None:
        console, start = self._console, str(Path(getcwd_or_home(), "agent.ipynb"))
        path, _ = getsavefilename(self, "Save as a notebook", start, "Notebooks (*.ipynb)")
        if path and console:
            entries = [run.as_journal_entry() for run in console.activity.runs()]
            # Thousands of cells take seconds.
            Thread(target=self._write_notebook, args=(Path(path), entries)).start()

    def _write_notebook(self, path: Path, entries: list[dict[str, Any]]) -> None:
        from jk_cli.render.notebook import as_notebook

        try:
            path.write_text(as_notebook(entries), "utf-8", "backslashreplace")
        except OSError as error:
            self._sig_save_failed.emit(f"{path} could not be written: {error.strerror}.")
        else:
            self.sig_message.emit(f"Saved {path}")

    def _on_save_failed(self, reason: str) -> None:
        QMessageBox.critical(self, "Save as a notebook", f"<p>{html.escape(reason)}</p>")
