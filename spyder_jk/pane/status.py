"""The status bar's item."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import qtawesome
from qtpy.QtCore import QPoint
from qtpy.QtGui import QIcon
from spyder.api.widgets.status import StatusBarWidget
from spyder.utils.palette import SpyderPalette

from spyder_jk.sharing.access_menu import NAMES

if TYPE_CHECKING:
    from spyder_jk.console.console import Console

_LABELS = {**NAMES, "read": "Shared: read only", "ask": "Shared: ask first", "full": "Shared"}


def _work(console: Console) -> str | None:
    if console.requests.waiting:
        return "Agent waiting for you"
    return "Agent running" if console.activity.running else None


def _state(console: Console | None) -> str:
    if console is None:
        return _LABELS[None]
    if console.share.level is None and console.activity.entries:  # Through its connection file.
        return _work(console) or "Used by an agent"
    return _work(console) or _LABELS[console.share.level]


def most_pressing(consoles: Iterable[Console]) -> Console | None:
    """Of the consoles that are out of sight, the one that the user should hear of."""

    def urgency(console: Console) -> tuple[bool, bool, bool]:
        activity = console.activity
        return bool(console.requests.waiting), bool(activity.running), activity.is_unseen

    return max((c for c in consoles if any(urgency(c))), key=urgency, default=None)


def agent_icon() -> QIcon:
    return qtawesome.icon("mdi.robot-outline", color=SpyderPalette.ICON_1)


class AgentStatus(StatusBarWidget):
    ID = "spyder_jk_status"
    INTERACT_ON_CLICK = True

    def get_icon(self) -> QIcon:
        return agent_icon()

    def get_tooltip(self) -> str:
        return "Whether the active console is shared with an agent. Click to change that."

    def show_menu(self) -> None:
        self.menu.render()
        self.menu.popup(self.mapToGlobal(QPoint(0, -self.menu.sizeHint().height())))

    def show_consoles(self, current: Console | None, elsewhere: Console | None) -> None:
        text = _state(current)
        if elsewhere:
            text += f" · {_work(elsewhere) or 'Agent worked'} in {elsewhere.client.get_name()}"
        self.set_value(text)
