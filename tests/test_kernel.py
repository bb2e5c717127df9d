"""`Kernel`, a subprocess that lives as long as its `with` block."""

import subprocess
import sys

import psutil
import pytest

from jk_cli import Kernel, KernelDead
from jk_cli.kernels.owned.processes import start_time
from support.shell import eventually


def test_its_life(home):
    with Kernel("python3") as kernel:
        pid = kernel.pid
        assert kernel.start().pid == pid
        assert kernel.is_alive()
        assert kernel.execute("1 + 1").outputs[0]["data"] == {"text/plain": "2"}
        assert kernel.execute("log = open('log.txt', 'w'); log.write('unflushed')").ok
    kernel.stop()
    assert (home / "log.txt").read_text() == "unflushed"
    assert not kernel.is_alive()
    assert not psutil.pid_exists(pid)
    assert list((home / "jk" / "kernels").iterdir()) == []
    with pytest.raises(KernelDead, match="start"):
        kernel.execute("1")


def test_the_timeout_holds_however_much_is_printed_and_the_kernel_is_reusable():
    with Kernel() as kernel:
        result = kernel.execute("x = 41\nwhile True: print('again')", timeout=1)
        assert (result.status, result.started) == ("timeout", True)
        assert result.stdout.startswith("again\n")
        assert kernel.interrupt().interrupted
        assert kernel.execute("x + 1").result_python == 42


def test_a_long_cell_a_hung_kernel_and_a_dead_one_are_told_apart():
    with Kernel() as kernel:
        held = kernel.execute("sum(range(10 ** 12))", timeout=1)
        assert (held.status, held.started) == ("timeout", True)
        assert "holds the GIL" in held.warnings[0]
    with Kernel() as kernel:
        hung = kernel.execute("import os, signal; os.kill(os.getpid(), signal.SIGSTOP)", timeout=1)
        assert "hung or suspended" in hung.warnings[0]
    with Kernel() as kernel:
        assert kernel.execute("import os; os._exit(1)").status == "dead"
        eventually(lambda: not kernel.is_alive())
        assert kernel.start().execute("1").ok


def test_it_ends_when_its_program_is_killed():
    program = "import jk_cli, os; k = jk_cli.Kernel().start(); print(k.pid, flush=True); os.abort()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    eventually(lambda: start_time(int(done.stdout)) is None)
