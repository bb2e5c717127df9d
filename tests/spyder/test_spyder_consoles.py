"""Several consoles, restarts, the debugger, and kernels that Spyder did not start."""

import json
import stat
import subprocess
from pathlib import Path

import pytest
from desktop import spyder_python, until

from support.servers import TOKEN, JupyterServer
from support.sessions import kernel_command
from support.shell import jk

pytestmark = pytest.mark.timeout(600)

BLOCKING_CELL = """\
import os, time
progress = 'half way'
open('begun', 'w').close()
while not os.path.exists('go'):
    time.sleep(0.02)
"""


def connection_file(spyder):
    return spyder.ask("consoles.get_current_client().connection_file")


def read_during_the_first_cell(spyder, warning=""):
    """Nothing is shared until the cell runs, so only the plugin can have prepared the kernel."""
    begun, go = spyder.home / "begun", spyder.home / "go"
    begun.unlink(missing_ok=True)
    go.unlink(missing_ok=True)
    spyder.start_cell(f"import os; os.chdir({str(spyder.home)!r})\n{BLOCKING_CELL}")
    until(begun.exists)
    spyder.focus("shell()._control")
    agent = spyder.share()
    answer = agent.run("get", "progress")
    assert "'half way'" in answer
    assert warning in answer
    assert "Running: the user's cell" in agent.run("context")
    go.touch()
    spyder.wait("at_prompt()")
    return agent


def test_a_busy_kernel_can_be_read_from_its_first_cell_and_after_restarts(spyder):
    spyder.start()
    agent = read_during_the_first_cell(spyder)
    assert spyder.console_text().endswith("In [2]: ")
    spyder.show_pane()

    old_file = connection_file(spyder)
    agent.run("exec", "in_the_first_kernel = 1")
    spyder.choose_in_status_bar("Read only")
    spyder.ask("consoles.restart_kernel()")
    news = "Console 1/A has restarted, and is still shared."
    until(spyder.pane_text, news)
    until(lambda: not Path(old_file).exists())
    spyder.wait("at_prompt()")
    for way in (agent.kernel, ["-f", connection_file(spyder)], []):
        assert "reading only" in jk("exec", "too_soon = 1", *way).stderr
    spyder.choose_in_status_bar("Full access")
    told = agent.run("exec", "too_soon = 1", exit_code=2)
    assert ("has restarted" in told, "Nothing was run" in told) == (True, True)
    assert agent.run("eval", "'too_soon' in dir()") == "False\n"
    assert "in_the_first_kernel = 1" in agent.run("log")
    assert "(Spyder: Console 1/A), with full access" in agent.run("context")
    assert read_during_the_first_cell(spyder).kernel == agent.kernel
    assert spyder.status() == "Shared"

    # After a crash Spyder keeps the connection file.
    crash = "import os, time\nwhile not os.path.exists('crash'): time.sleep(0.02)\nos._exit(1)"
    crashing = agent.start("exec", crash)
    until(spyder.status, "Agent running")
    (spyder.home / "crash").touch()
    crashing.communicate()
    until(spyder.pane_text, lambda text: text.count(news) == 2)
    until(spyder.pane_text, "the kernel ended")
    agent = read_during_the_first_cell(spyder, "has restarted since the last jk call")
    agent.run("exec", "print('after', 'the crash')")
    until(spyder.pane_text, "after the crash")


def test_each_console_is_shared_by_itself_also_in_the_debugger(spyder):
    spyder.start()
    spyder.run_cell("which = 'first'")
    first = spyder.share()
    spyder.show_pane()
    first.run("exec", "in_first = 1")
    until(spyder.pane_text, "in_first created")

    # In one step, since the moment is too short to aim a key at.
    spyder.ask("consoles.create_new_client(); plugin._share.trigger()")
    assert "This console is still starting" in spyder.ask("messages")[-1]
    assert spyder.clipboard() == first.prompt
    spyder.run_cell("which = 'second'")
    assert (spyder.status(), spyder.ask("marked_tabs()")) == ("Not shared", ["Console 1/A"])
    until(spyder.pane_text, "Ctrl+Alt+K")

    spyder.start_cell("def f(local):\n    breakpoint()\n    return local\n\nf('paused here')")
    spyder.wait("shell().is_waiting_pdb_input()")
    spyder.focus("shell()._control")
    second = spyder.share()
    assert json.loads(second.run("status", "--json"))["state"] == "debugging"
    assert "'paused here'" in second.run("get", "local")
    assert "'second'" in second.run("get", "which")
    assert first.run("get", "which").startswith("'first'\n")
    assert spyder.ask("marked_tabs()") == ["Console 1/A", "Console 2/A"]
    first.run("exec", "pass")
    until(spyder.status, "Shared · Agent worked in Console 1/A")
    assert jk("get", "which").returncode == 2  # It does not guess between the two.
    assert "in_first" not in until(spyder.pane_text, "get local")
    spyder.ask("shell().pdb_execute('!continue')")
    until(spyder.console_text, "]: 'paused here'")

    spyder.ask("consoles.close_client(client=consoles.get_current_client())")
    until(spyder.pane_text, "in_first created")
    moved = jk("get", "which")
    assert (moved.stdout, "Console 1/A), which may not" in moved.stderr) == ("'first'\n", True)

    spyder.ask("consoles.get_widget().create_new_client_if_empty = False")
    spyder.ask("consoles.close_client(client=consoles.get_current_client())")
    spyder.focus("editor.get_current_editor()")
    assert "There is no console to share" in spyder.copy_with("ctrl+alt+k")[1]


@pytest.fixture
def ssh_server(home):
    """A server on loopback that only forwards ports. Gives its address and key."""
    command = [spyder_python("pyqt5"), Path(__file__).with_name("ssh_server.py"), home / "id"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"user@127.0.0.1:{int(server.stdout.readline())}", str(home / "id")
        finally:
            server.kill()


def test_an_external_kernel_and_one_over_ssh(spyder, start_session, ssh_server):
    plain, far = start_session("ipykernel7"), start_session("spyder-kernels")
    far.run("where = 'far away'")
    spyder.start()
    spyder.show_pane()

    spyder.ask(f"consoles.create_client_for_kernel({str(plain.file)!r})")
    agent = read_during_the_first_cell(spyder)
    assert str(plain.pid) in agent.run("status", "--json")
    agent.run("exec", "print('in a plain', 'kernel')")
    until(spyder.pane_text, "in a plain kernel")

    address, key = ssh_server
    spyder.ask(f"consoles.create_client_for_kernel({str(far.file)!r}, {address!r}, {key!r})")
    spyder.wait("at_prompt()")
    spyder.focus("shell()._control")
    agent = spyder.share()
    (private,) = (spyder.home / "jk" / "spyder").iterdir()
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert stat.S_IMODE(private.parent.stat().st_mode) == 0o700
    tunnel, direct = (json.loads(file.read_text()) for file in (private, far.file))
    ports = [name for name in direct if name.endswith("_port")]
    assert not {tunnel[name] for name in ports} & {direct[name] for name in ports}
    assert direct["key"] not in agent.prompt
    assert "SSH tunnel" in agent.prompt
    assert agent.run("exec", "print(where.upper())") == "FAR AWAY\n"
    until(spyder.pane_text, "FAR AWAY")

    spyder.ask("consoles.close_client(client=consoles.get_current_client())")
    until(lambda: not private.exists())


# Spyder's own manager installs a server over SSH, from the internet. These name a running
# server instead. The console, its WebSocket and the server are real.
REMOTE_CONSOLE = """
from spyder.plugins.remoteclient.api.modules.base import JupyterAPI

class Manager:
    server_url, api_token = {url!r}, {token!r}
    config_id = server_name = "lab"
    options = {{}}

    async def ensure_connection_and_server(self):
        return True

class Files:
    closed = True

    async def connect(self):
        pass

    async def info(self, path):
        return {{"name": "/"}}

apis = JupyterAPI(Manager()), Files()
client = consoles.get_widget().create_client_for_kernel("", "lab", None, None, *apis)
client.start_remote_kernel()
"""


def test_a_console_on_a_server_is_shared_without_its_token(spyder):
    with JupyterServer() as server:
        argv = [*kernel_command("spyder-kernels"), "{connection_file}"]
        server.add_kernelspec("python3", argv)
        spyder.start()
        spyder.ask(REMOTE_CONSOLE.format(url=server.url, token=TOKEN))
        spyder.run_cell("where = 'on the server'")
        spyder.focus("shell()._control")
        info, _ = spyder.copy_with("ctrl+alt+k")
        agent = spyder.share()
        assert agent.kernel == ["--server", server.url, "-f", *server.kernel_ids()]
        assert server.url in info
        assert TOKEN not in info + agent.prompt
        assert "JUPYTER_TOKEN" in agent.prompt

        spyder.ask("plugin.get_action('copy key').trigger()")
        until(spyder.clipboard, f"JUPYTER_TOKEN={TOKEN}")
        assert agent.run("exec", "print(where.upper())", JUPYTER_TOKEN=TOKEN) == "ON THE SERVER\n"
        spyder.show_pane()
        until(spyder.pane_text, "ON THE SERVER")
        assert "Open files:" in agent.run("editor", JUPYTER_TOKEN=TOKEN)
        assert spyder.status() == "Shared"
        spyder.choose_in_status_bar("Stop sharing")
        assert "stopped sharing" in agent.run("vars", exit_code=2, JUPYTER_TOKEN=TOKEN)
