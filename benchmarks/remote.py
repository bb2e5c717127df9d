"""jk behind a Jupyter server, beside a bare WebSocket client and jupyter-jcli; and probing.

python benchmarks/remote.py
"""

import json
import os
import socket
import sys
import tempfile
import uuid
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from timing import JK, command, heading, in_turns, row

import jk_cli
from support.environments import build
from support.ports import kernel_ports
from support.servers import TOKEN, JupyterServer


def bare_call(stream, prompt_acks):
    """The least that gets a value: send a cell, and read until its reply and its result."""

    def call():
        msg_id = uuid.uuid4().hex
        header = {"msg_id": msg_id, "msg_type": "execute_request", "session": "b", "version": "5.3"}
        content = {"code": "1 + 1", "silent": False, "store_history": False}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        stream.send(json.dumps({**message, "channel": "shell"}))
        awaited = {"execute_reply", "execute_result"}
        while awaited:
            if prompt_acks:
                stream.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            answer = json.loads(stream.recv())
            if answer["parent_header"].get("msg_id") == msg_id:
                awaited.discard(answer["msg_type"])

    return call


def new_notebook(server, name):
    body = {"path": f"{name}.ipynb", "name": name, "type": "notebook", "kernel": {}}
    return server.api("POST", "sessions", body)["kernel"]["id"]


def open_connections(server):
    """A kernel each, so that nobody has to read what another's calls published."""
    bare = {"bare WebSocket client": False}
    if hasattr(socket, "TCP_QUICKACK"):
        bare["bare client with TCP_QUICKACK, as jk sets"] = True
    streams = [server.websocket(new_notebook(server, f"bare{n}")) for n in range(len(bare))]
    with jk_cli.connect(new_notebook(server, "ours"), server=server.url) as client:
        assert client.eval_expression("1 + 1").result_python == 2
        actions = [lambda: client.eval_expression("1 + 1"), *map(bare_call, streams, bare.values())]
        ours, *others = in_turns(actions, 100)
    for name, theirs in zip(bare, others, strict=True):
        row("A call on an open connection", ours, theirs, name)


def whole_commands(server, jcli):
    kernel_id = new_notebook(server, "whole")
    ours = [JK, "eval", "1 + 1", "--server", server.url, "-f"]
    actions = [
        command(*ours, "whole.ipynb"),
        command(*ours, kernel_id),
        command(jcli, "-s", server.url, "exec", "whole", "-c", "1 + 1"),
    ]
    assert all(b"2" in action() for action in actions)
    by_notebook, by_id, theirs = in_turns(actions, 20)
    row("`jk eval --server`, by notebook", by_notebook, theirs, "`j-cli exec`")
    row("`jk eval --server`, by id", by_id, theirs, "`j-cli exec`")


def stale_files(folder):
    for _ in range(100):
        info = {"key": "k", **kernel_ports()}
        (folder / f"kernel-{uuid.uuid4()}.json").write_text(json.dumps(info))
    probe = command(JK, "kernels", "--probe", "--json")
    assert [entry["state"] for entry in json.loads(probe())] == ["dead"] * 100
    row("`jk kernels --probe`, 100 stale files", *in_turns([probe], 5), "", "")


def main():
    jcli = build("jupyter-jcli", ["jupyter-jcli==0.9.7"]).with_name("j-cli")
    with tempfile.TemporaryDirectory(prefix="jk") as home:
        os.environ.pop("XDG_RUNTIME_DIR", None)
        os.environ.update(HOME=home, JK_RUNTIME_DIR=f"{home}/jk", JUPYTER_RUNTIME_DIR=home)
        os.environ.update(JUPYTER_TOKEN=TOKEN, JCLI_JUPYTER_SERVER_TOKEN=TOKEN)
        os.chdir(home)
        heading("Lower quartile, on loopback", "jk (ms)", "Other (ms)", "Other")
        with JupyterServer(ipc=False) as server:
            open_connections(server)
            whole_commands(server, jcli)
        stale_files(Path(home))


if __name__ == "__main__":
    main()
