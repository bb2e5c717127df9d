"""The page in Spyder's preferences."""

from __future__ import annotations

from qtpy.QtWidgets import QGroupBox, QVBoxLayout, QWidget
from spyder.api.preferences import PluginConfigPage

from spyder_jk.sharing.access_menu import LEVELS


def _group(title: str, content: QWidget) -> QGroupBox:
    group = QGroupBox(title)
    QVBoxLayout(group).addWidget(content)
    return group


class AgentPreferences(PluginConfigPage):
    def setup_page(self) -> None:
        self.access = self.create_combobox(
            "A newly shared console gives",
            [(name, level) for level, (name, _) in LEVELS.items()],
            "access",
            tip=" ".join(f"{name}: {meaning}" for name, meaning in LEVELS.values()),
        )
        self.first_press = self.create_combobox(
            "The first press copies",
            [("the connection info", "info"), ("the agent prompt", "prompt")],
            "first_press",
            tip="A second press within two seconds copies the other one.",
        )
        self.instructions = self.create_textedit(
            "Added to the end of every prompt, such as your units or what must not be changed:",
            "instructions",
        )
        layout = QVBoxLayout()
        layout.addWidget(_group("Access", self.access))
        layout.addWidget(_group("Sharing shortcut", self.first_press))
        layout.addWidget(_group("Standing instructions", self.instructions))
        layout.addStretch()
        self.setLayout(layout)
