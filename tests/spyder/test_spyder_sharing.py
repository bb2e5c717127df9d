"""Each test starts a Spyder, which is slow, so each follows a user through several steps."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from desktop import Agent, until

from support.shell import jk

pytestmark = pytest.mark.timeout(600)

ACTIONS = {
    "Share with an agent",
    "Stop sharing",
    "Copy connection info",
    "Copy connection info with key",
}
CONSOLES_MENU = "main.get_plugin('mainmenu').get_application_menu('consoles_menu')"
TAB_MENU = "consoles.get_widget().tabwidget.menu"

SCRIPT = """\
import math

# %% Load data
a = 1
b = 2

# %%
c = 3
"""


def choose(spyder, menu, text):
    spyder.ask(f"menu = {menu}; menu.popup(QtCore.QPoint(200, 200))")
    spyder.wait("menu.isVisible()")
    spyder.ask(f"menu.setActiveAction(next(a for a in menu.actions() if a.text() == {text!r}))")
    spyder.press("Return")
    spyder.wait("not menu.isVisible()")


@pytest.mark.parametrize("binding", ["pyqt5", "pyqt6"])
def test_press_paste_and_the_agent_reads_a_variable(spyder, binding):
    spyder.start()
    assert spyder.ask("QtCore.qVersion()")[0] == binding[-1]
    assert spyder.status() == "Not shared"
    assert jk("get", "answer").returncode == 2
    spyder.type_cell("answer = 6 * 7")
    file = spyder.ask("consoles.get_current_client().connection_file")
    connection = json.loads(Path(file).read_text())

    spyder.ask("shown = []; main.statusBar().messageChanged.connect(shown.append)")
    info, message = spyder.copy_with("ctrl+alt+k")
    assert message in spyder.ask("shown")
    assert message == "Copied the connection info. Press again for the agent prompt."
    assert json.JSONDecoder().raw_decode(info)[0]["shell_port"] == connection["shell_port"]
    assert f"jupyter console --existing {file}" in info
    assert spyder.status() == "Shared"

    spyder.focus("editor.get_current_editor()")
    agent = spyder.share()
    assert connection["key"] not in info + agent.prompt
    pasted = [subprocess.run(c, shell=True, capture_output=True, text=True) for c in agent.commands]
    assert [done.returncode for done in pasted] == [0] * len(pasted)
    assert "answer: int = 42" in pasted[0].stdout
    assert jk("get", "answer").stdout == "42\n"

    assert set(spyder.ask(f"menu_texts({CONSOLES_MENU})")) >= ACTIONS
    assert set(spyder.ask(f"menu_texts({TAB_MENU})")) >= ACTIONS
    spyder.copy_with("ctrl+alt+k")
    choose(spyder, TAB_MENU, "Share with an agent")
    until(spyder.clipboard, agent.commands[0])
    choose(spyder, TAB_MENU, "Copy connection info with key")
    with_key = until(spyder.clipboard, connection["key"])
    assert jk("get", "answer", "-f", with_key).stdout == "42\n"

    spyder.ask("consoles.create_window()")
    spyder.focus("shell()._control")
    assert spyder.copy_with("ctrl+alt+k")[0] == info


def test_a_press_after_two_seconds_is_a_first_press(monkeypatch):
    from spyder_jk.sharing import presses

    moments = iter([100, 101.9, 102.5, 104.6, 104.7])
    monkeypatch.setattr(presses, "time", type("Clock", (), {"monotonic": lambda: next(moments)}))
    counter = presses.Presses()
    assert [counter.choose(console, 2) for console in "aaaab"] == [0, 1, 1, 0, 0]


def test_editor_location_preferences_and_other_keys(spyder, home):
    script = home / "my analysis.py"
    script.write_text(SCRIPT)
    spyder.start(files=[script])
    spyder.wait("editor.get_current_filename()", str(script))
    spyder.wait("len(editor.get_current_editor().get_cell_list()) == 2")
    spyder.ask("editor.get_current_editor().go_to_line(5)")
    cell = f'{script}, cell "Load data" (lines 3-6)'
    assert [spyder.copy_with("ctrl+alt+c", times) for times in (1, 2, 3)] == [
        (str(script), "Copied the file's path. Press again to add the cell."),
        (cell, "Copied the file's path and cell. Press again to add the line."),
        (f"{cell}, line 5", "Copied the file's path, cell and line."),
    ]
    assert spyder.share().prompt.endswith(f"I am at {cell}, line 5.\n")

    spyder.focus("editor.get_current_editor()")
    spyder.press("ctrl+End", "x", "shift+Up")
    spyder.wait("editor.get_current_editor().has_selected_text()")
    assert "cell (lines 7-9), lines 8-9. It has unsaved changes" in spyder.share().prompt

    spyder.ask("preferences = main.get_plugin('preferences'); preferences.open_dialog()")
    spyder.wait("dialog = preferences.get_container().dialog; dialog and dialog.isVisible()")
    spyder.ask("dialog.set_current_index(dialog.get_index_by_name('spyder_jk'))")
    spyder.ask("page = dialog.get_page(); page.first_press.combobox.setCurrentIndex(1)")
    spyder.ask("page.access.combobox.setCurrentIndex(0)")
    spyder.focus("page.instructions.textbox")
    instructions = "Use <SI> units, 100% of $time."
    spyder.type(instructions)
    spyder.wait("page.instructions.textbox.toPlainText()", instructions)
    spyder.ask("dialog.accept()")
    spyder.ask(
        "keys = main.get_plugin('shortcuts')\n"
        "keys.set_shortcut('Ctrl+Alt+J', 'share with an agent', 'spyder_jk', 'spyder_jk')\n"
        "keys.apply_shortcuts()"
    )
    spyder.focus("shell()._control")
    prompt, message = spyder.copy_with("ctrl+alt+j")
    assert message == "Copied the agent prompt. Press again for the connection info."
    assert prompt.endswith(f"\n\n{instructions}\n")
    assert Agent(prompt).run("eval", "1 + 1") == "2\n"
    spyder.ask("consoles.create_new_client()")
    spyder.wait("at_prompt()")
    spyder.ask("plugin.switch_to_plugin()")
    until(spyder.pane_text, "Press <b>Ctrl+Alt+J</b>, then paste")
    spyder.focus("shell()._control")
    assert "access is `read`" in spyder.copy_with("ctrl+alt+j")[0]


def test_turning_the_plugin_off_removes_what_it_added(spyder, home):
    script = home / "script.py"
    script.write_text("print('as', 'opened')")
    spyder.start(files=[script])
    agent = spyder.share()
    spyder.show_pane()
    spyder.ask("main.unregister_plugin(plugin); registry.delete_plugin('spyder_jk')")

    for menu in (CONSOLES_MENU, TAB_MENU):
        assert not ACTIONS & set(spyder.ask(f"menu_texts({menu})"))
    edit_menu = CONSOLES_MENU.replace("consoles", "edit")
    assert "Copy file location" not in spyder.ask(f"menu_texts({edit_menu})")
    assert not ACTIONS & set(spyder.ask("[action.text() for action in main.actions()]"))
    assert "spyder_jk_status" not in spyder.ask("[*main.get_plugin('statusbar').STATUS_WIDGETS]")
    assert "spyder_jk" not in spyder.ask("[*main.get_plugin('preferences').config_pages]")
    shortcuts = "[data.context for data in main.get_plugin('shortcuts').get_shortcut_data()]"
    assert "spyder_jk" not in spyder.ask(shortcuts)
    ours = "[w for w in main.findChildren(QtWidgets.QWidget) if 'spyder_jk' in repr(type(w))]"
    spyder.wait(ours, lambda widgets: not widgets)
    assert jk("eval", "1").returncode == 2

    assert spyder.ask("marked_tabs()") == []
    agent.run("exec", "x = 1")
    assert "no editor that jk can reach" in agent.run("editor", exit_code=2)
    # Without the plugin, jk can only say that the editor's text ran, and keep it from being saved.
    assert agent.run("exec", f"%runfile {script}") == "as opened\n"
    spyder.focus("shell()._control")
    spyder.ask("editor.get_current_editor().insert_text('1; ')")
    script.write_text("print('as', 'changed')")
    assert "your change did not run" in agent.run("exec", f"%runfile {script}")
    assert "changed" in script.read_text()
    spyder.ask("consoles.create_new_client()")
    spyder.run_cell("import sys; print('guests:', sum(m.startswith('_jk_') for m in sys.modules))")
    until(spyder.console_text, "guests: 0")


@pytest.mark.parametrize("binding", ["pyqt6"])
def test_a_clash_with_another_plugin_is_explained(spyder):
    spyder.start({("external_plugins", "spyder_copy_current/enable"): True})
    boxes = "[box.text() for box in windows(QtWidgets.QMessageBox)]"
    (text,) = spyder.wait(boxes)
    assert re.search(r"Ctrl\+Alt\+K is both .* of spyder-copy-current\.", text)
    assert "Preferences > Keyboard shortcuts" in text

    spyder.ask(
        "keys = main.get_plugin('shortcuts')\n"
        "keys.set_shortcut('Ctrl+Alt+J', 'share with an agent', 'spyder_jk', 'spyder_jk')\n"
        "keys.set_shortcut('', 'copy file location', 'spyder_jk', 'spyder_jk')\n"
        "keys.apply_shortcuts()"
    )
    spyder.wait(boxes, lambda texts: not texts)
    spyder.focus("shell()._control")
    assert "shell_port" in spyder.copy_with("ctrl+alt+j")[0]


@pytest.mark.parametrize("binding", ["pyqt5", "pyqt6"])
def test_a_character_typed_with_altgr_is_typed(spyder):
    """Windows reports AltGr+C as Ctrl+Alt+C with a text. X does not, so the event is made up."""
    spyder.start()
    spyder.ask(
        "held = QtCore.Qt.ControlModifier | QtCore.Qt.AltModifier\n"
        "def press(key, text):\n"
        "    event = QtGui.QKeyEvent(QtCore.QEvent.KeyPress, key, held, text)\n"
        "    QtWidgets.QApplication.sendEvent(QtWidgets.QApplication.focusWidget(), event)"
    )
    for widget in ("editor.get_current_editor()", "shell()._control"):
        spyder.focus(widget)
        spyder.ask("messages.clear(); press(QtCore.Qt.Key_C, 'ć'); press(QtCore.Qt.Key_K, 'ł')")
        # Spyder's editor has a use of its own for the first key, and its console for the second.
        assert {"ć", "ł"} & set(spyder.ask("w.toPlainText()"))
        assert spyder.ask("messages") == []
        # Windows may name the key after its character, and give the letter only as its own code.
        assert spyder.ask(
            "kind = QtCore.QEvent.ShortcutOverride\n"
            "event = QtGui.QKeyEvent(kind, ord('Ć'), held, 0, ord('C'), 0, 'ć')\n"
            "plugin._altgr.eventFilter(w, event)"
        )
        spyder.ask("press(QtCore.Qt.Key_C, 'c')")  # A layout that has nothing on that key.
        assert spyder.ask("messages")[0].startswith("Copied the file's path")
