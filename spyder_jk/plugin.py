"""Connects the parts to Spyder. `jk_cli` is imported later, so that Spyder starts no slower."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QIcon, QKeySequence
from spyder.api.config.decorators import on_conf_change
from spyder.api.fonts import SpyderFontType
from spyder.api.plugin_registration.decorators import on_plugin_available, on_plugin_teardown
from spyder.api.plugins import Plugins, SpyderDockablePlugin
from spyder.api.widgets.menus import SpyderMenu
from spyder.plugins.ipythonconsole.api import IPythonConsoleWidgetMenus
from spyder.plugins.mainmenu.api import ApplicationMenus, EditMenuSections

from spyder_jk.pane.status import AgentStatus, agent_icon, most_pressing
from spyder_jk.pane.widget import AgentPane
from spyder_jk.preferences import AgentPreferences
from spyder_jk.sharing.access_menu import AccessChoice
from spyder_jk.sharing.altgr import AltGrGuard
from spyder_jk.sharing.clipboard import Copier
from spyder_jk.sharing.key_clashes import ClashWarning
from spyder_jk.signals import connect

if TYPE_CHECKING:
    from spyder_jk.console.console import Console

SHARE = "share with an agent"
COPY_LOCATION = "copy file location"
MESSAGE_MS = 8000


class AgentPlugin(SpyderDockablePlugin):
    NAME = CONF_SECTION = "spyder_jk"
    REQUIRES: ClassVar = [Plugins.IPythonConsole]
    OPTIONAL: ClassVar = [
        Plugins.Editor,
        Plugins.MainMenu,
        Plugins.Preferences,
        Plugins.Shortcuts,
        Plugins.StatusBar,
    ]
    TABIFY: ClassVar = [Plugins.VariableExplorer, Plugins.Help]
    WIDGET_CLASS = AgentPane
    DISABLE_ACTIONS_WHEN_HIDDEN = False
    CONF_WIDGET_CLASS = AgentPreferences
    CONF_FILE = True
    CONF_VERSION = "1.0.0"
    CONF_DEFAULTS: ClassVar = [
        (NAME, {"access": "full", "first_press": "info", "instructions": ""}),
        ("shortcuts", {f"{NAME}/{SHARE}": "Ctrl+Alt+K", f"{NAME}/{COPY_LOCATION}": "Ctrl+Alt+C"}),
    ]

    @staticmethod
    def get_name() -> str:
        return "Agent"

    @staticmethod
    def get_description() -> str:
        return "Share a console with a coding agent, and see what the agent does in it."

    @classmethod
    def get_icon(cls) -> QIcon:
        return agent_icon()

    def on_initialize(self) -> None:
        self._consoles: dict[object, Console] = {}
        self._status: AgentStatus | None = None
        self._undo_for_consoles = ExitStack()
        self._copier = copier = Copier(self)
        self._share = self._create_shortcut(SHARE, "Share with an agent", copier.press_share)
        self._locate = self._create_shortcut(
            COPY_LOCATION, "Copy file location", copier.press_location
        )
        self._console_actions = [
            self.create_action(
                f"copy {kind}", text, triggered=lambda _=False, kind=kind: copier.share(kind)
            )
            for kind, text in [
                ("prompt", "Share with an agent"),
                ("info", "Copy connection info"),
                ("key", "Copy connection info with key"),
            ]
        ]
        self._console_actions[0].setIcon(agent_icon())
        self._access = AccessChoice(self)
        self._console_actions.append(self._access.stop)
        self._show_work = self.create_action(
            "show work", "Show the agent's work", triggered=lambda _=False: self._go_to_work()
        )
        self._tab_icon = agent_icon()
        self._clashes = ClashWarning(self.main, [self._share, self._locate])
        self._altgr = AltGrGuard(self, [self._share, self._locate])
        self._clash_timer = QTimer(self, singleShot=True, interval=500, timeout=self._check_keys)
        pane = self.get_widget()
        self._access.add_to(pane.access_menu)
        pane.sig_share_requested.connect(partial(copier.share, "prompt"))
        pane.sig_insert_requested.connect(self._insert_in_editor)
        pane.sig_message.connect(self.tell)

    def _create_shortcut(self, name: str, text: str, triggered: Any) -> Any:
        action = self.create_action(
            name,
            text,
            triggered=lambda: triggered(),
            context=Qt.ApplicationShortcut,
            shortcut_context=self.CONF_SECTION,
            register_shortcut=True,
        )
        action.setAutoRepeat(False)  # A held key is one press.
        self.main.addAction(action)
        return action

    def on_close(self, cancelable: bool = False) -> None:
        self._clash_timer.stop()
        self._clashes.close()
        self._altgr.close()
        self._forget_consoles()  # When Spyder quits, it calls no teardown.
        for action in (self._share, self._locate):
            self.main.removeAction(action)

    def update_font(self) -> None:
        self.get_widget().set_style(
            self.get_font(SpyderFontType.Monospace), self.get_color_scheme()
        )

    @on_conf_change(section="appearance", option="selected")
    def on_colour_scheme_change(self, _name: str) -> None:
        self.update_font()

    @on_plugin_available(plugin=Plugins.IPythonConsole)
    def on_consoles_available(self) -> None:
        consoles, undo = self.get_plugin(Plugins.IPythonConsole), self._undo_for_consoles
        connect(undo, consoles.sig_shellwidget_created, self._add_console)
        connect(undo, consoles.sig_shellwidget_deleted, self._remove_console)
        connect(undo, consoles.sig_shellwidget_changed, self._show_current_console)
        menu = consoles.get_widget().get_menu(IPythonConsoleWidgetMenus.TabsContextMenu)
        for action in self._console_actions:
            menu.add_action(action, section=self.NAME)
            undo.callback(menu.remove_action, action.action_id)

    @on_plugin_teardown(plugin=Plugins.IPythonConsole)
    def on_consoles_teardown(self) -> None:
        self._forget_consoles()

    def _menu_items(self) -> list[tuple[Any, str, str]]:
        return [
            *((action, ApplicationMenus.Consoles, self.NAME) for action in self._console_actions),
            (self._locate, ApplicationMenus.Edit, EditMenuSections.Copy),
        ]

    @on_plugin_available(plugin=Plugins.MainMenu)
    def on_main_menu_available(self) -> None:
        for action, menu, section in self._menu_items():
            self.get_plugin(Plugins.MainMenu).add_item_to_application_menu(action, menu, section)

    @on_plugin_teardown(plugin=Plugins.MainMenu)
    def on_main_menu_teardown(self) -> None:
        main_menu = self.get_plugin(Plugins.MainMenu)
        for action, menu, _ in self._menu_items():
            main_menu.remove_item_from_application_menu(action.action_id, menu)

    @on_plugin_available(plugin=Plugins.Preferences)
    def on_preferences_available(self) -> None:
        self.get_plugin(Plugins.Preferences).register_plugin_preferences(self)

    @on_plugin_teardown(plugin=Plugins.Preferences)
    def on_preferences_teardown(self) -> None:
        self.get_plugin(Plugins.Preferences).deregister_plugin_preferences(self)

    @on_plugin_available(plugin=Plugins.Shortcuts)
    def on_shortcuts_available(self) -> None:
        self.get_plugin(Plugins.Shortcuts).sig_shortcuts_updated.connect(self._on_new_shortcuts)

    @on_plugin_teardown(plugin=Plugins.Shortcuts)
    def on_shortcuts_teardown(self) -> None:
        shortcuts = self.get_plugin(Plugins.Shortcuts)
        shortcuts.sig_shortcuts_updated.disconnect(self._on_new_shortcuts)
        for action in (self._share, self._locate):
            shortcuts.unregister_shortcut(action, self.CONF_SECTION, action.name)

    @on_plugin_available(plugin=Plugins.StatusBar)
    def on_status_bar_available(self) -> None:
        self._status = AgentStatus(self.get_widget())
        self._status.menu = menu = SpyderMenu(self._status)
        for action in (self._show_work, self._console_actions[0]):
            menu.add_action(action, section="main")
        self._access.add_to(menu)
        self._status.sig_clicked.connect(self._status.show_menu)
        self._status.show_consoles(None, None)
        self.get_plugin(Plugins.StatusBar).add_status_widget(self._status)

    @on_plugin_teardown(plugin=Plugins.StatusBar)
    def on_status_bar_teardown(self) -> None:
        self.get_plugin(Plugins.StatusBar).remove_status_widget(AgentStatus.ID)
        if self._status:
            self._status.deleteLater()
            self._status = None

    def tell(self, message: str) -> None:
        self.show_status_message(message, MESSAGE_MS)

    def current_client(self) -> Any:
        return self.get_plugin(Plugins.IPythonConsole).get_current_client()

    def current_console(self) -> Console | None:
        client = self.current_client()
        return self._consoles.get(client.shellwidget) if client else None

    def current_editor(self) -> Any:
        editor = self.get_plugin(Plugins.Editor, error=False)
        return editor.get_current_editor() if editor else None

    def editor_stack(self) -> Any:
        editor = self.get_plugin(Plugins.Editor, error=False)
        return editor.get_widget().get_current_editorstack() if editor else None

    def _add_console(self, shell: Any) -> None:
        from spyder_jk.console.console import Console

        if shell not in self._consoles:
            self._consoles[shell] = console = Console(shell, self)
            console.sig_changed.connect(self._show_current_console)
            console.sig_restarted.connect(self._on_restart)
            console.requests.sig_arrived.connect(self._on_request)
            console.share.sig_changed.connect(self._mark_tabs)
            self._show_current_console()

    def _remove_console(self, shell: Any) -> None:
        if shell in self._consoles:
            self._consoles.pop(shell).close()
            for console in self._consoles.values():  # One of them may have the same kernel.
                console.share.record_again()
            self._show_current_console()

    def _forget_consoles(self) -> None:
        self._undo_for_consoles.close()
        while self._consoles:
            console = self._consoles.popitem()[1]
            console.sig_changed.disconnect(self._show_current_console)
            self._mark_tab(console, QIcon())
            console.leave_kernel()
            console.close()

    def _mark_tab(self, console: Console, icon: QIcon) -> None:
        tabs = console.client.container.tabwidget
        tabs.setTabIcon(tabs.indexOf(console.client), icon)

    def _mark_tabs(self) -> None:
        for console in self._consoles.values():
            self._mark_tab(console, self._tab_icon if console.share.is_shared else QIcon())

    def _elsewhere(self) -> Console | None:
        current = self.current_console()
        return most_pressing(c for c in self._consoles.values() if c is not current)

    def _show_current_console(self, _shell: object = None) -> None:
        console = self.current_console()
        if console:
            console.activity.is_unseen = False
        self.get_widget().show_console(console)
        self._access.refresh()
        if self._status:
            self._status.show_consoles(console, self._elsewhere())

    def _go_to_work(self) -> None:
        current, other = self.current_console(), self._elsewhere()
        if other and not (current and current.requests.waiting):
            other.client.container.tabwidget.setCurrentWidget(other.client)
        self.switch_to_plugin()

    def _on_request(self) -> None:
        """It takes no focus, and opens no pane that the user has closed."""
        current = self.current_console()
        if current and current.requests.waiting and self.dockwidget.isVisible():
            self.dockwidget.raise_()
        self.tell("An agent waits for your approval in the Agent pane.")

    def _keys(self) -> str:
        return str(self._share.shortcut().toString(QKeySequence.NativeText))

    def _on_new_shortcuts(self) -> None:
        self.get_widget().show_how_to_share(self._keys(), self.get_conf("first_press") == "prompt")
        self._clash_timer.start()  # Other plugins may set their keys after this signal.

    def _check_keys(self) -> None:
        if shortcuts := self.get_plugin(Plugins.Shortcuts, error=False):
            self._clashes.check(shortcuts.get_shortcut_data())

    def apply_conf(self, options_set: set[str], notify: bool = True) -> None:
        super().apply_conf(options_set, notify)
        self._on_new_shortcuts()

    def _on_restart(self, console: Console) -> None:
        message = f"{console.client.get_name()} has restarted, and is still shared."
        console.activity.announce(message)
        self.tell(message)

    def _insert_in_editor(self, code: str) -> None:
        from spyder_jk.editor.indenting import indented, margin_below

        editor = self.current_editor()
        if editor is None or editor.isReadOnly():
            self.tell("Nothing was inserted. The editor has no file that can be changed.")
            return
        # On lines of its own, so that none of the user's text is split or replaced.
        cursor = editor.textCursor()
        cursor.clearSelection()
        cursor.movePosition(cursor.MoveOperation.EndOfBlock)
        lines, line = editor.toPlainText().split("\n"), cursor.block().text()
        code = indented(code, margin_below(lines, cursor.blockNumber(), editor.indent_chars))
        editor.setTextCursor(cursor)
        editor.insert_text(f"\n{code}" if line.strip() else code.removeprefix(line))
        self.get_plugin(Plugins.Editor).switch_to_plugin()
        editor.setFocus()
