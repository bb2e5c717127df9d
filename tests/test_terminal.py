"""`%jk_share` in plain IPython, on a real pseudo-terminal."""

import pexpect
import pytest

from support.environments import kernel_python
from support.sessions import Gate
from support.shell import eventually, jk, process_environment


@pytest.fixture(params=["ipykernel7", "python3.8"])
def terminal(request):
    jk("setup", "ipython")
    ipython = pexpect.spawn(
        str(kernel_python(request.param)),
        ["-m", "IPython", "--no-banner", "--no-confirm-exit"],
        env=process_environment(TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1"),
        encoding="utf-8",
        dimensions=(50, 200),
        timeout=60,
    )
    ipython.expect_exact("In [")
    ipython.send("import sqlite3; db = sqlite3.connect(':memory:'); x = 41\r%jk_share --no-copy\r")
    ipython.expect_exact("outside the sandbox")
    yield ipython
    ipython.close(force=True)


def test_the_agent_works_on_the_main_thread_and_a_half_typed_line_survives(terminal):
    terminal.send("print('half' + 'QQ)\x02")  # Ctrl+B leaves the cursor inside the line.
    terminal.expect_exact("QQ")
    done = jk("exec", "print('hi'); x += 1; db.execute('select 7').fetchone()")
    assert (done.stdout, done.stderr) == ("hi\n(7,)\n", "x replaced; not checked: db\n")
    terminal.expect_exact("[agent exec] print('hi'); x += 1")
    assert "x: int = 42" in jk("vars").stdout
    terminal.send("', x\r")
    terminal.expect_exact("halfQQ 42")


def test_every_command_works(terminal, home):
    for words, expected in [
        (["status"], "idle"),
        (["kernels", "--probe"], "terminal IPython"),
        (["context"], "[1] user: import sqlite3"),
        (["get", "x"], "41"),
        (["describe", "db"], "Methods"),
        (["eval", "x + 1"], "42"),
        (["try", "x = 0; x"], "0"),
        (["exec", "import asyncio; await asyncio.sleep(0, x)"], "41"),
        (["exec", "!echo from a shell"], "from a shell"),
        (["exec", "import os; os.system('echo from C');"], "from C"),
        (["exec", "--bash", "echo from bash"], "from bash"),
        (["exec", "len?"], "number of items"),
        (["exec", "import matplotlib.pyplot as plt; plt.plot([1]);"], ""),
        (["plots"], "open figure 1"),
        (["history"], "agent: len?"),
        (["export", "x", "x.json"], "Wrote"),
        (["log"], "x + 1"),
        (["demo", "-f", "kernel-"], "checks passed"),
    ]:
        done = jk(*words)
        assert (done.returncode, expected in done.stdout) == (0, True), (words, done.stderr)
    assert "NotInteractiveError" in jk("exec", "input()").stderr
    run_id = jk("exec", "--detach", "import time; time.sleep(600)").stdout.strip()
    assert jk("interrupt").stdout == "Interrupted.\n"
    assert "KeyboardInterrupt" in jk("wait", run_id).stderr


def test_while_the_users_cell_runs(terminal):
    gate = Gate()
    terminal.send(f"exec({gate.code!r})\r")
    gate.wait_until_entered()
    assert jk("status", "--json").json["running"]["by"] == "user"
    assert jk("get", "x").stdout == "41\n"
    assert jk("interrupt").returncode == 1
    assert jk("exec", "--timeout", "1", "x = 0").returncode == 124
    gate.open()
    assert jk("eval", "x").stdout == "41\n"


def test_the_debugger_can_be_read_and_runs_no_code_of_the_agents(terminal):
    terminal.send("(lambda depth: __import__('pdb').set_trace() or depth)(3)\r")
    terminal.expect(r"pdb>|\(Pdb\)")
    assert jk("get", "depth").stdout == "3\n"
    refused = jk("eval", "depth")
    assert (refused.returncode, "Nothing was run" in refused.stderr) == (2, True)


def test_stopping_or_leaving_removes_the_file(terminal, home):
    def files():
        return list((home / "jk" / "terminals").iterdir())

    assert [file.stat().st_mode & 0o777 for file in files()] == [0o600]
    terminal.send("%jk_share --stop\r")
    terminal.expect_exact("no longer shared")
    assert (files(), jk("eval", "x").returncode) == ([], 2)
    terminal.send("%jk_share --no-copy\r")
    eventually(lambda: jk("eval", "x").stdout == "41\n")
    terminal.send("exit\r")
    terminal.expect(pexpect.EOF)
    assert files() == []
