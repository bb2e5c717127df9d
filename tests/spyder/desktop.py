"""A real Spyder on an X display of its own, with a user at its keyboard."""

import json
import os
import re
import select
import shlex
import socket
import subprocess
import time
from multiprocessing.connection import Connection
from pathlib import Path

from support.environments import REAL_ENVIRONMENT, ROOT, build, need_program
from support.ports import free_port
from support.sessions import kill_tree
from support.shell import process_environment

SECONDS = 90
INSIDE = Path(__file__).with_name("inside.py")
STATUS = "main.get_plugin('statusbar').get_status_widget('spyder_jk_status')"
LIGHT = {("appearance", "ui_theme"): "light", ("appearance", "selected"): "spyder"}
_SCIENCE = ["pandas", "matplotlib"]
# Editable, so that a cached environment runs the present source.
_REQUIREMENTS = {
    "pyqt5": ["-e", f"{ROOT}[spyder]", *_SCIENCE],
    "pyqt6": [
        *["-e", f"{ROOT}[spyder]", *_SCIENCE],
        *["PyQt6", "PyQt6-WebEngine", "spyder-copy-current==0.1.1"],
    ],
}
_SETTINGS = {
    ("update_manager", "check_updates_on_startup"): False,
    ("tours", "show_tour_message"): False,
    ("main", "show_dpi_message"): False,
    ("main", "single_instance"): False,
    ("main", "prompt_on_exit"): False,
    ("completions", "enable"): False,
    ("ipython_console", "ask_before_restart"): False,
    ("external_plugins", "spyder_copy_current/enable"): False,
}


def spyder_python(binding, version="6.1"):
    if version == "6.2":  # One environment with both bindings, and the latest pre-release.
        latest = ["spyder>=6.2.0a3,<6.3", "spyder-kernels>=3.2.0a2"]
        return build("spyder-6.2", [*_REQUIREMENTS["pyqt6"], *latest])
    return build(f"spyder-{binding}", [*_REQUIREMENTS[binding], "spyder<6.2"])


def until(read, wanted=bool):
    """Wait for `read()` to give what is wanted: some text within it, or a test that it passes."""
    passes = wanted if callable(wanted) else lambda value: wanted in value
    deadline = time.monotonic() + SECONDS
    while not passes(value := read()):
        assert time.monotonic() < deadline, f"wanted {wanted!r}, and last saw {value!r}"
        time.sleep(0.05)
    return value


class Spyder:
    def __init__(self, home, binding, version="6.1"):
        self.home, self._binding, self._version = home, binding, version
        self._python = spyder_python(binding, version)
        self._processes = []
        self._link = None
        self._log = home / "desktop.log"
        self._log.touch()

    def _spawn(self, *command, **options):
        with open(self._log, "ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            self._processes.append(subprocess.Popen(command, env=self._environment, **options))
        return self._processes[-1]

    def _start_display(self):
        for program in ("Xvfb", "openbox", "xdotool", "xclip"):
            need_program(program)
        screen = ["-screen", "0", "1500x950x24", "-nolisten", "tcp", "-noreset"]
        with self._spawn("Xvfb", "-displayfd", "1", *screen, stdout=subprocess.PIPE).stdout as out:
            self._environment["DISPLAY"] = f":{int(out.readline())}"
        ready = self.home / "window-manager-ready"
        self._spawn("openbox", "--startup", f"touch {ready}")
        until(ready.exists)

    def start(self, settings=None, files=(), inside=INSIDE):
        settings = {**_SETTINGS, **(settings or {})}
        if self._version == "6.2" and settings.pop(("appearance", "ui_theme"), None) == "light":
            settings["appearance", "selected"] = "spyder_themes.spyder/light"
        (self.home / "run").mkdir(0o700)
        self._environment = process_environment(
            QT_API=self._binding,
            XDG_RUNTIME_DIR=str(self.home / "run"),
            QTWEBENGINE_DISABLE_SANDBOX="1",
            PORTS_FOR_KERNELS=json.dumps([free_port() for _ in range(50)]),
            SETTINGS_FOR_SPYDER=json.dumps([[*name, value] for name, value in settings.items()]),
        )
        # With CI set, Spyder keeps its settings elsewhere and changes some of its behaviour.
        for name in ("CI", "QT_QPA_PLATFORM"):
            self._environment.pop(name, None)
        self._start_display()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.home / "test.sock"))
            listener.listen()
            self.process = self._spawn(self._python, inside, "--new-instance", *files)
            until(
                lambda: select.select([listener], [], [], 1)[0] or self.process.poll() is not None
            )
            assert self.process.poll() is None, self.log()
            self._link = Connection(listener.accept()[0].detach())
        self.wait("at_prompt()")
        self.focus("shell()._control")
        return self

    def end(self):
        for process in reversed(self._processes[1:]):
            kill_tree(process.pid)
            process.wait()
        for display in self._processes[:1]:
            display.terminate()  # It removes its socket.
            display.wait()
        if self._link:
            self._link.close()

    def is_running(self):
        return self._link is not None and self.process.poll() is None

    def log(self):
        return self._log.read_text(errors="replace")

    def ask(self, code):
        """Run code inside Spyder, with the names that `inside.py` provides."""
        self._link.send(code)
        assert self._link.poll(SECONDS), f"Spyder is frozen:\n{self.log()}"
        ok, answer = self._link.recv()
        assert ok, answer
        return json.loads(answer)

    def wait(self, code, wanted=bool):
        return until(lambda: self.ask(code), wanted)

    def _run(self, *command):
        options = {"capture_output": True, "encoding": "utf-8", "timeout": SECONDS}
        return subprocess.run([*map(str, command)], env=self._environment, **options)

    def _xdotool(self, *words):
        done = self._run("xdotool", *words)
        assert done.returncode == 0, done.stderr

    def focus(self, widget):
        self.wait(f"w = {widget}; w.activateWindow(); w.setFocus(); w.hasFocus()")

    def press(self, *keys):
        self._xdotool("key", *keys)

    def type(self, text):
        self._xdotool("type", "--", text)

    def type_cell(self, code):
        prompts = self.console_text().count("In [")
        self.type(code)
        until(self.console_text, code)
        self.press("shift+Return")
        until(self.console_text, lambda text: text.count("In [") > prompts)

    def click(self, place):
        # The pointer leaves again, or a tooltip might cover the place of the next click.
        self._xdotool("mousemove", *self.ask(place), "click", 1, "mousemove", 700, 5)

    def clipboard(self):
        return self._run("xclip", "-selection", "clipboard", "-o").stdout

    def copy_with(self, keys, times=1):
        """Press a shortcut, as if after a pause. Returns the clipboard and the last message."""
        # Forgetting the earlier presses saves two seconds of waiting.
        self.ask("plugin._copier.__init__(plugin); messages.clear()")
        self.press(*[keys] * times)
        message = self.wait("messages", lambda told: len(told) == times)[-1]
        return self.clipboard(), message

    def share(self):
        """Press the keys twice. Returns an agent who has been given the prompt."""
        # On a stalled machine, Spyder may see the presses more than two seconds apart.
        prompt, _ = until(
            lambda: self.copy_with("ctrl+alt+k", times=2),
            lambda copied: copied[1].startswith("Copied the agent prompt."),
        )
        return Agent(prompt)

    def start_cell(self, code):
        self.wait("at_prompt()")
        self.ask(f"shell().execute({code!r})")

    def run_cell(self, code):
        self.start_cell(code)
        self.wait("at_prompt()")

    def console_text(self):
        return self.ask("shell()._control.toPlainText()")

    def status(self):
        return self.ask(f"{STATUS}.value")

    def choose_in_menu(self, opener, menu, text):
        """Click a widget, and then an item of the menu that it opens."""

        def click_and_look():
            self._xdotool("mousemove", *self.ask(f"middle({opener})"), "click", 1)
            return self.ask(f"menu = {menu}; menu.isVisible()")

        until(click_and_look)  # The status bar's items move while Spyder fills it.
        self.click(f"item(menu, {text!r})")
        self.wait("not menu.isVisible()")

    def choose_in_status_bar(self, text):
        self.choose_in_menu(STATUS, f"{STATUS}.menu", text)

    def show_pane(self):
        self.choose_in_status_bar("Show the agent's work")
        self.wait("not pane.visibleRegion().isEmpty()")

    def photograph(self, name):
        """For a person to look at, if JK_TEST_PICTURES names a folder."""
        if folder := REAL_ENVIRONMENT.get("JK_TEST_PICTURES"):
            screen = "QtWidgets.QApplication.primaryScreen()"
            self.ask(f"main.repaint(); {screen}.grabWindow(0).save({f'{folder}/{name}.png'!r})")

    def pane_text(self):
        return self.ask(
            "page = pane.get_focus_widget()\n"
            "page.toPlainText() if page is pane.feed else labels(page)"
        )


class Agent:
    """Knows only what the prompt says."""

    def __init__(self, prompt):
        self.prompt = prompt
        self.commands = re.findall(r"^(?:/\S+/)?jk .*", prompt, re.MULTILINE)
        self._jk, _, *self.kernel = shlex.split(self.commands[0])

    def start(self, command, *words, **environment):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        line = [self._jk, command, *self.kernel, "--timeout", str(SECONDS), *map(str, words)]
        return subprocess.Popen(line, env={**os.environ, **environment}, **pipes)

    def run(self, command, *words, exit_code=0, **environment):
        process = self.start(command, *words, **environment)
        output = process.communicate()[0]
        assert process.returncode == exit_code, output
        return output
