"""The cases where cost could grow: much data, much output, a busy kernel."""

import os
import subprocess
import sys
import time
from pathlib import Path

from timing import JK, command, heading, in_turns, peak_megabytes, row

import jk_cli


def timed(what, action, rounds=8):
    row(what, f"{in_turns([action], rounds)[0]:,.1f} ms")


def jk(name, *words):
    return command(JK, *words, "--name", name)


def output():
    jk_cli.get_or_create("a")
    row("Memory of `jk eval 1+1`", f"{peak_megabytes(JK, 'eval', '1+1', '--name', 'a'):.0f} MB")
    flood = "print('x' * 10 ** 8)"
    row("Memory for 100 MB of output", f"{peak_megabytes(JK, 'exec', flood, '--name', 'a'):.0f} MB")
    timed("100 MB of output", jk("a", "exec", flood), 2)
    timed("200,000 printed lines", jk("a", "exec", "for n in range(200_000): print(n)"), 4)
    timed("A list of a million, as JSON", jk("a", "eval", "--json", "list(range(10 ** 6))"), 4)


def many_variables():
    bare, full = (jk_cli.get_or_create(name).client for name in ("bare", "full"))
    kinds = "[n, str(n), [n], {'n': n}, np.ones(3), pd.DataFrame({'a': [n]})][n % 6]"
    fill = "import numpy as np, pandas as pd\nfor n in range({}): globals()[f'v{{n}}'] = "
    full.execute(fill.format(1000) + kinds)
    without, with_them = in_turns([lambda: bare.execute("1"), lambda: full.execute("1")], 100)
    row("What 1,000 variables add to `exec`", f"{with_them - without:.1f} ms")
    full.execute(fill.format(10_000) + kinds)
    timed("`jk vars`, 10,000 variables", jk("full", "vars"), 4)


def trials():
    client = jk_cli.get_or_create("large").client
    client.execute(
        "import numpy as np, pandas as pd; df = pd.DataFrame(np.random.rand(12_500_000, 10))"
    )
    timed("`jk try` with 1 GB loaded, by fork", jk("large", "try", "df.shape"))
    client.execute("small = df.head(100_000)")
    os.environ["JK_TRY_ISOLATION"] = "copies"
    timed("`jk try` on copies, an 8 MB table", jk("large", "try", "small.shape"), 4)
    del os.environ["JK_TRY_ISOLATION"]


def busy_kernel():
    client = jk_cli.get_or_create("busy").client
    client.execute("import pandas as pd; df = pd.DataFrame({'a': [1]}); x = 1")
    client.execute("while True: pass", detach=True)
    for words in (["status"], ["context"], ["vars"], ["get", "x"]):
        timed(f"`jk {words[0]}` during a CPU-bound cell", jk("busy", *words))
    client.interrupt()

    def death():
        client = jk_cli.get_or_create("doomed").client
        started = time.perf_counter()
        assert client.execute("import os; os._exit(1)").status == "dead"
        return time.perf_counter() - started

    timed("Noticing a kernel's death", death, 4)


def set_up():
    command(JK, "setup", "ipython")()
    (startup,) = Path.home().glob(".ipython/*/startup/*jk*")
    probe = (
        "import IPython, time; shell = IPython.InteractiveShell.instance(); "
        f"t = time.perf_counter(); shell.safe_execfile({str(startup)!r}, shell.user_ns); "
        "print(time.perf_counter() - t)"
    )
    timed(
        "What `jk setup ipython` adds to start-up",
        lambda: float(subprocess.check_output([sys.executable, "-c", probe])),
    )


if __name__ == "__main__":
    heading("What", "Cost")
    for section in (output, many_variables, trials, busy_kernel, set_up):
        section()
