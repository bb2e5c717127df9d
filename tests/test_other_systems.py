"""What Windows and macOS do and neither Linux nor Wine does, tested against stand-ins."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import pytest

import jk_cli
from jk_cli.transport import connection, diagnosis
from support.ports import kernel_ports
from support.shell import jk, process_environment


def jk_after(setup, *words):
    """Run the command in a process that `setup` has changed."""
    code = f"{setup}\nfrom jk_cli.cli.main import run; run()"
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, env=process_environment(), capture_output=True, text=True)


@contextmanager
def unanswered(ports):
    """Linux ignores a connection to a port whose queue is full, and the caller tries again."""
    with ExitStack() as stack:
        for port in ports.values():
            stack.enter_context(socket.create_server(("127.0.0.1", port), backlog=0))
            stack.enter_context(socket.create_connection(("127.0.0.1", port)))
        yield stack


def test_a_refusal_that_takes_two_seconds_still_means_dead(home):
    ports = kernel_ports()
    file = home / "kernel.json"
    file.write_text(json.dumps({**ports, "key": "k"}))
    with unanswered(ports) as listeners:
        assert isinstance(diagnosis.explain_refusal(connection.load(file)), jk_cli.KernelDead)
        refusal = threading.Timer(1.5, listeners.close)
        refusal.start()
        assert jk_cli.kernel_status(file, timeout=1).state == "dead"
        refusal.join()


FAULTS = {
    "crashes": "raise SystemError('returned a result with an exception set')",
    "fails": "raise OSError(0, 'Undefined error')",
    "hangs": "threading.Event().wait()",
}
# A stranger's process is at fault, and so is each look at sockets.
FAULTY_PSUTIL = """
import os, psutil, threading
def spoil(name, applies):
    original = getattr(psutil.Process, name)
    def look(process, *args):
        if applies(process):
            {fault}
        return original(process, *args)
    setattr(psutil.Process, name, look)
for name in ("cmdline", "environ", "cwd"):
    spoil(name, lambda process: process.pid == os.getppid())
spoil("net_connections", lambda process: True)
"""


@pytest.mark.full
@pytest.mark.parametrize("fault", FAULTS)
def test_no_look_at_other_processes_ends_or_holds_a_command(one_session, fault):
    setup = FAULTY_PSUTIL.format(fault=FAULTS[fault])
    with one_session.busy():
        for words, expected in [
            (["share", "--no-copy", *one_session.arguments], "context -f session-"),
            (["kernels", "--probe"], one_session.file.name),
        ]:
            done = jk_after(setup, *words)
            assert (done.returncode, expected in done.stdout) == (0, True), done.stderr
    pid = jk("create", "--name", "a", "--json").json["pid"]
    for command in ("restart", "destroy"):
        assert jk_after(setup, command, "--name", "a").returncode == 0
    assert diagnosis.has_ended(pid, socket.gethostname())


# As in Codex's Windows sandbox, which runs as another user. The tests may run as root.
UNREADABLE = """
import sys
def deny(event, arguments):
    if event in ("open", "os.listdir") and str(arguments[0]).startswith({folder!r}):
        raise PermissionError(13, "Access is denied", arguments[0])
sys.addaudithook(deny)
"""


@pytest.mark.parametrize("folder", ["JK_RUNTIME_DIR", "JUPYTER_RUNTIME_DIR"])
def test_a_folder_that_may_not_be_read_is_not_an_empty_one(one_session, folder):
    one_session.jk("share", "--no-copy")
    setup = UNREADABLE.format(folder=os.environ[folder])
    for words in [["vars"], ["kernels"], *[["list"]] * (folder == "JK_RUNTIME_DIR")]:
        done = jk_after(setup, *words)
        assert (done.returncode, "outside the sandbox" in done.stderr) == (2, True), done.stderr


def test_a_mac_is_told_its_own_keys():
    setup = "import sys, psutil, zmq, jupyter_core.paths; sys.platform = 'darwin'"
    for words in (["vars"], ["vars", "-f", "gone.json"]):
        assert "Cmd+Option+K" in jk_after(setup, *words).stderr
