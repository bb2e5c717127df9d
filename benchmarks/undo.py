"""What being able to undo costs: a whole `jk exec`, beside the same cell under Kishu."""

import os
import subprocess
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from timing import ENVIRONMENTS, JK, command, heading, in_turns, row

import jk_cli

IMPORTS = "import numpy as np, pandas as pd\n"
CASES = {
    "A 200 MB table": ("x = pd.DataFrame(np.random.rand(2_500_000, 10))", "x[3] *= 2"),
    "A 200 MB array": ("x = np.random.rand(25_000_000)", "x[0] += 1"),
    "A list of a million": ("x = list(range(10 ** 6))", "x[5] += 1"),
    "200,000 small dicts": ("x = [{'n': n} for n in range(200_000)]", "x[5]['n'] += 1"),
}


def under_kishu(notebook):
    nbformat.write(nbformat.v4.new_notebook(), notebook)
    manager = KernelManager()
    manager.kernel_spec.argv[0] = str(ENVIRONMENTS / "kishu" / "bin" / "python")
    # These let it run with no browser.
    settings = {"ENV_KISHU_TEST_MODE": "1", "TEST_NOTEBOOK_PATH": str(notebook)}
    manager.start_kernel(env={**os.environ, **settings}, stderr=subprocess.DEVNULL)
    client = manager.client()
    client.wait_for_ready()

    def run(code):
        reply = client.execute_interactive(code, output_hook=lambda message: None)
        assert reply["content"]["status"] == "ok", reply["content"]

    run(f"from kishu import init_kishu; init_kishu({str(notebook)!r})")
    return manager, run


def compare(number, what, setup, change):
    manager, theirs = under_kishu(Path.cwd() / f"notebook{number}.ipynb")
    theirs(IMPORTS + setup)
    ours = jk_cli.get_or_create("undo").client
    ours.execute(IMPORTS + setup)
    result = ours.execute(change)
    assert result.changes and result.undoable, result.warnings
    execute, undo = (command(JK, *w, "--name", "undo") for w in (["exec", change], ["undo"]))
    executing, undoing, kishu = in_turns([execute, undo, lambda: theirs(change)], 4)
    row(what, executing, undoing, kishu, f"{kishu / executing:.1f}x")
    manager.shutdown_kernel(now=True)
    jk_cli.destroy("undo")


if __name__ == "__main__":
    heading("A cell changes", "`jk exec` (ms)", "`jk undo` (ms)", "Kishu's cell (ms)", "Ratio")
    for number, (what, (setup, change)) in enumerate(CASES.items()):
        compare(number, what, setup, change)
