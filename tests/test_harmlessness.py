"""The user's session is as they left it."""

import gc
import os
import signal
import sqlite3
import time

import psutil
import pytest

from jk_cli.client.conversation import Conversation
from support.desktop import display
from support.sessions import Gate
from support.shell import eventually, finish

STATE = """
get_ipython().execution_count, list(In), dict(Out), _, __, sorted(globals()),
repr(sys.last_value), id(sys.last_traceback), plt.get_fignums(), plt.gcf().number
"""


def published(messages, msg_type):
    return [message["content"] for message in messages if message["msg_type"] == msg_type]


def test_reads_and_eval_leave_no_trace(session, client, home):
    session.run("%matplotlib inline\n%config InlineBackend.close_figures = False")
    session.run(
        "import sys, matplotlib.pyplot as plt; plt.figure(); plt.figure(); plt.figure(1); 7"
    )
    session.run("odd = type('Odd', (), {'__repr__': lambda self: [][0]})()")
    session.run("x = [1, 2]; 1 / 0", status="error")
    before = session.value(STATE)
    assert len(client.eval_expression("plt.figure().gca().plot(x) and 1").images) == 1
    assert client.eval_expression("(y := 2) + 1").result_python == 3
    assert client.eval_expression("undefined").ename == "NameError"
    assert client.try_code("z = 1; plt.close('all')").ok
    for read in (client.list_variables, client.get_context, client.get_history, client.get_plots):
        assert read().ok
    assert "IndexError" in client.get_variable("odd").stderr
    assert client.describe("x").ok
    assert client.export("x", home / "x.json").ok
    assert session.value(STATE) == before
    assert published(session.run("pass"), "display_data") == []
    assert "ZeroDivisionError" in str(session.run("%tb"))


def test_reads_stay_out_of_the_history_file(local_session, home):
    for command in ("eval", "get", "try"):
        local_session.jk(command, "agents_word")
    local_session.run("users_word = 1; get_ipython().history_manager.writeout_cache()")
    database = sqlite3.connect(home / ".ipython" / "profile_default" / "history.sqlite")
    cells = str(database.execute("select source_raw from history").fetchall())
    database.close()
    assert ("users_word" in cells, "agents_word" in cells) == (True, False)


def test_exec_gives_back_the_last_result_and_the_last_error(session, client):
    session.run("import sys; 'mine'")
    session.run("raise KeyError('mine')", status="error")
    assert client.execute("for _ in range(3): pass\n'agent'").execution_count == 3
    assert client.execute("1 / 0").ename == "ZeroDivisionError"
    assert client.execute("'unnumbered'", store_history=False).result_python == "unnumbered"
    assert client.execute("print(1); 2", silent=True).stdout == "1\n"
    assert session.value("_, repr(sys.last_value)") == ("mine", "KeyError('mine')")
    assert session.value("dict(Out), len(In)") == ({1: "mine", 3: "agent"}, 5)
    session.run("'next'")
    assert session.value("_, __") == ("next", "mine")


def test_the_agents_error_does_not_abort_the_users_queue(session):
    gate = Gate()
    agent = session.start_jk("exec", f"{gate.code}\n1 / 0")
    gate.wait_until_entered()
    queued = [session.user.execute(f"x{n} = {n}") for n in range(3)]
    gate.open()
    assert finish(agent).returncode == 1
    assert [session.reply(cell)["status"] for cell in queued] == ["ok"] * 3


def test_jk_waits_for_a_busy_kernel_and_outlasts_the_users_error(session, client):
    client.execute("x = 1")
    gate = Gate()
    session.user.execute(f"{gate.code}\nx = 2; 1 / 0")
    gate.wait_until_entered()
    agent = session.start_jk("exec", "x")
    eventually(lambda: client.get_log().result_python[-1].code == "x")
    gate.open()
    assert finish(agent).stdout == "2\n"


@pytest.mark.parametrize("used_before", [False, True])
def test_code_that_did_not_start_in_time_never_runs(session, client, used_before):
    if used_before:
        client.execute("pass")
    with session.busy():
        result = client.execute("late = 1", timeout=1.5)
        assert (result.status, result.started) == ("timeout", False)
    assert session.value("'late' in globals()") is False


def test_a_request_already_in_the_queue_is_void_after_the_timeout(session, client, monkeypatch):
    monkeypatch.setattr("jk_cli.client.guest_run.RECENTLY_FREE_SECONDS", 1000)  # Lose the race.
    client.execute("pass")
    with session.busy():
        assert client.execute("late = 1", timeout=0.5).started is False
    assert session.value("'late' in globals()") is False
    assert client.execute("once = globals().get('once', 0) + 1; once").result_python == 1


def test_a_request_that_lost_the_race_is_sent_again_and_runs_once(session, client, monkeypatch):
    client.execute("runs = 0")
    monkeypatch.setattr("jk_cli.client.guest_run.LEASE_SECONDS", 0.05)
    session.reply(session.user.execute("import time"))
    send = Conversation.send_to_guest

    def let_the_user_in_first(conversation, channel, *request):
        monkeypatch.setattr(Conversation, "send_to_guest", send)
        gate = Gate()
        session.user.execute(f"{gate.code}\ntime.sleep(1); runs = 10")
        gate.wait_until_entered()
        gate.open()
        return send(conversation, channel, *request)

    monkeypatch.setattr(Conversation, "send_to_guest", let_the_user_in_first)
    assert client.execute("runs += 1; runs").result_python == 11
    assert session.value("runs") == 11


def test_interrupt_stops_the_agents_code_and_spares_the_users_subprocess(session, client):
    session.run("import subprocess; job = subprocess.Popen(['sleep', '600'])")
    idle = client.interrupt()
    assert (idle.status, idle.interrupted) == ("ok", False)
    for code in ("import time; time.sleep(600)", "import asyncio; await asyncio.sleep(600)"):
        run = client.execute(code, detach=True)
        assert session.jk("interrupt", "--json").json["interrupted"] is True
        assert client.wait(run.msg_id).ename == "KeyboardInterrupt"
    assert session.value("job.poll()") is None
    session.run("job.kill()")


@pytest.mark.parametrize("used_before", [False, True])
def test_interrupt_refuses_the_users_cell_without_force(session, client, used_before):
    if used_before:
        client.execute("pass")
    gate = Gate()
    cell = session.user.execute(gate.code)
    gate.wait_until_entered()
    refusal = session.jk("interrupt", "--json")
    assert (refusal.returncode, refusal.json["status"]) == (1, "refused")
    assert client.status().state == "busy"
    assert client.interrupt(force=True).interrupted
    assert session.reply(cell)["ename"] == "KeyboardInterrupt"


def test_interrupt_claims_no_success_while_the_code_goes_on(client):
    gate = Gate()
    body = gate.code.replace("\n", "\n        ")
    client.execute(
        f"for n in 1, 2:\n    try:\n        {body}\n    except BaseException: pass", detach=True
    )
    gate.wait_until_entered()
    outcome = client.interrupt(timeout=1)
    assert (outcome.ok, outcome.timed_out) == (False, True)
    outcome = client.interrupt()
    assert (outcome.ok, outcome.interrupted) == (True, False)


def test_a_cell_that_catches_the_interrupt_is_not_called_interrupted(one_session):
    gate = Gate()
    one_session.jk("context")
    cell = one_session.user.execute(f"try: exec({gate.code!r})\nexcept KeyboardInterrupt: pass")
    gate.wait_until_entered()
    assert "ended without an error" in one_session.jk("interrupt", "--force").stdout
    assert one_session.reply(cell)["status"] == "ok"


def test_ctrl_c_interrupts_only_jks_own_code(session, client):
    gate = Gate()
    agent = session.start_jk("exec", "--json", gate.code)
    gate.wait_until_entered()
    agent.send_signal(signal.SIGINT)
    done = finish(agent)
    assert (done.returncode, done.json["ename"]) == (130, "KeyboardInterrupt")
    with session.busy():
        agent = session.start_jk("exec", "late = 1")
        eventually(lambda: client.get_log().result_python[-1].code == "late = 1")
        agent.send_signal(signal.SIGINT)
        assert finish(agent).returncode == 130
    assert session.value("'late' in globals()") is False


def test_nothing_interactive_can_block_or_end_the_session(session, client):
    session.run("%pdb on")
    for code in (
        "input()",
        "import getpass; getpass.getpass()",
        "breakpoint()",
        "exit()",
        "%debug",
    ):
        result = client.execute(code, timeout=20)
        assert result.ename == "NotInteractiveError", code
    assert client.eval_expression("input()").ename == "NotInteractiveError"
    assert client.execute("1 / 0").ename == "ZeroDivisionError"
    assert client.execute("import sys; sys.stdin.read()").result_python == ""


def test_unusual_names_and_settings(session, client):
    session.run(
        "import os, tempfile; os.chdir(tempfile.mkdtemp()); os.rmdir(os.getcwd())\n"
        "%xmode Minimal\nshell = get_ipython(); shell.ast_node_interactivity = 'none'\n"
        "shell.display_formatter.active_types = ['text/html']\n"
        "exec = eval = print = len = type = list = json = sys = compile = get_ipython = 0; 1;"
    )
    assert client.execute("2 + 2").result_python == 4
    assert client.eval_expression("len").result_python == 0
    assert client.get_context().ok
    assert {
        "name": "print",
        "type": "builtins.int",
        "repr": "0",
    } in client.list_variables().result_python
    assert session.value("shell.ast_node_interactivity") == "none"


def test_the_users_background_thread_keeps_its_own_output(session, client):
    client.execute("pass")
    cell = session.user.execute(
        "import threading\nask, told = threading.Event(), threading.Event()\n"
        "def speak(): ask.wait(); print('mine', end='', flush=True); told.set()\n"
        "threading.Thread(target=speak).start()"
    )
    session.reply(cell)
    assert client.execute("ask.set(); told.wait(); print('agent')").stdout == "agent\n"
    while (message := session.user.get_iopub_msg(timeout=30))["msg_type"] != "stream":
        pass
    assert (message["content"]["text"], message["parent_header"]["msg_id"]) == ("mine", cell)


def test_a_client_leaves_no_socket_open(one_session):
    one_session.jk("eval", "1")
    with one_session.connect() as warm_up:
        warm_up.eval_expression("1")
    me = psutil.Process(os.getpid())
    before = me.num_fds()
    for _ in range(20):
        with one_session.connect() as client:
            client.eval_expression("1")
        forgotten = one_session.connect()
        forgotten.eval_expression("1")
        forgotten.cycle = forgotten
    del forgotten
    gc.collect()
    eventually(lambda: me.num_fds() <= before)


@pytest.mark.parametrize("flavour", ["ipykernel7", "spyder-kernels"])
def test_a_kernel_with_windows_open_overlooks_no_request(start_session, monkeypatch, flavour):
    """What matters is a request that comes just as the kernel goes back to its windows."""
    with display() as name:
        monkeypatch.setenv("DISPLAY", name)
        session = start_session(flavour)
        session.jk("share", "--no-copy")
        session.run("%gui tk")
        for n in range(200):  # Not through jk, which would send a lost request again.
            time.sleep(n % 40 / 20_000)
            session.user.kernel_info(reply=True, timeout=20)
        assert session.jk("eval", "1").stdout == "1\n"


def test_a_garbage_collection_at_any_moment_cannot_deadlock_python_3_8(start_session):
    session = start_session("python3.8")
    session.jk("share", "--no-copy")
    session.run("import gc; gc.set_threshold(1, 10 ** 6, 10 ** 6)")
    for command in ("exec", "eval", "try"):
        assert session.jk(command, "--timeout", "30", "1").stdout == "1\n"


def test_an_interrupted_join_leaves_the_users_thread_alive(local_session):
    local_session.run(
        "import threading; gate = threading.Event()\n"
        "worker = threading.Thread(target=gate.wait, daemon=True); worker.start()"
    )
    with local_session.connect() as client:
        assert client.execute("worker.join(0.01); worker.is_alive()").result_python is True
        client.execute("worker.join()", detach=True)
        eventually(lambda: "join" in str(client.status().running["stack"][1:]))
        assert client.interrupt().interrupted
        assert local_session.value("worker.is_alive()") is True
        assert client.execute("gate.set(); worker.join(); worker.is_alive()").result_python is False


def test_neither_an_error_nor_a_result_of_the_agents_keeps_a_file_open(session, client):
    client.get_context()
    session.run(
        "import gc, weakref; gc.disable(); opened = []\n"
        "def look():\n    file = open('a.txt', 'w'); opened.append(weakref.ref(file)); return file"
    )
    assert client.execute("def fail():\n    file = look()\n    1 / 0\nfail()").status == "error"
    assert client.execute("[look()]").ok
    last = "get_ipython().last_execution_result.info.raw_cell"
    session.run(f"seen = [reference() is None for reference in opened], {last}")
    closed, last_cell = session.value("seen")
    assert closed == [True, True] and last_cell.startswith("import gc")
