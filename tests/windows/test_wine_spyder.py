"""Windows' Spyder under Wine: press the keys, paste, and run the line through `jk.exe`."""

import os
import re
import subprocess
from contextlib import ExitStack

import pytest
import wine

from support import desktop
from support.environments import need_program
from support.shell import eventually

pytestmark = [pytest.mark.crowd, pytest.mark.timeout(900)]

SECONDS = 400
START = """
import os

os.environ["USERPROFILE"] = os.path.dirname(__file__)  # Wine sets its own.

from spyder.app import start
from spyder.config.manager import CONF

CONF.set("update_manager", "check_updates_on_startup", False)
CONF.set("tours", "show_tour_message", False)
CONF.set("completions", "enable", False)
CONF.set("ipython_console", "startup/run_lines", "answer = 6 * 7")
for option in ("show_dpi_message", "single_instance"):
    CONF.set("main", option, False)

from spyder.app import mainwindow
from spyder.plugins.console.widgets.main_widget import ConsoleWidget


def note_error(widget, error, *_, **__):
    with open(os.path.expanduser("~/errors.txt"), "a", encoding="utf-8") as file:
        file.write(error["text"])


ConsoleWidget.handle_exception = note_error  # In place of a dialog, which would take the keys.
start.main()
"""


def test_press_paste_and_read_a_variable(windows, home):
    profile = home / "José Lee"
    (profile / "AppData").mkdir(parents=True)
    (profile / "start.py").write_text(START)
    (profile / "errors.txt").touch()
    variables = {"CI": ""}  # With it set, Spyder changes some of its behaviour.
    variables["JUPYTER_RUNTIME_DIR"] = wine.on_windows(profile / "AppData")
    variables["JK_RUNTIME_DIR"] = wine.on_windows(profile / ".jk")  # Only Spyder has that home.

    def run(line):
        (home / "line.py").write_text(f"import os; raise SystemExit(os.system({line!a}))")
        code, output = wine.run(wine.PYTHON / "python.exe", home / "line.py", **variables)
        assert code == 0, f"{line}\n{output}"
        return output

    with desktop.display() as display, ExitStack() as stack:
        on_display = {**os.environ, "DISPLAY": display}
        ready = home / "window-manager-ready"
        command = [need_program("openbox"), "--startup", f"touch {ready}"]
        stack.callback(stack.enter_context(subprocess.Popen(command, env=on_display)).kill)
        eventually(ready.exists)
        # Wine's desktop keeps the display that it first had.
        wine.end_everything()
        words = ["--new-instance", "--no-web-widgets", "--opengl", "software"]
        spyder = stack.enter_context(
            wine.start(
                wine.PYTHON / "python.exe",
                wine.on_windows(profile / "start.py"),
                *words,
                DISPLAY=display,
                **variables,
            )
        )
        stack.callback(wine.end_everything)

        def press_twice():
            assert spyder.poll() is None, spyder.stdout.read()
            keys = [need_program("xdotool"), "key", "ctrl+alt+k", "ctrl+alt+k", "sleep", "1"]
            subprocess.run(keys, env=on_display, check=True)
            paste = ["xclip", "-o", "-selection", "clipboard"]
            text = subprocess.run(paste, env=on_display, capture_output=True).stdout.decode()
            return re.findall(r"(?m)^C:/[^\r\n]*", text)

        try:
            lines = eventually(press_twice, SECONDS)
            assert (len(lines), "jk.exe context -f" in lines[0]) == (8, True)
            eventually(lambda: "answer: int = 42" in run(lines[0]), SECONDS)
            assert "hello" in run(lines[6])
            errors = (profile / "errors.txt").read_text()
            assert not re.search("spyder_jk|jk_cli|_handle_kernel_info_reply", errors), errors
        finally:
            picture = [need_program("import"), "-window", "root", wine.FOLDER / "spyder.png"]
            subprocess.run(picture, env=on_display)
