"""The status bar's item."""

from __future__ import annotations

from typing import TYPE_CHECKING

import qtawesome
from qtpy.QtGui import QIcon
from spyder.api.widgets.status import StatusBarWidget
from spyder.utils.palette import SpyderPalette

if TYPE_CHECKING:
    from spyder_jk.console.console import Console

_LABELS = {"private": "Not shared", "shared": "Shared", "restarted": "Restarted: share again"}


def agent_icon() -> QIcon:
    return qtawesome.icon("mdi.robot-outline", color=SpyderPalette.ICON_1)


class AgentStatus(StatusBarWidget):
    ID = "spyder_jk_status"
    INTERACT_ON_CLICK = True

    def get_icon(self) -> QIcon:
        return agent_icon()

    def get_tooltip(self) -> str:
        return "Whether the active console is shared with an agent. Click to see its work."

    def show_console(self, console: Console | None) -> None:
        if console and console.activity.running:
            self.set_value("Agent running")
        else:
            self.set_value(_LABELS[console.sharing if console else "private"])
