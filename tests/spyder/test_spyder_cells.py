"""F5, Ctrl+Enter and Spyder's debugger, as the agent sees them."""

import json

from desktop import until

SAVED = "# %% Load\nvalues = [1, 2]\n\n# %% Fit\nprint('on disk')\n"
UNSAVED = (
    "# %% Load\nvalues = [1, 2]\n\n# %% Fit\n"
    "def fit(points):\n    slope = points[0]\n    return slope / (len(points) - 2)\n\n"
    "print('fitting')\nfit(values)\n"
)
HELPERS = "def scale(x):\n    factor = 3\n    breakpoint()\n    return x * factor\n"


def test_cells_scripts_and_the_debugger(spyder, home):
    (home / "analysis.py").write_text(SAVED)
    (home / "helpers.py").write_text(HELPERS)
    agent = spyder.start(files=[home / "analysis.py"]).share()

    def read(*words, **options):
        return json.loads(agent.run(*words, "--json", **options))["result_python"]

    spyder.focus("editor.get_current_editor()")
    spyder.press("F5")
    until(spyder.console_text, "on disk")
    spyder.wait("at_prompt()")
    assert read("history", "--cell", "last")["scripts"][0]["code"] == SAVED.rstrip()

    spyder.ask(f"e = editor.get_current_editor(); e.selectAll(); e.insertPlainText({UNSAVED!r})")
    spyder.ask("e.go_to_line(9)")
    spyder.focus("e")
    spyder.press("ctrl+Return")
    until(spyder.console_text, "ZeroDivisionError")
    spyder.wait("at_prompt()")
    assert (home / "analysis.py").read_text() == SAVED
    cell = agent.run("history", "--cell", "last")
    assert "user, ZeroDivisionError: %runcell" in cell and "Output:\nfitting" in cell
    assert "   7      return slope / (len(points) - 2)" in cell
    error = agent.run("history", "--error")
    assert "line 7, in fit\n    return slope / (len(points) - 2)" in error
    assert "spyder_kernels" not in error and "on disk" not in error
    assert agent.run("eval", "--error", "slope + len(points)") == "3\n"
    for command, route in [("exec", "auto"), ("try", "auto"), ("try", "copies")]:
        code = f"%runcell -n Fit {home / 'analysis.py'}"
        shown = agent.run(command, code, exit_code=1, JK_TRY_ISOLATION=route)
        assert "line 10, in <module>\n    fit(values)" in shown, shown

    # With windows, the debugger waits in Qt's event loop.
    for backend in ("inline", "qt"):
        spyder.run_cell(f"%matplotlib {backend}")
        spyder.start_cell("import helpers; answer = helpers.scale(5)")
        spyder.wait("shell().is_waiting_pdb_input()")
        assert agent.run("eval", "[x * factor + v for v in values]") == "[16, 17]\n"
        for route in ("auto", "copies"):
            code = "values.append(factor); values"
            assert read("try", code, JK_TRY_ISOLATION=route) == [1, 2, 3]
        assert read("get", "values") == [1, 2]
        spyder.ask("shell().pdb_execute('!continue')")
        spyder.wait("at_prompt() and not shell().is_debugging()")
        assert read("get", "answer") == 15

    (home / "stepped.py").write_text("rows = [1]\nbreakpoint()\nrows.append(2)\n")
    spyder.start_cell(f"%debugfile {home / 'stepped.py'}")
    spyder.wait("shell().is_waiting_pdb_input()")
    spyder.ask("shell().pdb_execute('!continue')")
    until(lambda: agent.run("vars"), "rows")
    for route in ("auto", "copies"):
        tried = agent.run("try", "rows.append(5); rows", JK_TRY_ISOLATION=route)
        assert "[1, 5]" in tried and "__main__" not in tried
