"""What the plugin adds to Spyder's start, and how long its pane holds up the window.

A whole start varies by far more than the plugin costs. So this times the plugin's own calls inside
a real Spyder, which it starts by running this same file with Spyder's Python.
"""

import importlib
import os
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
STARTS = 7

WATCH_FOR_STALLS = """
ticks = [time.perf_counter()]
watch = QtCore.QTimer(interval=5, timeout=lambda: ticks.append(time.perf_counter()))
watch.start()
"""
LONGEST_STALL = "watch.stop(); max(b - a for a, b in zip(ticks, ticks[1:])) * 1000"
MANY_CALLS = """
import sys, jk_cli
with jk_cli.connect(sys.argv[1]) as client:
    for n in range(10_000):
        client.eval_expression(f"'call number %d' % {n}")
"""


def run_spyder_with_stopwatches():
    sys.spent = spent = {}
    running = []

    def timed(part, function):
        def call(*args, **kwargs):
            running.append(time.perf_counter())
            try:
                return function(*args, **kwargs)
            finally:
                seconds = time.perf_counter() - running.pop()
                spent[part] = spent.get(part, 0) + (0 if running else seconds * 1000)

        return call

    def import_module(name, package=None):
        if name != "spyder_jk.plugin":
            return plain_import(name, package)
        from spyder.api.plugin_registration.registry import PLUGIN_REGISTRY as registry
        from spyder.app.find_plugins import find_internal_plugins

        find_internal_plugins()  # Spyder imports these next, with or without us.
        module = timed("Import", plain_import)(name)
        plugin, register = module.AgentPlugin, registry.register_plugin
        registry.register_plugin = lambda window, kind, **options: (
            timed("Set-up", register) if kind is plugin else register
        )(window, kind, **options)
        plugin._on_new_shortcuts = timed("Set-up", plugin._on_new_shortcuts)
        module.AgentPane._show_page = timed("Set-up", module.AgentPane._show_page)
        module.ClashWarning.check = timed("Set-up", module.ClashWarning.check)
        plugin._add_console = timed("The first console", plugin._add_console)
        link = timed("The first console", plain_import)("spyder_jk.console.guest_link").GuestLink
        link.install = timed("The first console", link.install)
        return module

    plain_import, importlib.import_module = importlib.import_module, import_module
    runpy.run_path(str(TESTS / "spyder" / "inside.py"))


def in_a_new_spyder(measure):
    from desktop import Spyder, spyder_python

    spyder_python("pyqt5")
    with tempfile.TemporaryDirectory(prefix="jk", ignore_cleanup_errors=True) as home:
        for name in [*os.environ]:
            if name.startswith(("JK_", "JUPYTER", "XDG_", "IPYTHON", "PYTHONDONTWRITEBYTECODE")):
                del os.environ[name]
        os.environ["HOME"] = home
        spyder, started = Spyder(Path(home), "pyqt5"), time.perf_counter()
        try:
            spyder.start(inside=Path(__file__).resolve())
            return measure(spyder, (time.perf_counter() - started) * 1000)
        finally:
            spyder.end()


def start(spyder, whole):
    spyder.wait("not plugin._clash_timer.isActive()")
    parts = spyder.ask("import sys; sys.spent")
    return {**parts, "**The plugin in all**": sum(parts.values()), "Spyder, to a prompt": whole}


def stalls(spyder, _):
    import subprocess

    from desktop import until

    agent, longest = spyder.share(), {}
    spyder.show_pane()
    spyder.ask(WATCH_FOR_STALLS)
    agent.run("exec", "for n in range(1_000_000): print('line', n)")
    until(spyder.pane_text, "line 999999")
    longest["A million printed lines"] = spyder.ask(LONGEST_STALL)
    spyder.ask(WATCH_FOR_STALLS)
    subprocess.run([sys.executable, "-c", MANY_CALLS, agent.kernel[1]], check=True)
    until(spyder.pane_text, "call number 9999")
    longest["10,000 calls in a row"] = spyder.ask(LONGEST_STALL)
    return longest


def main():
    sys.path[:0] = [str(TESTS), str(TESTS / "spyder")]
    starts = [in_a_new_spyder(start) for _ in range(STARTS + 1)][1:]  # The first fills caches.
    print(f"| Part of the start | Lower quartile of {STARTS} (ms) |\n| --- | --: |")
    for part in starts[0]:
        print(f"| {part} | {statistics.quantiles([one[part] for one in starts])[0]:,.0f} |")
    print("\n| With the Agent pane open | Longest pause of the window (ms) |\n| --- | --: |")
    for load, milliseconds in in_a_new_spyder(stalls).items():
        print(f"| {load} | {milliseconds:,.0f} |")


if __name__ == "__main__":
    run_spyder_with_stopwatches() if "--new-instance" in sys.argv else main()
