"""Receipts, detached work and the journal."""

import json
import subprocess
import sys

import nbformat
import pytest

import jk_cli
from jk_cli.client import journal
from support.sessions import Gate
from support.shell import eventually


def test_text_mode_ends_with_a_receipt(session):
    session.run("import pandas as pd; df = pd.DataFrame({'a': range(1000)}); n = 1; old = xs = []")
    done = session.jk("exec", "df = df[df.a >= 50]; n = 2; del old; xs.append(1); tmp = 0; 1 / 0")
    receipt = "df: 1,000 → 950 rows; n replaced; old deleted; xs: 0 → 1 items; tmp created"
    assert done.stderr.splitlines()[-1] == receipt


def test_a_receipt_sees_through_reused_addresses(session, client):
    session.run("import pathlib; xs = [1]; t = pathlib.Path('a')")
    assert [c["change"] for c in client.execute("t = t / 'b'; t = t / 'c'").changes] == ["rebound"]
    assert [c["change"] for c in client.execute("del xs; xs = [2]").changes] == ["rebound"]
    assert client.execute("xs = xs; nan = float('nan')").changes[0]["name"] == "nan"
    assert client.execute("len(xs)").changes == []


def test_detached_work_is_collected_whole_and_more_than_once(session, client):
    gate = Gate()
    started = session.jk(
        "exec", "--detach", "--json", f"print('a')\n{gate.code}\nprint('b'); x = 7; x"
    )
    assert (started.returncode, started.json["status"]) == (0, "running")
    run_id = started.json["msg_id"]
    gate.wait_until_entered()
    so_far = session.jk("wait", run_id, "--timeout", "1")
    assert (so_far.returncode, so_far.stdout) == (124, "a\n")
    gate.open()
    for _ in range(60):  # Quick calls do not push it out.
        client.eval_expression("1")
    for _ in range(2):
        result = client.wait(run_id)
        assert (result.status, result.stdout, result.result_python) == ("ok", "a\nb\n", 7)
        assert result.changes[0]["name"] == "x"


def test_the_timeout_message_has_a_command_that_collects_the_work(session):
    gate = Gate()
    done = session.jk("exec", "--timeout", "3", f"{gate.code}\n1 / 0")
    assert done.returncode == 124
    gate.wait_until_entered()
    gate.open()
    command = done.stderr.partition("Collect it with: ")[2]
    collected = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (collected.returncode, "ZeroDivisionError" in collected.stderr) == (1, True)


def test_unknown_and_forgotten_ids(client):
    for run_id in ("../../x", "0" * 21):
        with pytest.raises(jk_cli.UnknownRun, match="jk log"):
            client.wait(run_id)
    first = client.eval_expression("1")
    for _ in range(60):
        client.eval_expression("1")
    with pytest.raises(jk_cli.UnknownRun, match="ended with status ok"):
        client.wait(first.msg_id)


@pytest.mark.parametrize("end", ["kill", "restart"])
def test_waiting_for_work_whose_kernel_died(one_session, end):
    run_id = one_session.jk("exec", "--detach", Gate().code).stdout.strip()
    getattr(one_session, end)()
    done = one_session.jk("wait", run_id, "--json")
    assert (done.returncode, done.json["status"]) == (1, "dead")


def test_the_log_learns_how_unwatched_work_ended(session, client):
    gate = Gate()
    client.execute(f"{gate.code}\nx = 1", detach=True)
    gate.wait_until_entered()
    assert client.get_log().result_python[0].status == "running"
    gate.open()
    eventually(client.is_ready)
    assert ": ok" in session.jk("log").stdout
    assert "-> x created" in session.jk("log").stdout


def test_the_log_outlives_the_kernel_as_a_notebook_or_a_script(one_session, home):
    one_session.jk("exec", "%matplotlib inline\nimport matplotlib.pyplot as plt; plt.plot([1]);")
    one_session.jk("exec", "x = 41")
    one_session.jk("try", "x = 0")
    one_session.jk("exec", "1 +")
    one_session.jk("exec", "print(x + 1)")
    one_session.jk("vars")
    one_session.kill()
    one_session.file.unlink()
    notebook = nbformat.reads(one_session.jk("log", "--format", "ipynb").stdout, as_version=4)
    nbformat.validate(notebook)
    assert len(notebook.cells) == 5
    assert "image/png" in notebook.cells[0].outputs[0].data
    script = one_session.jk("log", "--format", "py").stdout
    compile(script, "log.py", "exec")
    without_the_plot = script[script.index("x = 41") :]
    assert subprocess.check_output([sys.executable, "-c", without_the_plot], text=True) == "42\n"
    for file in (home / "jk" / "journal").glob("*/*"):
        assert (json.loads(file.read_text())["version"], file.stat().st_mode & 0o777) == (1, 0o600)


def test_the_journal_is_bounded(monkeypatch):
    monkeypatch.setattr(journal, "ENTRIES_PER_KERNEL", 10)
    monkeypatch.setattr(journal, "KERNELS", 3)
    first = journal.Journal("first")
    for number in range(257):
        first.begin(f"{number:021x}", "exec", "pass")
    assert len(first.entries()) == 11
    for number in range(5):
        journal.Journal(str(number)).begin("0" * 21, "exec", "pass")
    assert first.entries() == []
