"""`jk share` and `%jk_share` in a kernel."""

import json
import os
import subprocess
import sys

import psutil
import zmq

from jk_cli.render import command_line
from support import desktop, sessions
from support.shell import JK, eventually, jk


def printed(messages):
    return "".join(message["content"].get("text", "") for message in messages)


def commands_in(prompt):
    return [line for line in prompt.splitlines() if line.startswith(("jk ", JK))]


def in_a_shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True)


def test_the_magic_copies_a_prompt_whose_commands_run_as_pasted(start_session, home, monkeypatch):
    launcher = [sys.executable, "-m", "ipykernel_launcher", "-f"]
    monkeypatch.setattr(sessions, "kernel_command", lambda flavour: launcher)
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(home / "it's $odd; é"))
    with desktop.display() as display:
        monkeypatch.setenv("DISPLAY", display)
        session = start_session()
        session.run("answer = 42")
        shown = printed(session.run("%load_ext jk_cli\n%jk_share"))
        prompt = desktop.clipboard(display)
    assert shown == f"{prompt}\nCopied to the clipboard.\n"
    assert 15 <= len(prompt.splitlines()) <= 25
    results = list(map(in_a_shell, commands_in(prompt)))
    assert [result.returncode for result in results] == [0] * 7
    assert "answer: int = 42" in results[0].stdout


def test_after_setup_the_magic_works_where_jk_is_not_installed(start_session, home):
    assert jk("setup", "ipython").returncode == 0
    (home / "json.py").write_text("raise SystemExit('a module of the user, in the way')")
    (home / "elsewhere").mkdir()
    os.chdir(home / "elsewhere")
    for flavour in ("ipykernel7", "spyder-kernels", "python3.8"):
        session = start_session(flavour)
        assert session.value("[n for n in globals() if 'jk' in n]") == []
        shown = printed(session.run(f"%cd {home}\nx = 41\n%jk_share"))
        assert "No clipboard here" in shown
        with session.busy():
            assert jk("get", "x", "--timeout", "20").stdout == "41\n"
        assert "Connection file" in printed(session.run("%jk_share --info --no-copy"))
        session.run("%jk_share --nope", status="error")
        session.run("%jk_share --stop")
        assert jk("get", "x").returncode == 2


def test_a_clipboard_helper_that_hangs(one_session, home):
    (home / "xclip").write_text("#!/bin/sh\nexec sleep 600\n")
    (home / "xclip").chmod(0o700)
    env = {"PATH": f"{home}:{os.environ['PATH']}", "DISPLAY": ":unused"}
    assert one_session.jk("share", "--json", env=env).json["copied"] is False

    def helpers():
        running = psutil.process_iter(["cmdline", "environ"])
        ours = [p for p in running if (p.info["environ"] or {}).get("HOME") == str(home)]
        return [p for p in ours if p.info["cmdline"] == ["sleep", "600"]]

    eventually(lambda: not helpers())


def test_secrets_are_shared_only_on_request(start_session):
    public, secret = zmq.curve_keypair()
    session = start_session(curve_publickey=public, curve_secretkey=secret)
    secrets = [json.loads(session.file.read_text())["key"], secret.decode()]
    for form in ([], ["--info"]):
        text = session.jk("share", "--no-copy", *form).stdout
        assert [s in text for s in secrets] == [False, False]
        text = session.jk("share", "--no-copy", "--with-key", *form).stdout
        assert [s in text for s in secrets] == [True, True]
        assert jk("eval", "1", "-f", text).stdout == "1\n"
    assert f"jupyter console --existing {session.file}" in text


def test_sharing_does_not_wait_for_a_busy_kernel_and_prepares_it(local_session):
    with local_session.busy():
        assert local_session.jk("share", "--no-copy").returncode == 0
    local_session.run("x = 41")
    with local_session.busy():
        assert jk("get", "x", "--timeout", "20").stdout == "41\n"


def test_the_prompt_says_plain_jk_only_if_an_agents_shell_would_find_ours(home, monkeypatch):
    folder = os.path.dirname(JK)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", folder)
    assert command_line.command("vars") == "jk vars"
    monkeypatch.setenv("VIRTUAL_ENV", os.path.dirname(folder))
    assert command_line.command("vars") == f"{JK} vars"
    monkeypatch.delenv("VIRTUAL_ENV")
    (home / "jk").touch(0o700)
    monkeypatch.setenv("PATH", f"{home}:{folder}")
    assert command_line.command("vars") == f"{JK} vars"
