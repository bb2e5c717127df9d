"""The user stays in charge: levels of access, approval, and the agent in their editor."""

import json
import signal

import pytest
from desktop import LIGHT, until

from spyder_jk.editor.indenting import indented, margin_below
from support.sessions import Gate
from support.shell import jk

pytestmark = pytest.mark.timeout(600)

BUFFER = "editor.get_current_editor().document().toRawText().replace('\\u2029', '\\n')"
SCRIPT = """\
title = "😀 a\xa0b"

# %% Fit
alpha = 0.1
beta = 0.1
print("alpha is", alpha)
"""


def held(spyder, agent, *words):
    """Start a command, and wait until the pane offers it."""
    process = agent.start(*words)
    assert "for the user to approve" in process.stdout.readline()
    spyder.wait("bar = pane.approval; bar and bar.isVisible() and bar.run.isEnabled()")
    return process


def ending(spyder, process):
    output = process.communicate()[0]
    spyder.wait("not pane.approval.isVisible()")
    return process.returncode, output


@pytest.mark.parametrize(("binding", "theme"), [("pyqt5", {}), ("pyqt6", LIGHT)], ids=["5", "6"])
def test_the_user_chooses_the_access_and_approves_each_change(spyder, home, theme):
    shade = "light" if theme else "dark"
    script = home / "analysis.py"
    script.write_text(SCRIPT, "utf-8")
    spyder.start(theme, files=[script])
    spyder.ask("plugin.set_conf('access', 'ask')")
    spyder.run_cell("rows = [1, 2, 3]")
    file = spyder.ask("consoles.get_current_client().connection_file")
    assert "only through a shared console" in jk("editor", "-f", file).stderr
    agent = spyder.share()
    assert ("access is `ask`" in agent.prompt, spyder.status()) == (True, "Shared: ask first")
    assert agent.run("try", "len(rows)") == "3\n"

    spyder.focus("shell()._control")
    process = held(spyder, agent, "exec", "for row in [4]:\n    rows.append(row)")
    assert spyder.ask("bar.code.toPlainText()") == "for row in [4]:\n    rows.append(row)"
    assert spyder.status() == "Agent waiting for you"
    assert spyder.ask("shell()._control.hasFocus()")
    spyder.type_cell("mine = len(rows)")
    assert agent.run("get", "mine") == "3\n"
    spyder.click("middle(bar.run)")
    assert ending(spyder, process) == (0, "rows: 3 → 4 items; row created\n")
    assert "Approved" not in until(spyder.pane_text, "3 → 4 items")

    process = held(spyder, agent, "exec", "rows.clear()")
    spyder.focus("bar.reason")
    spyder.type("I still need them")
    spyder.wait("bar.reason.text()", "need them")
    spyder.click("middle(bar.refuse)")
    code, told = ending(spyder, process)
    assert (code, "Their reason: I still need them" in told) == (2, True)
    until(spyder.pane_text, "Refused  I still need them")

    process = held(spyder, agent, "eval", "rows.pop()")
    process.send_signal(signal.SIGINT)
    assert ending(spyder, process)[0] == 130
    until(spyder.pane_text, "Not run")

    process = held(spyder, agent, "edit", script, "--old", "beta = 0.1", "--new", "beta = 0.5")
    assert spyder.ask("bar.code.toPlainText()").endswith("-beta = 0.1\n+beta = 0.5")
    assert spyder.ask(BUFFER) == SCRIPT
    spyder.photograph(f"asking-{shade}")
    spyder.click("middle(bar.run)")
    assert ending(spyder, process)[0] == 0
    assert "beta = 0.5" in spyder.ask(BUFFER)

    spyder.choose_in_menu("pane.access_button", "pane.access_menu", "Read only")
    assert "reading only" in agent.run("edit", script, "--old", "t", "--new", "u", exit_code=2)
    assert "cannot widen" in agent.run("share", "--access", "full", exit_code=2)
    assert "beta = 0.5" in agent.run("editor")
    spyder.click("link('Undo')")  # The user's own undo needs no access.
    until(lambda: agent.run("get", "rows"), "[1, 2, 3]\n")

    agent.run("share", "--stop")
    until(spyder.status, "Sharing stopped")
    assert "stopped sharing" in agent.run("editor", exit_code=2)
    assert spyder.ask("marked_tabs()") == []
    spyder.focus("shell()._control")
    assert (spyder.share().kernel, spyder.status()) == (agent.kernel, "Shared: read only")
    spyder.run_cell("%load_ext jk_cli\n%jk_share --no-copy --access ask")
    until(spyder.status, "Shared: ask first")

    spyder.ask("consoles.create_new_client()")
    spyder.wait("at_prompt()")
    process = agent.start("exec", "rows.clear()")
    until(spyder.status, "Not shared · Agent waiting for you in Console 1/A")
    spyder.ask("plugin._status.show_menu()")
    spyder.photograph(f"elsewhere-{shade}")
    spyder.ask("plugin._status.menu.close()")
    spyder.show_pane()
    spyder.wait("pane.approval.isVisible()")
    spyder.choose_in_status_bar("Stop sharing")
    assert ending(spyder, process)[0] == 2
    assert "stopped sharing" in jk("vars", "-f", file).stderr
    assert "cannot widen" in agent.run("share", exit_code=2)
    spyder.run_cell("print('left:', rows)")
    until(spyder.console_text, "left: [1, 2, 3]")


def test_the_agent_reads_and_edits_the_buffer_and_never_runs_stale_code(spyder, home):
    script, other = home / "analysis.py", home / "other.py"
    script.write_text(SCRIPT, "utf-8")
    other.write_bytes(b"one = 1\r\ntwo = 2\r\n")
    spyder.start(files=[other, script])
    agent = spyder.share()
    spyder.show_pane()
    spyder.ask(f"editor.load({str(script)!r})")
    spyder.wait("len(editor.get_current_editor().get_cell_list()) == 1")
    spyder.focus("editor.get_current_editor()")
    spyder.press("ctrl+End")
    spyder.type("mine")
    typed = spyder.wait(BUFFER, "mine")

    def report(*words):
        return json.loads(agent.run("editor", "--json", *words))["result_python"]

    def edit(old, new, file="analysis.py", **options):
        return agent.run("edit", file, "--old", old, "--new", new, **options)

    # One step of undo, apart from the typing before it and after it.
    edit("mine", "mine_too")
    spyder.type("x")
    spyder.wait(BUFFER, "mine_toox")
    for left in (f"{typed}_too", typed):
        spyder.press("ctrl+z")
        spyder.wait(BUFFER, lambda text, left=left: text == left)

    gate = Gate()
    spyder.start_cell(gate.code)
    gate.wait_until_entered()
    spyder.focus("editor.get_current_editor()")
    spyder.press("shift+Left", "shift+Left")
    spyder.wait("editor.get_current_editor().get_selected_text() == 'ne'")
    seen = report()
    assert seen["buffer"] == {
        "path": str(script),
        "text": typed,
        "cursor": {"line": 7, "column": 3},
        "cell": {"name": "Fit", "first_line": 3, "last_line": 7},
        "selection": {"first_line": 7, "last_line": 7, "text": "ne"},
    }
    unsaved = {file["path"]: file["unsaved"] for file in seen["files"]}
    assert (unsaved[str(script)], unsaved[str(other)]) == (True, False)
    assert "+alpha = 0.2\n+gamma = 1" in edit("alpha = 0.1", "alpha = 0.2\ngamma = 1")
    gate.open()
    after = report()["buffer"]
    assert after["text"] == typed.replace("alpha = 0.1", "alpha = 0.2\ngamma = 1")
    assert (after["cursor"], after["selection"]["text"]) == ({"line": 8, "column": 3}, "ne")
    assert "-alpha = 0.1" in until(spyder.pane_text, "Edited  analysis.py, line 4")
    assert script.read_text("utf-8") == SCRIPT

    (home / "closed.py").write_text("alpha")
    assert "not in the buffer" in edit("alpha = 0.1", "", exit_code=2)
    assert "first at lines 4 and 7" in edit("alpha", "a", exit_code=2)
    assert "not open in Spyder" in edit("alpha", "a", "closed.py", exit_code=2)
    assert spyder.ask(BUFFER) == after["text"]
    spyder.photograph("edited")
    spyder.press("ctrl+z")
    spyder.wait(BUFFER, lambda text: text == typed)

    # Both the buffer and the disk have changed.
    spyder.focus("shell()._control")
    script.write_text(SCRIPT.replace("alpha = 0.1", "alpha = 0.7"), "utf-8")
    assert "unsaved edits, changed on disk" in agent.run("editor")
    for command, code in [
        ("exec", f"%runcell -n Fit {script}"),
        ("exec", f"%runfile {script}"),
        ("try", f"%runfile {script}"),
    ]:
        told = agent.run(command, code, exit_code=1)
        assert "analysis.py has changed on disk, and it also has unsaved edits" in told
        assert "alpha is" not in told
    assert "one created" in agent.run("exec", f"%runfile {other}")  # It saves no buffer.
    assert ("0.7" in script.read_text("utf-8"), spyder.ask(BUFFER)) == (True, typed)

    # Only the disk has.
    spyder.ask("stack = plugin.editor_stack(); stack.reload(stack.get_stack_index())")
    for value, code in enumerate([f"%runcell -n Fit {script}", f"%runfile {script}"]):
        script.write_text(SCRIPT.replace("alpha = 0.1", f"alpha = {value}"), "utf-8")
        assert f"alpha is {value}\n" in agent.run("exec", code)
    other.write_bytes(b"one = 1\r\ntwo = 22\r\n")
    (home / "old.txt").write_bytes(b"1\r\ntwo = 22")
    assert jk("edit", other, "--old-file", "old.txt", "--new-file", "-", stdin="0").returncode == 0
    assert report("other.py")["buffer"]["text"] == "one = 0\n"

    # Only the buffer has.
    edit("alpha = 1", "alpha = 5")
    for magic in ("%runcell -n Fit", "%runfile"):
        told = agent.run("exec", f"{magic} {script}")
        assert "alpha is 5\n" in told and "unsaved" not in told
    for words in (["--file", script], [f"%run {script}"], ["import analysis"]):
        assert "analysis.py has unsaved edits" in agent.start("try", *words).communicate()[0]
    assert "alpha = 1" in script.read_text("utf-8")
    (home / "old.py").write_bytes(b"# -*- coding: latin-1 -*-\nname = 'caf\xe9'\n")
    spyder.ask(f"editor.load({str(home / 'old.py')!r})")
    assert "cannot hold" in edit("café", "α", "old.py", exit_code=2)


@pytest.mark.parametrize(
    ("text", "margin"),
    [
        ("for a in b:  # why|\n    pass", "    "),
        ("for a in b:\n\tx = f(1,\n        2)|", "\t"),
        ("x = {1:|\n  2}", ""),
        ("def f():\n    a = 1\n|\n    b = 2", "    "),
        ("def f():\n    a = 1\n|\nb = 2", ""),
        ("if a:\n    if b:\n        c\n    |", "    "),
    ],
)
def test_inserted_code_is_indented_to_fit(text, margin):
    index = text[: text.index("|")].count("\n")
    assert margin_below(text.replace("|", "").split("\n"), index, "    ") == margin


def test_indenting_changes_no_string():
    code = "a = 1\ns = f'''x\n{a}\ny'''\n\nt = '''\n z'''"
    plain, nested = {}, {}
    exec(code, plain)
    exec(f"if True:\n{indented(code, '    ')}", nested)
    assert (nested["s"], nested["t"]) == (plain["s"], plain["t"])
