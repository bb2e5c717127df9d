"""Kernels behind a server: finding them, naming them, sharing them, and guarding the token."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

import jk_cli
from jk_cli.transport.web import locate
from support.environments import need, need_program
from support.servers import (
    TOKEN,
    Gateway,
    Hub,
    JupyterServer,
    ServerSession,
    borrowed_server,
)
from support.sessions import kernel_command
from support.shell import eventually, jk


@pytest.fixture
def server(monkeypatch):
    with borrowed_server(monkeypatch) as borrowed:
        yield borrowed


def stored_text(home):
    return "".join(f.read_text(errors="replace") for f in (home / "jk").rglob("*") if f.is_file())


def server_form(prompt):
    """The options of the prompt's command that has --server."""
    return shlex.split(next(line for line in prompt.splitlines() if "--server" in line))[2:]


@pytest.mark.parametrize(
    ("page", "notebook"),
    [
        ("", None),
        ("lab", None),
        ("lab/tree/data", None),
        ("tree?token=x", None),
        ("lab/tree/my%20work/a%23b.ipynb#heading", "my work/a#b.ipynb"),
        ("lab/workspaces/auto-x/tree/lab/tree/a.ipynb", "lab/tree/a.ipynb"),
        ("doc/tree/a.ipynb", "a.ipynb"),
        ("notebooks/notebooks/é.ipynb", "notebooks/é.ipynb"),
        ("nbclassic/notebooks/a.ipynb", "a.ipynb"),
    ],
)
def test_a_browsers_address_gives_the_server_and_the_notebook(server, page, notebook):
    found, path = locate(server.url + page)
    assert (found.url, path) == (server.url, notebook)


def test_a_base_url_may_look_like_a_page(monkeypatch):
    monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
    with JupyterServer(base="/notebooks/lab/") as server:
        for page, notebook in [("", None), ("lab/tree/a.ipynb", "a.ipynb")]:
            found, path = locate(server.url + page)
            assert (found.url, path) == (server.url, notebook)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:8888",
        "ftp://127.0.0.1/",
        "http://",
        "http://[",
        "http://127.0.0.1:x/",
        "http://a b/",
        "http://me:password@127.0.0.1/",
    ],
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    done = jk("eval", "1", "--server", url and f"{url}?token={TOKEN}")
    assert done.returncode == 2
    assert "http:// or https://" in done.stderr
    assert TOKEN not in done.stderr


def test_a_token_cannot_add_a_header(server):
    with pytest.raises(jk_cli.InvalidRequest, match="not plain text"):
        jk_cli.list_kernels(server=f"{server.url}?token=a%0D%0AX-Extra:%201")


def test_a_kernel_is_chosen_by_notebook_or_id_and_never_guessed(server):
    assert "no running kernel" in jk("eval", "1", "--server", server.url).stderr
    with ServerSession(server, "a/one.ipynb") as a, ServerSession(server, "b/one.ipynb") as b:

        def pid(*words, page=""):
            code = "__import__('os').getpid()"
            return jk("eval", "--json", code, "--server", server.url + page, *words).json

        listed = jk("kernels", "--json", "--server", server.url).json
        assert {(e["id"], e["label"], e["alive"], e["shared"]) for e in listed} == {
            (a.id, "a/one.ipynb", True, False),
            (b.id, "b/one.ipynb", True, False),
        }
        assert "a/one.ipynb" in jk("kernels", "--server", server.url).stdout
        assert pid("-f", "a/one.ipynb")["result_python"] == a.pid
        assert pid("-f", b.id[:13])["result_python"] == b.pid
        assert pid(page="lab/tree/b/one.ipynb")["result_python"] == b.pid
        assert pid("-f", a.id, page="lab/tree/b/one.ipynb")["result_python"] == a.pid
        for refused in (pid(), pid("-f", "one.ipynb"), pid(page="lab/tree/one.ipynb")):
            assert refused["status"] == "client_error"
            assert a.id in refused["error"] and b.id in refused["error"]
        assert pid("-f", "")["status"] == "client_error"
        assert b.jk("share", "--no-copy").returncode == 0
        assert pid()["result_python"] == b.pid
        a.jk("share", "--no-copy")
        assert "several kernels" in pid()["error"]
        assert b.jk("share", "--stop").returncode == 0
        assert pid()["result_python"] == a.pid


def test_the_token_in_a_url_is_used_and_goes_nowhere_else(remote, home, monkeypatch):
    monkeypatch.setenv("JUPYTER_TOKEN", "of-another-server")
    url = f"{remote.server.url}lab/tree/analysis.ipynb?token={TOKEN}"
    printed = ""
    for words, code in [
        (["exec", "x = 1"], 0),
        (["exec", "--detach", "x"], 0),
        (["eval", "1 / 0"], 1),
        (["eval", "1", "-f", "missing.ipynb"], 2),
        (["share", "--no-copy"], 0),
        (["share", "--no-copy", "--with-key"], 2),
        (["kernels"], 0),
        (["status"], 0),
        (["log"], 0),
        (["create", "--name", "n"], 0),
        (["exec", "--name", "n", "1"], 0),
        (["restart", "--name", "n"], 0),
    ]:
        done = jk(*words, "--json", "--server", url)
        assert done.returncode == code, done
        printed += done.stdout + done.stderr
    assert remote.server.url in printed
    assert TOKEN not in printed + stored_text(home)
    assert "rejects the token" in jk("destroy", "--name", "n").stderr
    assert jk("destroy", "--name", "n", "--server", url).returncode == 0


def test_images_and_exports_are_written_by_the_caller(remote, home):
    remote.run("import os, pandas as pd; df = pd.DataFrame({'a': range(200_000)})")
    remote.run(f"os.chdir({str(remote.server.home)!r})")
    assert remote.jk("export", "df", "out.csv").returncode == 0
    assert (home / "out.csv").read_text().splitlines()[-1].endswith("199999")
    assert not (remote.server.home / "out.csv").exists()
    code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()"
    elsewhere = home / "caller"
    remote.jk("exec", code, env={"JK_RUNTIME_DIR": str(elsewhere)})
    assert [f.read_bytes()[1:4] for f in elsewhere.rglob("*.png")] == [b"PNG"]


def test_the_servers_rate_limit_loses_no_output(remote):
    with remote.connect() as client:
        result = client.execute("for n in range(20_000): print(n, 'x' * 300, flush=True)")
        assert result.stdout == "".join(f"{n} {'x' * 300}\n" for n in range(20_000))


def test_code_that_a_server_cannot_carry_is_refused(remote):
    with remote.connect() as client:
        for code, cause in [
            ("#" + "€" * 3_900_000, "10 MB"),
            ("x = '\udc80'", "not valid Unicode"),
        ]:
            with pytest.raises(jk_cli.InvalidRequest, match=cause):
                client.execute(code)
        assert client.eval_expression("'é€😀', '\\udc80'").result_python == ("é€😀", "\udc80")
        assert [entry.op for entry in client.get_log().result_python] == ["eval"]


def test_the_users_widgets_do_not_disturb_us(remote):
    code = "import comm; comm.create_comm(target_name='w', buffers=[b'\\xff\\x00']); 7"
    with remote.connect() as client:
        assert client.eval_expression("1").ok
        remote.run(code)
        assert client.execute(code).result_python == 7


def test_sharing_under_a_server_also_gives_the_server_form(remote, one_session):
    prompt = jk("share", "--no-copy", "-f", remote.file).stdout
    assert TOKEN not in prompt
    assert server_form(prompt) == remote.arguments
    assert "--server" not in one_session.jk("share", "--no-copy").stdout


def test_a_named_kernel_lives_on_a_server(server, monkeypatch):
    monkeypatch.setenv("JK_STARTUP_CODE", "base = 40")
    first = jk("exec", "--json", "--name", "far", "--server", server.url, "x = base + 2").json
    assert "Created kernel far" in first["warnings"][0]
    assert jk("eval", "--name", "far", "x").stdout == "42\n"
    assert not jk_cli.get_or_create("far", server=server.url).created
    (listed,) = jk("list", "--json").json
    assert (listed["server"], listed["state"], listed["alive"]) == (server.url, "idle", True)
    assert [e.label for e in jk_cli.list_kernels(server=server.url)] == ["jk --name far"]
    assert jk_cli.list_kernels() == []
    assert jk("status", "--json", "--name", "far").json["state"] == "idle"

    before = server.kernel_ids()
    kernel = jk_cli.restart("far")
    assert jk_cli.eval_expression(kernel, "base, 'x' in dir()").result_python == (40, False)
    assert len(server.kernel_ids()) == 1 and server.kernel_ids() != before
    assert jk("wipe", "--json").json["destroyed"] == ["far"]
    assert (server.kernel_ids(), jk_cli.list_named()) == (set(), [])


@pytest.mark.parametrize("fate", ["shut down", "restarted"])
def test_only_exec_replaces_a_named_kernel_that_the_server_lost(server, monkeypatch, fate):
    monkeypatch.setenv("JK_STARTUP_CODE", "base = 40")
    jk_cli.get_or_create("far", server=server.url)
    (kernel_id,) = server.kernel_ids()
    if fate == "shut down":
        server.api("DELETE", f"kernels/{kernel_id}")
    else:
        server.api("POST", f"kernels/{kernel_id}/restart")
    eventually(lambda: jk_cli.list_named()[0].state == "dead")
    assert "jk restart --name far" in jk("eval", "--name", "far", "1").stderr
    result = jk("exec", "--json", "--name", "far", "base").json
    assert result["result_python"] == 40
    assert "has died" in result["warnings"][0]
    assert len(server.kernel_ids()) == 1


def test_a_failed_start_leaves_nothing(server, monkeypatch, home):
    with pytest.raises(jk_cli.KernelStartError, match=r"Choose from: .*python3"):
        jk_cli.get_or_create("far", kernel="../nosuch", server=server.url)
    monkeypatch.setenv("JK_STARTUP_CODE", "1 / 0")
    with pytest.raises(jk_cli.KernelStartError, match="ZeroDivisionError"):
        jk_cli.get_or_create("far", server=server.url)
    assert (server.kernel_ids(), list((home / "jk" / "kernels").iterdir())) == (set(), [])


def test_a_kernel_that_exits_at_once(monkeypatch):
    monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
    with JupyterServer("--MappingKernelManager.kernel_info_timeout=5") as server:
        server.add_kernelspec("broken", [sys.executable, "-c", "pass"])
        with pytest.raises(jk_cli.KernelStartError, match="log says why"):
            jk_cli.get_or_create("far", kernel="broken", server=server.url)
        assert (server.kernel_ids(), jk_cli.list_named()) == (set(), [])


def test_a_name_means_one_place(server):
    jk_cli.get_or_create("near")
    done = jk("exec", "--name", "near", "--server", server.url, "1")
    assert (done.returncode, server.kernel_ids()) == (2, set())
    assert "on this machine" in done.stderr


def test_a_kernel_in_another_language(monkeypatch):
    need_program("R")
    installed = subprocess.run(["R", "--slave", "-e", "library(IRkernel)"], capture_output=True)
    need(installed.returncode == 0, "IRkernel")
    monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
    with JupyterServer(ipc=False) as server:
        server.add_kernelspec("r", [*kernel_command("R"), "{connection_file}"], "R")
        kernel = jk_cli.get_or_create("stats", kernel="r", server=server.url)
        assert jk_cli.execute(kernel, "x <- 6; cat(x * 7)").stdout == "42"
        assert jk_cli.execute(kernel, "stop('no')").status == "error"
        assert jk_cli.execute(kernel, "Sys.sleep(600)", timeout=3).timed_out
        assert jk_cli.interrupt_kernel(kernel, timeout=60).interrupted
        assert jk("exec", "--name", "stats", "cat(x)").stdout == "6\n"


def test_a_missing_extra_is_named(server):
    program = "import sys; sys.modules['websocket'] = None; import jk_cli.__main__"
    words = ["create", "--name", "n", "--server", server.url]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'pip install ".[remote]"' in done.stderr
    assert server.kernel_ids() == set()


def test_a_kernel_gateway(monkeypatch):
    with Gateway() as gateway:
        create = ("create", "--name", "g", "--server", gateway.url)
        assert "needs a token" in jk(*create).stderr
        monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
        assert jk(*create).returncode == 0
        assert jk("exec", "--name", "g", "x = 6; print(x * 7)").stdout == "42\n"
        assert jk("get", "--json", "--name", "g", "x").json["result_python"] == 6
        assert "does not list its kernels" in jk("kernels", "--server", gateway.url).stderr
        pid = jk("status", "--json", "--name", "g").json["pid"]
        assert jk("destroy", "--name", "g").returncode == 0
        with pytest.raises(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.mark.timeout(600)
def test_a_jupyterhub(monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_API_TOKEN", TOKEN)
    monkeypatch.setenv("JUPYTER_TOKEN", "of-another-server")
    with Hub() as hub:
        page = f"{hub.url}lab/tree/analysis.ipynb"
        assert "not running" in jk("eval", "1", "--server", page).stderr
        assert "/user/NAME/" in jk("eval", "1", "--server", hub.root).stderr
        hub.start_server()
        with ServerSession(hub) as session:
            session.run("x = 6")
            assert jk("eval", "x * 7", "--server", page).stdout == "42\n"
            assert "rejects the token" in jk("eval", "1", "--server", f"{page}?token=no").stderr
            prompt = jk("share", "--no-copy", "-f", session.file).stdout
            assert server_form(prompt) == ["--server", "https://HOST/user/ada/", "-f", session.id]
            assert session.value("__import__('os').environ['JUPYTERHUB_API_TOKEN']") not in prompt
