"""`try`, on a fork and on copies."""

import os
import signal
import time

import psutil
import pytest

import jk_cli
from support.sessions import Gate
from support.shell import eventually, finish

SETUP = """
import numpy as np, pandas as pd, matplotlib.pyplot as plt, random, wsgiref.util
df = pd.DataFrame({"x": [1, None, 3]}); limit = 1; calls = 0; untouched = 0
class Cleaner:
    def clean(self, table):
        global calls
        calls += limit
        table.dropna(inplace=True)
cleaner = Cleaner()
"""


@pytest.fixture(params=["fork", "copies"])
def trial(request, session, client, monkeypatch):
    session.run(SETUP)
    monkeypatch.setenv("JK_TRY_ISOLATION", {"fork": "auto"}.get(request.param, "copies"))
    return client.try_code


def test_it_reports_what_exec_would_and_changes_nothing(session, trial):
    result = trial(
        "limit = 5; untouched = 1; cleaner.clean(df); print('cleaned')\n"
        "plt.plot(df.x); display('shown')\nlen(df), calls, isinstance(cleaner, Cleaner)"
    )
    assert (result.status, result.stdout, result.result_python) == ("ok", "cleaned\n", (2, 5, True))
    assert (len(result.images), result.outputs[0].text) == (1, "'shown'")
    changes = {change["name"]: change["change"] for change in result.changes}
    assert changes == {
        "df": "resized",
        "limit": "rebound",
        "calls": "rebound",
        "untouched": "rebound",
    }
    assert session.value("len(df), calls, limit, plt.get_fignums()") == (3, 0, 1, [])
    assert trial("import asyncio\n%time y = 2\nawait asyncio.sleep(0, y)").result_python == 2
    assert trial("wsgiref.util.is_hop_by_hop('te')").result_python is True
    assert "table.dropna(inplace=True)" in "".join(trial("cleaner.clean(3)").traceback)


def test_the_users_own_modules_are_as_a_cell_would_find_them(session, client, trial, home):
    (home / "config.py").write_text("scale = 1\nMISSING = object()")
    (home / "model.py").write_text(
        "import config\ndef f(x=config.MISSING): return config.scale, x is config.MISSING"
    )
    session.run("%load_ext autoreload\n%autoreload 2\nimport model; model.config.scale = 2")
    assert trial("model.f()").result_python == (2, True)
    assert trial("from model import f as g; g()").result_python == (2, True)
    (home / "config.py").write_text("scale = 30\nMISSING = object()")
    os.utime(home / "config.py", (time.time() + 5,) * 2)
    assert trial("model.config.scale").result_python == 30
    assert client.get_variable("model.config.scale").result_python == 2
    assert client.eval_expression("model.config.scale").result_python == 30


def test_mapped_and_shared_arrays_are_protected(local_session):
    local_session.run(
        "import multiprocessing, numpy as np\nshared = multiprocessing.RawArray('i', [1, 2])\n"
        "mapped = np.memmap('a b', 'i8', 'w+', offset=8192, shape=2); mapped[:] = 3, 4"
    )
    code = "shared[0] = mapped[0] = 9; mapped.flush(); shared[:] + mapped.tolist()"
    assert local_session.jk("try", code).stdout == "[9, 2, 9, 4]\n"
    assert local_session.value("shared[:] + mapped.tolist()") == [1, 2, 3, 4]


def test_a_crash_or_an_endless_loop_leaves_the_session_and_no_process(session, trial):
    crashed = trial("print('before'); df.dropna(inplace=True); import ctypes; ctypes.string_at(0)")
    assert (crashed.ename, crashed.stdout) == ("TrialCrashed", "before\n")
    assert "SIGSEGV" in crashed.evalue
    looping = trial(
        "import subprocess; subprocess.Popen(['sleep', '600'])\nwhile True: pass", timeout=3
    )
    assert (looping.status, "trial was ended" in looping.warnings[0]) == ("timeout", True)
    assert psutil.Process(session.pid).children(recursive=True) == []
    assert session.value("len(df)") == 3


@pytest.mark.parametrize("route", ["auto", "copies"])
def test_a_trial_ends_with_its_caller_an_interrupt_or_its_kernel(one_session, route, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    kernel = psutil.Process(one_session.pid)
    for end, exit_code in (
        (lambda agent: agent.kill(), -signal.SIGKILL),
        (lambda agent: one_session.jk("interrupt"), 1),
        (lambda agent: kernel.kill(), 1),
    ):
        gate = Gate()
        agent = one_session.start_jk("try", "--timeout", "600", gate.code)
        gate.wait_until_entered()
        (child,) = kernel.children()
        end(agent)
        assert finish(agent).returncode == exit_code
        eventually(lambda c=child: not c.is_running() or c.status() == "zombie")


def test_a_caller_that_was_suspended_is_told_why_its_trial_ended(one_session):
    gate = Gate()
    agent = one_session.start_jk("try", gate.code)
    gate.wait_until_entered()
    agent.send_signal(signal.SIGSTOP)
    eventually(lambda: not psutil.Process(one_session.pid).children())
    agent.send_signal(signal.SIGCONT)
    assert "read none of its output" in finish(agent).stderr


def test_an_unknown_isolation_is_a_usage_error(one_session, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", "fork")
    done = one_session.jk("try", "1")
    assert (done.returncode, "must be auto or copies" in done.stderr) == (2, True)


def test_a_fork_leaves_files_positions_and_random_numbers_alone(session, client, home):
    (home / "data").write_bytes(b"abcdef")
    session.run(f"import random; random.seed(1); file = open({str(home / 'data')!r}, 'rb', 0)")
    tried = client.try_code("file.read(3), random.random()").result_python
    assert session.value("file.read(3), random.random()") == tried


def test_a_fork_cannot_use_the_users_connections(session, client):
    session.run("import socket; here, there = socket.socketpair()")
    with pytest.raises(jk_cli.InvalidRequest, match="`here`"):
        client.try_code("here.send(b'from the trial')")
    descriptor = session.value("here.fileno()")
    by_number = client.try_code(f"import os; os.write({descriptor}, b'from the trial')")
    assert (by_number.ename, "the trial's alone" in by_number.warnings[0]) == ("OSError", True)
    assert session.value("here.send(b'mine'), there.recv(99)") == (4, b"mine")


def test_polars_is_copied_and_what_cannot_be_copied_is_refused_by_name(one_session):
    one_session.run(
        "import polars as pl, sqlite3\nframe = pl.DataFrame({'a': range(10 ** 5)}).sort('a')\n"
        "database = sqlite3.connect(':memory:'); ran = []"
    )
    with one_session.connect() as client:
        grouped = client.try_code("frame.group_by(pl.col('a') % 3).len().height")
        assert (grouped.result_python, grouped.isolation) == (3, "copies")
        assert client.try_code("database.execute('select 1').fetchone()").isolation == "fork"
        with pytest.raises(jk_cli.InvalidRequest, match="cannot copy `database`"):
            client.try_code("ran.append(1); frame, database")
    assert one_session.value("ran") == []


@pytest.mark.parametrize("route", ["auto", "copies"])
def test_a_module_that_spyder_has_dropped_still_works(session, client, home, monkeypatch, route):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    (home / "helpers.py").write_text("SCALE, seen = 4, []\ndef to_kg(g): return g / SCALE")
    session.run(f"import sys; sys.path.append({str(home)!r}); import helpers")
    session.run("del sys.modules['helpers']")  # As each F5 does.
    assert client.try_code("helpers.to_kg(8), helpers.SCALE", timeout=30).result_python == (2, 4)
    session.run("import helpers as newer; newer.SCALE = 1")
    assert client.try_code("helpers.to_kg(8), newer.to_kg(8)").result_python == (2, 8)
    changed = client.execute("helpers.seen.append(1)")
    assert ([c["name"] for c in changed.changes], changed.unchecked) == (["helpers"], [])
    assert client.undo().ok and session.value("helpers.seen") == []
