"""The Agent pane."""

import textwrap

import nbformat
import pytest
from desktop import LIGHT, until

pytestmark = pytest.mark.timeout(600)

MARKUP = '<b>bold</b> <img src="x.png"> &amp;'


def pictures(spyder):
    return spyder.ask("pane.feed.toHtml().count('src=\"figure:')")


def colour_of(spyder, text):
    return spyder.ask(
        f"pane.feed.document().find({text!r}).charFormat().foreground().color().name()"
    )


def save_as(spyder, path):
    spyder.click("middle(button('Save as a notebook'))")
    spyder.wait("windows(QtWidgets.QFileDialog)")
    spyder.focus("windows(QtWidgets.QFileDialog)[0].findChild(QtWidgets.QLineEdit)")
    spyder.ask(f"w.setText({str(path)!r})")
    spyder.press("Return")


@pytest.mark.parametrize(("binding", "theme"), [("pyqt5", {}), ("pyqt6", LIGHT)], ids=["5", "6"])
def test_the_pane_shows_the_agents_work(spyder, home, theme):
    script = home / "script.py"
    script.write_text("for mine in [1]:")
    spyder.start(theme, files=[script])
    spyder.show_pane()
    until(spyder.pane_text, "Press <b>Ctrl+Alt+K</b> twice")
    spyder.run_cell("rows = [1, 2, 3]")
    spyder.click("middle(button('Copy the agent prompt'))")
    until(spyder.clipboard, "jk context")
    agent = spyder.share()

    agent.run("vars")
    agent.run("get", "rows")
    assert "jk get rows" not in until(spyder.pane_text, "Read vars, get rows")
    spyder.click("link('Read vars')")
    until(spyder.pane_text, "jk get rows")

    code = f"for row in [4]: rows.append(row)\nadded = 5\nprint({MARKUP!r})"
    agent.run("exec", code)
    text = until(spyder.pane_text, "rows: 3 → 4 items")
    assert "Ran In [2]" in text
    assert f"{code}\n{MARKUP}\n" in text
    assert colour_of(spyder, "for") == spyder.ask("plugin.get_color_scheme()['keyword'][0]")
    variables = "main.get_plugin('variable_explorer').current_widget().editor.source_model.keys"
    spyder.wait(variables, "added")

    spyder.click("link('Copy')")
    until(spyder.clipboard, lambda copied: copied == code)
    spyder.click("link('Insert')")
    fitted = f"for mine in [1]:\n{textwrap.indent(code, '    ')}"
    spyder.wait("editor.get_current_editor().toPlainText()", fitted)

    agent.run("try", "del rows")
    until(spyder.pane_text, "Would change  rows deleted")
    agent.run("exec", "--bash", "echo from the $((1 + 1))nd shell")
    until(spyder.pane_text, "from the 2nd shell")
    agent.run("exec", "1 / 0", exit_code=1)
    until(spyder.pane_text, "ZeroDivisionError: division by zero")
    spyder.run_cell("print('still', 'mine')")
    assert "ZeroDivisionError" not in until(spyder.console_text, "still mine")
    assert "still mine" not in spyder.pane_text()

    live = "import time\nprint('under', 'way')\nwhile True: time.sleep(0.02)"
    endless = agent.start("exec", live)
    assert "Running" in until(spyder.pane_text, "under way")
    assert spyder.status() == "Agent running"
    spyder.click('middle(button("Stop the agent\'s code"))')
    assert "KeyboardInterrupt" in endless.communicate()[0]
    until(spyder.pane_text, "stopped")
    assert spyder.status() == "Shared"
    spyder.start_cell("import os\nwhile not os.path.exists('go'): time.sleep(0.02)")
    until(lambda: agent.run("status"), "the user's cell")
    assert not spyder.ask('button("Stop the agent\'s code").isEnabled()')
    (home / "go").touch()

    agent.run("exec", "import matplotlib.pyplot as plt\nplt.plot(rows)\nplt.show()")
    until(lambda: pictures(spyder) == 1)
    assert "[image:" not in spyder.pane_text()

    spyder.show_pane()
    save_as(spyder, home / "saved.ipynb")
    spyder.wait("messages", f"Saved {home / 'saved.ipynb'}")
    notebook = nbformat.read(home / "saved.ipynb", 4)
    nbformat.validate(notebook)
    assert len(notebook.cells) == 6
    assert (notebook.cells[0].source, notebook.cells[0].outputs[0].text) == (code, f"{MARKUP}\n")
    assert notebook.cells[3].outputs[0].ename == "ZeroDivisionError"
    assert notebook.cells[-1].outputs[0].data["image/png"].startswith("iVBOR")

    (home / "broken.ipynb").symlink_to(home / "missing" / "file")
    save_as(spyder, home / "broken.ipynb")
    (box,) = spyder.wait("[box.text() for box in windows(QtWidgets.QMessageBox)]")
    assert "could not be written" in box
    spyder.ask("windows(QtWidgets.QMessageBox)[0].accept()")
    spyder.focus("pane.feed")

    spyder.click("middle(button('Clear'))")
    agent.run("exec", "print('word ' * 100); import json; json.loads('{')", exit_code=1)
    assert "decoder.py" not in until(spyder.pane_text, "3 library frames")
    assert spyder.ask("pane.feed.horizontalScrollBar().maximum()") == 0
    wide = "{f'column_{n}': [1.5, 2.5] for n in range(14)}"
    agent.run("exec", f"import pandas; print(pandas.DataFrame({wide}).to_string())")
    until(spyder.pane_text, "column_13")
    spyder.wait("pane.feed.horizontalScrollBar().maximum() > 0")
    spyder.photograph(f"table-{'light' if theme else 'dark'}")
    spyder.click("link('Show more')")
    until(spyder.pane_text, "decoder.py")

    spyder.click("middle(button('Clear'))")
    until(spyder.pane_text, "This console is shared")


def test_what_is_drawn_stays_small_with_a_flood_or_many_entries(spyder, home):
    spyder.start()
    agent = spyder.share()
    spyder.show_pane()

    agent.run("exec", "for n in range(300_000): print('line', n)")
    text = until(spyder.pane_text, "line 299999")
    assert len(text) < 1000
    until(spyder.pane_text, "Ran In [1]")
    spyder.click("link('Show more')")
    text = until(spyder.pane_text, "characters left out")
    assert "line 0\n" in text
    assert len(text) < 12_000

    # Announced by the kernel itself, which is much quicker than 10,000 calls.
    announce = """\
import os, time
kernel = get_ipython().kernel
for n in range(10_000):
    for news in ({'code': f'step = {n}'}, {'status': 'ok', 'seconds': 0.1}):
        kernel.session.send(kernel.iopub_socket, 'jk_activity', {'id': n, 'op': 'exec', **news})
    if n % 200 == 199:
        while not os.path.exists(f'seen-{n + 1}'): time.sleep(0.01)
"""
    spyder.start_cell(announce)
    for count in range(200, 10_001, 200):  # IOPub drops what a slow reader leaves.
        spyder.wait(f"len(plugin.current_console().activity.entries) > {count}")
        (home / f"seen-{count}").touch()
    spyder.wait("at_prompt()")
    # The user was reading the flood's start, so the pane has stayed there.
    assert "line 0\n" in until(spyder.pane_text, "Go to the latest")
    spyder.click("link('Go to the latest')")
    text = until(spyder.pane_text, "step = 9999")
    assert text.count("step = ") <= 80
    first = int(text.split("step = ")[1].split()[0])
    spyder.click("link('Show earlier')")
    until(spyder.pane_text, f"step = {first - 1}\n")


def test_undo_from_the_pane(spyder, home):
    spyder.start()
    spyder.show_pane()
    spyder.run_cell("rows = [1, 2, 3]")
    agent = spyder.share()
    variables = "main.get_plugin('variable_explorer').current_widget().editor.source_model.keys"
    agent.run("exec", "rows.reverse(); added = 5")
    until(spyder.pane_text, "rows: items 0, 2 modified")
    spyder.wait(variables, "added")
    spyder.click("link('Undo')")
    until(spyder.pane_text, "undone")
    spyder.wait(variables, lambda names: "added" not in names)
    assert agent.run("get", "rows") == "[1, 2, 3]\n"
    until(lambda: agent.run("log"), "ok, undone")
    assert "reverse" not in agent.run("log", "--format", "py")

    agent.run("exec", "rows.append(4)")
    until(spyder.pane_text, "3 → 4 items")
    spyder.run_cell("rows.append('mine')")
    spyder.click("link('Undo')")
    until(spyder.pane_text, "`rows` changed after run")
    assert agent.run("get", "rows") == "[1, 2, 3, 4, 'mine']\n"
    save_as(spyder, home / "saved.ipynb")
    spyder.wait("messages", f"Saved {home / 'saved.ipynb'}")
    assert [cell.source for cell in nbformat.read(home / "saved.ipynb", 4).cells] == [
        "rows.append(4)"
    ]
