"""What only Windows gets wrong. `test_wine.py` runs these in Windows' own Python."""

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from jupyter_client import KernelManager

import jk_cli
from jk_cli import storage
from jk_cli.transport import process_table
from support.sessions import Gate, Session
from support.shell import JK, eventually, jk, process_environment

SLEEPER = [sys.executable, "-c", "import time; time.sleep(600)"]


@pytest.fixture
def spyders_kernel(start_session):
    return start_session("spyder-kernels")


def test_it_is_the_wheel_that_is_tested():
    assert "site-packages" in jk_cli.__file__


def test_large_output_and_exports_arrive_whole(one_session, home):
    one_session.run("import pandas as pd; df = pd.DataFrame({'n': range(1_500_000)})")
    assert one_session.jk("export", "df", "df.csv", "--timeout", 300).returncode == 0
    assert (home / "df.csv").read_text().split() == ["n", *map(str, range(1_500_000))]
    printed = one_session.jk("exec", "--max-output", 0, "for n in range(60_000): print(n)").stdout
    assert printed.split() == list(map(str, range(60_000)))


def test_a_childs_output_arrives_in_spyder_whatever_its_code_page(spyders_kernel):
    with spyders_kernel.connect() as client:
        for encoding in ("utf-8", "mbcs", "oem"):
            child = f"import os; os.write(1, 'caf\\xe9 Z\\xfcrich\\r\\n'.encode({encoding!r}))"
            result = client.execute(f"import subprocess; subprocess.run({[*SLEEPER[:2], child]});")
            assert result.stdout == "café Zürich\n"
            assert ("guessed" in str(result.warnings)) == (encoding != "utf-8")


def sleepers():
    return process_table.search(lambda process: process.cmdline()[1:] == SLEEPER[1:])


def is_waiting(client):
    running = client.status().running
    return running and running["stack"] and "wait_here" in str(running["stack"])


WAITS = [
    "threading.Event().wait()",
    "queue.Queue().get()",
    "concurrent.futures.Future().result()",
    f"subprocess.run({SLEEPER})",
    f"subprocess.check_output({SLEEPER})",
    f"subprocess.run(subprocess.list2cmdline({SLEEPER}), shell=True, capture_output=True)",
]
AGENTS_WAITS = ["background.join()", "server.wait()"]


def test_an_interrupt_ends_waits_and_spares_the_users_process(spyders_kernel):
    spyders_kernel.run(
        "import concurrent.futures, queue, subprocess, sys, threading, time\n"
        "background = threading.Thread(target=time.sleep, args=[600], daemon=True)\n"
        "background.start()\n"
        "server = subprocess.Popen([sys.executable, '-c', 'input()'], stdin=subprocess.PIPE)"
    )
    with spyders_kernel.connect() as client:

        def interrupt(wait, force):
            eventually(lambda: is_waiting(client))
            if "subprocess" in wait:
                eventually(sleepers)
            assert client.interrupt(force=force, timeout=60).interrupted, wait

        for wait in [*WAITS, *AGENTS_WAITS]:
            run = client.execute(f"def wait_here(): {wait}\nwait_here()", detach=True)
            interrupt(wait, force=False)
            assert client.wait(run.msg_id).ename == "KeyboardInterrupt"
        for wait in (WAITS[0], WAITS[3]):
            cell = spyders_kernel.user.execute(f"def wait_here(): {wait}\nwait_here()")
            interrupt(wait, force=True)
            assert spyders_kernel.reply(cell)["ename"] == "KeyboardInterrupt"
        eventually(lambda: not sleepers())
        assert client.execute("server.wait(0.2)").evalue.endswith("timed out after 0.2 seconds")
    assert spyders_kernel.value("server.poll()") is None


def test_force_reaches_a_kernel_that_jk_has_never_used(home):
    manager = KernelManager(connection_file=str(home / "kernel.json"))
    manager.start_kernel(env=process_environment(), stdin=subprocess.DEVNULL)
    session, gate = Session(manager.connection_file), Gate()
    try:
        session.attach()
        cell = session.user.execute(gate.code)
        gate.wait_until_entered()
        assert session.jk("interrupt", "--force", "--timeout", 60).returncode == 0
        assert session.reply(cell)["ename"] == "KeyboardInterrupt"
    finally:
        session.detach()
        manager.shutdown_kernel(now=True)


def test_a_trial_ends_with_all_that_it_started(one_session):
    code = f"import subprocess, time; subprocess.Popen({SLEEPER}); print('begun'); time.sleep(600)"
    trial = one_session.start_jk("try", code, "--timeout", 600)
    with trial:
        assert trial.stdout.readline() == "begun\n"
        started = psutil.Process(one_session.pid).children(recursive=True)
        assert one_session.jk("interrupt", "--timeout", 60).returncode == 0
        trial.communicate()
    assert len(started) >= 2
    assert not psutil.wait_procs(started, 30)[1]


def test_a_file_is_replaced_while_another_jk_reads_it(home):
    file = str(home / "record.json")
    storage.write_json(file, {"n": 1})
    with open(file) as reader:
        threading.Timer(0.1, reader.close).start()
        storage.write_json(file, {"n": 2})
    assert storage.read_json(file) == {"n": 2}


def test_a_named_kernel_holds_none_of_our_pipes_and_is_recreated(home):
    (home / "my projé").mkdir()
    words = ["--name", "a", "--json"]
    # Each of these calls reads the output to its end.
    created = jk("create", *words, "--python", sys.prefix, "--cwd", "my projé").json
    psutil.Process(created["pid"]).kill()
    eventually(lambda: jk("list", "--json").json[0]["state"] == "dead")
    result = jk("exec", *words, "import os; os.getcwd()").json
    assert (result["result_python"], "died" in result["warnings"][0]) == (created["cwd"], True)
    assert jk("destroy", *words).returncode == 0


def test_the_prompt_runs_in_cmd_and_the_rules_match_it(start_session, home, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(home / "R&D José Lee"))
    session = start_session()
    lines = re.findall(r"(?m)^C:/.*", session.jk("share", "--no-copy").stdout)
    assert (len(lines), " " in JK) == (7, True)
    for line in (lines[0], lines[3], lines[5]):  # The others differ only in the command.
        assert subprocess.run(line, shell=True, capture_output=True).returncode == 0, line
    program = lines[0].split()[0]
    for tool, rules in (("codex", ".codex/rules/jk.rules"), ("claude", ".claude/settings.json")):
        assert jk("setup", tool, "--approve-reads").returncode == 0
        text = Path(rules).read_text("utf-8")
        assert f"[{json.dumps(program)}, " in text or f"PowerShell({program} vars *)" in text


def test_a_trial_can_tell_that_the_session_has_a_file_open(one_session):
    one_session.run("held = open('held.h5', 'w'); open('free.h5', 'w').close()")
    code = (
        "import sys; guard = next(m for n, m in sys.modules.items() if n.endswith('.openers'))\n"
        "[guard._is_locked(name) for name in ('held.h5', 'free.h5', 'absent.h5')]"
    )
    with one_session.connect() as client:
        assert client.try_code(code).result_python == [True, False, False]
