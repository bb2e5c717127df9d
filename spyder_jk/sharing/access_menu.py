"""The choice of access for the active console. The pane and the status bar both offer it."""

from __future__ import annotations

from typing import Any

from qtpy.QtWidgets import QAction

# Each level's name for the user, and what it means.
LEVELS = {
    "read": ("Read only", "The agent can look, but cannot run or edit anything."),
    "ask": ("Ask first", "The agent can look and try. Each change waits for your approval."),
    "full": ("Full access", "The agent can run code and edit open files without asking."),
}
NAMES: dict[str | None, str] = {level: name for level, (name, _) in LEVELS.items()}
NAMES.update({None: "Not shared", "none": "Sharing stopped"})


class AccessChoice:
    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin
        self.levels = {level: self._action(level, NAMES[level]) for level in LEVELS}
        for action in self.levels.values():
            action.setCheckable(True)
        self.stop = self._action("none", "Stop sharing")

    def _action(self, level: str, text: str) -> QAction:
        return self._plugin.create_action(
            f"access {level}", text, triggered=lambda _=False: self._choose(level)
        )

    def add_to(self, menu: Any) -> None:
        for action in self.levels.values():
            menu.add_action(action, section="levels")
        menu.add_action(self.stop, section="stop")

    def refresh(self) -> None:
        console = self._plugin.current_console()
        for level, action in self.levels.items():
            action.setChecked(bool(console) and console.share.level == level)
        self.stop.setEnabled(bool(console) and console.share.level != "none")

    def _choose(self, level: str) -> None:
        from jk_cli.errors import KernelClientError
        from spyder_jk.sharing.texts import ready

        plugin = self._plugin
        try:
            console = ready(plugin.current_client(), plugin.current_console())
            console.share.choose(level)
        except KernelClientError as error:
            plugin.tell(str(error))
        else:
            still = " Its running code goes on until you stop it." * bool(console.activity.running)
            meaning = LEVELS[level][1] if level in LEVELS else "jk now refuses this console."
            plugin.tell(f"{NAMES[level]}. {meaning}{still * (level != 'full')}")
        self.refresh()
