"""What can go wrong between us and a server, and what the caller is then told."""

import base64
import re
import ssl

import psutil
import pytest
import trustme

import jk_cli
from support.servers import TOKEN, JupyterServer, Relay, ServerSession
from support.sessions import Gate, Session, kill_tree
from support.shell import eventually, finish, jk, start_jk

COUNT = "runs = globals().get('runs', 0) + 1; print('before')"


@pytest.fixture
def relay(remote):
    with Relay(remote.server) as running:
        yield running


def response(status, *headers, body=""):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", body]
    return "\r\n".join(lines).encode()


def error_of(url, kernel, **options):
    done = jk("eval", "--json", "1", "--server", url, "-f", kernel, **options)
    assert (done.returncode, done.stderr) == (2, "")
    assert TOKEN not in done.stdout
    return done.json["error"]


def start_gated(url, remote):
    gate = Gate()
    code = f"{COUNT}\n{gate.code}\nprint('after'); runs"
    process = start_jk("exec", "--json", "--server", url, "-f", remote.id, code)
    gate.wait_until_entered()
    return gate, process


def test_a_wrong_or_missing_token(remote):
    for kernel in (remote.id, remote.notebook):
        wrong = error_of(remote.server.url, kernel, env={"JUPYTER_TOKEN": TOKEN + "x"})
        assert "rejects the token in JUPYTER_TOKEN" in wrong
        assert "needs a token" in error_of(remote.server.url, kernel, env={"JUPYTER_TOKEN": ""})


def test_a_wrong_base_url(remote):
    url = f"http://127.0.0.1:{remote.server.port}/elsewhere/"
    assert "no Jupyter API" in error_of(url, remote.id)


def test_a_stopped_server(monkeypatch):
    monkeypatch.setenv("JUPYTER_TOKEN", TOKEN)
    with JupyterServer() as server, ServerSession(server) as remote:
        jk_cli.get_or_create("far", server=server.url)
    assert "not running" in error_of(server.url, remote.id)
    assert remote.jk("status", "--json").json["state"] == "unreachable"
    # The tunnel may only be down, so nothing is called dead, and nothing is replaced.
    assert "not running" in jk("exec", "--name", "far", "1").stderr
    assert "not running" in jk("restart", "--name", "far").stderr
    assert [entry.state for entry in jk_cli.list_named()] == ["unreachable"]
    assert "could not be ended" in jk("destroy", "--name", "far").stderr
    assert jk_cli.list_named() == []


def test_a_refused_websocket(remote, relay):
    relay.answer = lambda request: response(400) if b"Upgrade:" in request else None
    assert "WebSocket was refused (HTTP 400)" in error_of(relay.url, remote.id)


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (response(200, body="<html>Sign in</html>"), "no Jupyter API"),
        (response(200, body='{"a": 1}'), "does not answer as a Jupyter server"),
        (response(503), "is not running"),
        (b"SSH-2.0-x\r\n", "No answer"),
        (b"", "No answer"),
        (f"{TOKEN}\r\n".encode(), "No answer"),
    ],
    ids=["web page", "other API", "proxy", "other protocol", "hang-up", "echo"],
)
def test_something_else_at_the_address(remote, relay, answer, told):
    relay.answer = lambda request: answer
    assert told in error_of(relay.url, remote.notebook)
    assert relay.url in error_of(relay.url, remote.id)


def test_a_redirect_is_reported_and_not_followed(remote, relay):
    with Relay(remote.server) as other:
        location = f"Location: {other.url}?token={TOKEN}"
        relay.answer = lambda request: response(302, location)
        for kernel in (remote.id, remote.notebook):
            assert f"redirects to {other.url}," in error_of(relay.url, kernel)
        location = f"Location: ws{other.url[4:]}"
        relay.answer = lambda request: response(307, location) if b"Upgrade:" in request else None
        assert "WebSocket was refused" in error_of(relay.url, remote.id)
        assert other.requests == []


def test_tls_is_verified(remote, home, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(home / "ca.pem")

    def relay_as(name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        return Relay(remote.server, tls=context)

    with relay_as("127.0.0.1") as right, relay_as("other.test") as wrong:
        for kernel in (remote.id, remote.notebook):
            assert "cannot be verified" in error_of(right.url, kernel)
        monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
        assert "cannot be verified" in error_of(wrong.url, remote.id)
        assert right.requests == wrong.requests == []
        with jk_cli.connect(remote.notebook, server=right.url) as client:
            for _ in range(2):
                assert client.eval_expression("'x' * 500_000").result_python == "x" * 500_000


def test_a_proxy_is_used_except_for_this_machine(remote, relay, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://me:p%40ss@127.0.0.1:{relay.port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert remote.jk("eval", "1").stdout == "1\n"
    assert relay.requests == []
    # Only the relay sees this name. The server accepts it as a way to write its own address.
    url = remote.server.url.replace("127.0.0.1", "127.0.0.2")
    assert jk("eval", "2", "--server", url, "-f", remote.notebook).stdout == "2\n"
    assert all(base64.b64encode(b"me:p@ss") in request for request in relay.requests)


@pytest.mark.parametrize("variable", ["JUPYTER_TOKEN", "JUPYTERHUB_API_TOKEN"])
def test_the_environments_token_goes_only_where_the_user_said(remote, relay, monkeypatch, variable):
    """The relay is the proxy and answers for every name, so nothing leaves this machine."""
    monkeypatch.delenv("JUPYTER_TOKEN")
    monkeypatch.setenv(variable, TOKEN)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{relay.port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    heard = []
    relay.answer = lambda request: heard.append(request) or response(403, body="{}")

    def gets_the_token(url):
        heard.clear()
        errors = [error_of(url, remote.id), error_of(url, remote.notebook)]
        with pytest.raises(jk_cli.WrongKey):
            jk_cli.list_kernels(server=url)
        (sent,) = {TOKEN.encode() in request for request in heard}
        assert ["JK_SERVERS" in error for error in errors] == [not sent] * 2
        return sent

    assert gets_the_token(relay.url)
    assert not gets_the_token("http://hub.test/user/ada/")
    monkeypatch.setenv("JK_SERVERS", "nonsense, http://[ http://HUB.test:80/user/ada")
    assert gets_the_token("http://hub.test/user/ada/lab/tree/a.ipynb")
    for url in (
        "http://hub.test/user/adam/",
        "http://hub.test/user/ada/%2e%2e/eve/",
        "http://hub.test:81/user/ada/",
        "http://localhost.hub.test/user/ada/",
    ):
        assert not gets_the_token(url), url


def test_a_busy_kernel_that_has_never_had_a_client(remote):
    kernel_id = remote.server.api("POST", "kernels", {})["id"]
    user = Session(remote.server.runtime / f"kernel-{kernel_id}.json")
    user.attach()
    with user.busy():
        done = jk("eval", "1", "--timeout", "2", "--server", remote.server.url, "-f", kernel_id)
    user.detach()
    assert done.returncode == 2
    assert "busy since before its first client" in done.stderr
    assert jk("eval", "1", "--server", remote.server.url, "-f", kernel_id).stdout == "1\n"


def test_a_restart_between_calls_is_announced(remote):
    with remote.connect() as client:
        assert client.execute("x = 1").ok
        remote.restart()
        result = client.eval_expression("x")
    assert result.ename == "NameError"
    assert "has restarted" in result.warnings[0]


def test_a_kernel_that_was_shut_down(remote):
    remote.kill()
    assert "has been shut down" in error_of(remote.server.url, remote.id)
    assert remote.jk("status", "--json").json["state"] == "dead"


@pytest.mark.parametrize("fate", ["crash", "restart", "shutdown"])
def test_a_kernel_lost_during_a_run(remote, fate):
    _, process = start_gated(remote.server.url, remote)
    if fate == "crash":
        kill_tree(remote.pid)
    else:
        psutil.Process(remote.pid).suspend()  # So that it cannot say goodbye.
        remote.restart() if fate == "restart" else remote.kill()
    result = finish(process).json
    assert (result["status"], result["started"]) == ("dead", True)


@pytest.mark.parametrize("fault", ["cut", "mute"])
def test_a_dropped_connection_is_resumed_and_the_code_runs_once(remote, relay, fault):
    gate, process = start_gated(relay.url, remote)
    connections = len(relay.requests)
    getattr(relay, fault)()
    eventually(lambda: any(b"Upgrade:" in r for r in relay.requests[connections:]), 90)
    gate.open()
    result = finish(process).json
    assert result["ok"], result
    assert (result["stdout"], result["result_python"]) == ("before\nafter\n", 1)
    assert remote.value("runs") == 1


def test_wait_collects_a_run_after_an_outage(remote, relay):
    gate, process = start_gated(relay.url, remote)
    relay.answer = lambda request: b""
    relay.cut()
    error = finish(process).json["error"]
    assert "Do not send it again" in error
    gate.open()
    relay.answer = lambda request: None
    words = re.search("`.*? (wait .*?)`", error)[1].split()
    result = jk(*words, "--json").json
    assert (result["stdout"], result["result_python"]) == ("before\nafter\n", 1)
    assert remote.value("runs") == 1


@pytest.mark.parametrize("fault", ["cut", "mute"])
def test_an_open_client_reconnects_by_itself(remote, relay, fault):
    with jk_cli.connect(remote.id, server=relay.url) as client:
        assert client.execute("x = 1").ok
        with client.conversation(30) as conversation:
            getattr(relay, fault)()
            if fault == "mute":  # As if it had then been left alone for an hour.
                conversation.transport._heard_at -= 3600
        result = client.eval_expression("x")
    assert (result.result_python, result.warnings) == (1, [])
