"""Busy, dead, restarted and unreachable kernels, and unusual connections."""

import json
import socket
import sys
from itertools import count

import psutil
import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

import jk_cli
from support.environments import build, kernel_python, need_program
from support.servers import TOKEN, JupyterServer
from support.sessions import Gate
from support.shell import eventually, finish, jk, start_jk


def altered_copy(session, **changes):
    copy = session.file.with_name("kernel-altered.json")
    copy.write_text(json.dumps({**json.loads(session.file.read_text()), **changes}))
    return copy


def test_idle_busy_and_debugging(session, client):
    assert client.status().state == "idle"
    with session.busy():
        status = client.status()
        assert (status.state, status.running) == ("busy", None)
        assert "cannot see inside" in session.jk("context").stdout
    eventually(client.is_ready)
    with session.busy():
        assert client.status().running["by"] == "user"
    session.user.execute(
        "def f(n):\n"
        "    from IPython.core.debugger import Pdb; Pdb().set_trace()\n    return n\nf(7)",
        allow_stdin=True,
    )
    session.user.get_stdin_msg(timeout=60)
    status = client.status()
    assert (status.state, status.running["stack"][-1]["function"]) == ("debugging", "f")
    assert client.get_variable("n").result_python == 7


def test_a_death_during_a_run(session):
    done = session.jk("exec", "--json", "import os; os._exit(1)")
    assert (done.returncode, done.json["status"]) == (1, "dead")


def test_a_death_is_seen_although_a_forked_child_holds_the_sockets(one_session):
    code = "import os, time\nif os.fork() == 0: time.sleep(600)\ntime.sleep(0.2); os._exit(1)"
    assert one_session.jk("exec", "--json", "--timeout", "30", code).json["status"] == "dead"


def test_a_dead_kernel_is_named_and_its_file_is_kept(local_session):
    local_session.jk("eval", "1")
    local_session.kill()
    assert local_session.jk("status", "--json").json["state"] == "dead"
    done = local_session.jk("eval", "1")
    assert (done.returncode, "stale" in done.stderr) == (2, True)
    assert local_session.file.exists()


def test_an_idle_client_of_a_dead_kernel_gathers_no_events(one_session):
    """Enough of them would stop every ZeroMQ socket in the process."""
    with one_session.connect() as client:
        with client.conversation(5) as conversation:
            monitor = conversation.transport._sockets["monitor"]
        one_session.restart()  # Takes long enough for many retries.
        events = []
        while monitor.poll(0):
            events.append(recv_monitor_message(monitor)["event"])
        assert events == [zmq.EVENT_DISCONNECTED, zmq.EVENT_CONNECT_RETRIED]


def test_a_kernel_that_does_not_listen_yet_is_waited_for(one_session):
    one_session.kill()
    one_session.file.touch()
    agent = one_session.start_jk("eval", "1 + 1")
    one_session.start()
    assert finish(agent).stdout == "2\n"


def test_a_restart_is_announced_once(local_session):
    with local_session.connect() as client:
        assert client.execute("x = 1").warnings == []
        local_session.restart()
        assert "restarted" in client.get_variable("x").warnings[0]
        assert client.execute("x = 1").warnings == []
    local_session.restart()
    assert "restarted" in local_session.jk("eval", "1").stderr


def test_a_restart_is_announced_when_the_very_first_call_caused_it(one_session):
    assert one_session.jk("exec", "import os; os._exit(1)").returncode == 1
    one_session.restart()
    assert "restarted" in one_session.jk("eval", "1").stderr


def test_a_wrong_key_is_named(local_session):
    stale = altered_copy(local_session, key="wrong")
    status = jk("status", "-f", stale, "--json").json
    assert (status["state"], "Wrong key" in status["cause"]) == ("unreachable", True)
    with pytest.raises(jk_cli.WrongKey):
        jk_cli.execute(stale, "1")


def test_a_held_gil_is_busy_and_not_a_wrong_key(local_session):
    gate = Gate()
    local_session.user.execute(f"{gate.code}\nsum(range(10 ** 12))")
    gate.wait_until_entered()
    gate.open()
    eventually(lambda: "long C call" in (jk_cli.kernel_status(local_session.file).cause or ""))
    result = jk_cli.execute(local_session.file, "1", timeout=1)
    assert (result.status, result.started) == ("timeout", False)


def test_a_suspended_kernel_is_unreachable(one_session):
    psutil.Process(one_session.pid).suspend()
    status = one_session.jk("status", "--json").json
    assert (status["state"], "suspended" in status["cause"]) == ("unreachable", True)


def test_a_sandbox_is_named_only_when_it_blocks(one_session):
    variable = "SANDBOX_RUNTIME"  # Claude Code's. Codex's own sandbox is in test_codex.py.
    assert one_session.jk("eval", "1", env={variable: "1"}).stdout == "1\n"
    one_session.kill()
    status = one_session.jk("status", "--json", env={variable: "1"}).json
    assert (status["state"], "outside the sandbox" in status["cause"]) == ("unreachable", True)


def test_a_port_that_another_program_has(one_session):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        file = altered_copy(one_session, hb_port=stranger.getsockname()[1])
        assert jk("status", "-f", file, "--json").json["state"] == "unreachable"


@pytest.mark.parametrize("flavour", ["ipykernel7", "spyder-kernels"])
@pytest.mark.parametrize(
    "settings",
    [{"transport": "ipc"}, {"signature_scheme": "hmac-sha512"}, {"key": b""}, {"ip": "0.0.0.0"}],
    ids=str,
)
def test_other_kinds_of_connection(start_session, home, flavour, settings):
    if "transport" in settings:
        settings = {**settings, "ip": str(home / "socket")}
    assert start_session(flavour, **settings).jk("eval", "1 + 1").stdout == "2\n"


def test_curve(start_session):
    public, secret = zmq.curve_keypair()
    session = start_session(curve_publickey=public, curve_secretkey=secret)
    assert session.jk("eval", "1 + 1").stdout == "2\n"
    without_keys = altered_copy(session, curve_publickey="", curve_secretkey="")
    assert "Curve" in jk("eval", "-f", without_keys, "1").stderr


def test_curve_is_never_dropped_silently(start_session):
    public, secret = (key.decode() for key in zmq.curve_keypair())
    file = altered_copy(
        start_session("spyder-kernels"), curve_publickey=public, curve_secretkey=secret
    )
    done = jk("eval", "-f", file, "1")
    assert (done.returncode, "never drops encryption" in done.stderr) == (2, True)


@pytest.fixture
def r_session(start_session):
    need_program("R")
    return start_session("R")


def test_exec_on_an_r_kernel(r_session):
    result = r_session.jk("exec", "--json", "x <- 41; cat('hi\\n'); x + 1").json
    assert (result["status"], result["stdout"], result["result_python"]) == ("ok", "hi\n", None)
    assert result["outputs"][0]["text"] == "[1] 42"
    failed = r_session.jk("exec", "--json", "stop('boom')").json
    assert (failed["status"], "boom" in failed["evalue"], failed["warnings"]) == ("error", True, [])
    assert len(r_session.jk("exec", "--json", "plot(1:3)").json["images"]) == 1
    for words in (["eval", "1"], ["vars"], ["try", "1"], ["context"], ["exec", "--detach", "1"]):
        done = r_session.jk(*words)
        assert (done.returncode, "only in IPython kernels" in done.stderr) == (2, True)


def test_a_busy_r_kernel(r_session):
    assert r_session.jk("exec", "--timeout", "2", "Sys.sleep(600)").returncode == 124
    assert r_session.jk("status", "--json").json["state"] == "busy"
    assert r_session.jk("exec", "--json", "--timeout", "1", "late <- 1").json["started"] is False
    assert r_session.jk("interrupt").returncode == 1
    assert r_session.jk("interrupt", "--force").returncode == 0
    assert r_session.jk("exec", "exists('late')").stdout == "[1] FALSE\n"


def test_a_wrong_key_cannot_end_an_r_session(r_session):
    stale = altered_copy(r_session, key="wrong")
    assert "Wrong key" in jk("exec", "-f", stale, "1").stderr
    assert "Wrong key" in jk("kernels", "--probe", "--json").stdout
    assert r_session.jk("exec", "1").returncode == 0


def test_an_aborted_request_on_a_kernel_without_the_guest(start_session, monkeypatch):
    """A real ipykernel, spoken to with the standard protocol, behind a failing cell."""
    from jk_cli.client.plain_run import PlainRun

    session, subscribe = start_session(), PlainRun._subscribe
    monkeypatch.setattr(
        "jk_cli.client.guest_source.install_request", lambda: {"code": "", "silent": True}
    )
    assert "Return the number" in jk_cli.execute(session.file, "len?").outputs[0].text

    def let_the_user_in_first(run, deadline):
        assert subscribe(run, deadline)
        gate = Gate()
        session.user.execute(f"{gate.code}\n__import__('time').sleep(1); 1 / 0")
        gate.wait_until_entered()
        gate.open()
        return True

    monkeypatch.setattr(PlainRun, "_subscribe", let_the_user_in_first)
    result = jk_cli.execute(session.file, "x = 1")
    assert (result.status, result.started, result.ok) == ("aborted", False, False)


def test_a_killed_client_leaves_the_kernel_usable(session):
    gate = Gate()
    agent = session.start_jk("exec", f"{gate.code}\nprint('x' * 10 ** 7); done = 1")
    gate.wait_until_entered()
    agent.kill()
    finish(agent)
    gate.open()
    assert session.jk("eval", "done").stdout == "1\n"


def test_a_breakpoint_of_jupyterlabs_debugger(one_session):
    user, numbers = one_session.user, count(1)

    def debugger(command, **arguments):
        content = {"type": "request", "seq": next(numbers), "command": command}
        user.control_channel.send(
            user.session.msg("debug_request", {**content, "arguments": arguments})
        )
        return user.get_control_msg(timeout=60)["content"].get("body")

    code = "def f(n):\n    return n\nx = 41\nf(7)"
    one_session.jk("share", "--no-copy")
    debugger("initialize", adapterID="python", pathFormat="path")
    debugger("attach")
    source = {"path": debugger("dumpCell", code=code)["sourcePath"]}
    debugger("setBreakpoints", source=source, breakpoints=[{"line": 2}])
    debugger("configurationDone")
    cell = user.execute(code)
    eventually(lambda: one_session.jk("status", "--json").json["state"] == "debugging")
    assert "x: int = 41" in one_session.jk("vars", "--timeout", "20").stdout
    assert "in f: return n" in one_session.jk("status").stdout.splitlines()[-1]
    assert one_session.jk("get", "n").stdout == "7\n"
    assert one_session.jk("eval", "n + x", "--timeout", "20").stdout == "48\n"
    debugger("continue", threadId=1)
    assert one_session.reply(cell)["status"] == "ok"


def test_a_run_sent_to_a_suspended_kernel_is_not_called_started(one_session, monkeypatch):
    monkeypatch.setattr("jk_cli.client.guest_run.RECENTLY_FREE_SECONDS", 1000)
    kernel = psutil.Process(one_session.pid)
    with one_session.connect() as client:
        client.execute("pass")
        kernel.suspend()
        eventually(lambda: kernel.status() == psutil.STATUS_STOPPED)
        result = client.execute("late = 1", timeout=2)
        kernel.resume()
    assert (result.status, result.started) == ("timeout", None)
    assert ("unknown" in result.warnings[-1], "GIL" in str(result.warnings)) == (True, False)
    assert one_session.value("'late' in globals()") is False


def test_code_that_takes_the_gil_at_once_is_known_to_have_started(local_session):
    local_session.jk("eval", "1")
    result = local_session.jk("exec", "--json", "--timeout", "3", "sum(range(10 ** 12))").json
    assert (result["status"], result["started"]) == ("timeout", True)
    assert "long C call" in result["warnings"][0]


def test_runs_that_nobody_saw_end_are_unknown_after_a_restart(one_session):
    gate = Gate()
    one_session.jk("exec", "--detach", gate.code)
    gate.wait_until_entered()
    gate.open()
    one_session.run("pass")
    one_session.restart()
    assert [e["status"] for e in one_session.jk("log", "--json").json["result_python"]] == [
        "unknown"
    ]


@pytest.mark.parametrize("allowed", [["execute_request"], []], ids=["ours", "code"])
def test_a_server_that_drops_messages_is_named(monkeypatch, allowed):
    option = f"--MappingKernelManager.allowed_message_types={['kernel_info_request', *allowed]}"
    with JupyterServer(option) as server:
        monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
        kernel = ["--server", server.url, "-f", server.api("POST", "kernels", {})["id"]]
        for words in (["exec", "1"], ["vars"]):
            done = jk(*words, *kernel)
            assert (done.returncode, "allowed_message_types" in done.stderr) == (2, True), done
        assert jk("log", "--json", *kernel).json["result_python"] == []


def add_kernelspec(home, name, argv, **more):
    folder = home / ".local" / "share" / "jupyter" / "kernels" / name
    folder.mkdir(parents=True)
    spec = {"argv": [*map(str, argv), "-f", "{connection_file}"], "display_name": name, **more}
    (folder / "kernel.json").write_text(json.dumps(spec))


# A Python kernel that is not IPython's. A signal ends it, and a message interrupts it.
BY_MESSAGE = """
import pathlib, signal, threading
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
stop = threading.Event()
class Own(Kernel):
    implementation = implementation_version = banner = "own"
    language_info = {"name": "python"}
    def pre_handler_hook(self): signal.signal(signal.SIGINT, signal.SIG_DFL)
    def post_handler_hook(self): pass
    def _send_interrupt_children(self): stop.set()
    async def do_execute(self, code, *args, **kwargs):
        if code == "wait":
            pathlib.Path("waiting").touch(); stop.wait()
        return {"status": "ok", "execution_count": 1}
IPKernelApp.launch_instance(kernel_class=Own)
"""


def test_a_kernel_that_wants_to_be_interrupted_by_a_message(home):
    (home / "own.py").write_text(BY_MESSAGE)
    add_kernelspec(
        home, "own", [kernel_python("ipykernel7"), home / "own.py"], interrupt_mode="message"
    )
    pid = jk("create", "--name", "k", "--kernel", "own", "--json").json["pid"]
    agent = start_jk("exec", "--name", "k", "wait")
    eventually((home / "waiting").exists)
    assert "before jk first" not in jk("status", "--name", "k").stdout
    assert jk("interrupt", "--name", "k").stdout == "Interrupted.\n"
    assert (finish(agent).returncode, psutil.pid_exists(pid)) == (0, True)
    assert "only in IPython kernels" in jk("vars", "--name", "k").stderr


def test_create_gives_up_at_its_timeout(home):
    add_kernelspec(home, "slow", [sys.executable, "-c", "import time; time.sleep(600)"])
    done = jk("create", "--name", "k", "--kernel", "slow", "--timeout", "1")
    assert (done.returncode, "not ready in 1 s" in done.stderr) == (2, True)
    assert jk("list", "--json").json == []


def test_a_failing_command_in_a_bash_kernel(home):
    add_kernelspec(home, "bash", [build("bash-kernel", ["bash_kernel"]), "-m", "bash_kernel"])
    jk("create", "--name", "k", "--kernel", "bash")
    done = jk("exec", "--name", "k", "echo hi; false")
    assert (done.returncode, done.stdout) == (1, "hi\n")
    assert done.stderr == "Error: the command exited with status 1\n"
