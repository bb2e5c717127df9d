"""Levels of access, stopping, and what a share's name leads to. Spyder's part is in `spyder/`."""

import json
import re

import pytest

import jk_cli
from jk_cli.client import handshake
from jk_cli.client.deadline import Deadline
from jk_cli.kernels import share_records
from support.environments import need_program
from support.sessions import Gate
from support.shell import eventually, finish, jk

CHANGES = [
    ("exec", "x = 0"),
    ("exec", "--detach", "x = 0"),
    ("exec", "--bash", "touch ran"),
    ("eval", "globals().update(x=0)"),
    ("try", "open('ran', 'w')"),
    ("undo",),
    ("edit", "a.py", "--old", "a", "--new", "b"),
    ("interrupt", "--force"),
]


def share(session, *words):
    done = session.jk("share", "--no-copy", *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def name_in(prompt):
    return re.search(r"context -f (\S+)", prompt)[1]


def refusal(done):
    assert done.returncode == 2, done
    return done.stderr


class Window:
    """Speaks to the guest as Spyder's plugin does."""

    def __init__(self, session, level):
        share(session)
        self._client = session.connect()
        self._client.target.by_user = True
        self._user = session.user
        self.send(action="attach", present=True, unsaved=[])
        share(session, "--access", level)

    def send(self, **request):
        with self._client.conversation(30) as conversation:
            return conversation.ask_guest(request, Deadline(30))

    def hear(self, kind):
        while (message := self._user.get_iopub_msg(timeout=60))["msg_type"] != kind:
            pass
        return message["content"]

    def decide(self, request, state=None, reason=""):
        return self.send(action="decide", id=request["id"], state=state, reason=reason)["state"]


def test_read_allows_only_the_reads(session, home):
    session.run("x = 41")
    prompt = share(session, "--access", "read")
    assert ("access is `read`" in prompt, " exec " in prompt) == (True, False)
    for words in CHANGES:
        assert "reading only" in refusal(session.jk(*words)), words
    for words in (["vars"], ["context"], ["status"], ["history"], ["export", "x", "x.json"]):
        assert session.jk(*words).returncode == 0, words
    with session.busy():  # Refused at once, and not after waiting for the cell.
        assert "reading only" in refusal(session.jk("exec", "x = 0", "--timeout", "600"))
        assert "reading only" in refusal(session.jk("interrupt", "--force"))
        assert session.jk("get", "x").stdout == "41\n"
    assert (session.value("x"), (home / "ran").exists()) == (41, False)
    assert session.jk("log", "--json").json["result_python"] == []
    assert "access is `read`" in share(session)
    share(session, "--access", "full")
    assert session.jk("eval", "x").stdout == "41\n"


def test_the_guest_refuses_a_client_that_does_not_check(one_session, monkeypatch, home):
    share(one_session, "--access", "read")
    monkeypatch.setenv("JK_RUNTIME_DIR", str(home / "another machine"))
    monkeypatch.setattr("jk_cli.client.conversation.Conversation.require", lambda *_: None)
    with one_session.connect() as client:
        with pytest.raises(jk_cli.AccessDenied, match="reading only"):
            client.execute("x = 1")
        with one_session.busy(), pytest.raises(jk_cli.AccessDenied, match="reading only"):
            client.interrupt(force=True)
        jk_cli.stop_sharing(client)
        for call in (client.list_variables, client.status):
            with pytest.raises(jk_cli.AccessDenied, match="stopped sharing"):
                call()
        assert "access is `full`" in jk_cli.share_session(client)
        assert client.eval_expression("'x' in dir()").result_python is False


def test_a_stop_refuses_every_way_in_until_it_is_shared_again(local_session):
    local_session.run("x = 41")
    name = name_in(share(local_session))
    run_id = jk("exec", "--json", "x").json["msg_id"]
    gate = Gate()
    running = local_session.start_jk("exec", f"{gate.code}\nprint('to the end')")
    gate.wait_until_entered()
    assert jk("share", "--stop").returncode == 0
    gate.open()
    assert finish(running).stdout == "to the end\n"
    for way in (name, local_session.file, local_session.file.read_text()):
        for words in (["get", "x"], ["exec", "x = 0"], ["status"], ["wait", run_id], ["interrupt"]):
            assert "stopped sharing" in refusal(jk(*words, "-f", way)), words
    assert "No live kernel is shared" in refusal(jk("get", "x"))
    (listed,) = jk("kernels", "--probe", "--json").json
    assert (listed["shared"], listed["state"], listed["alive"]) == (False, "refused", True)
    assert "to the end" in jk("log", "-f", name).stdout
    assert name_in(share(local_session)) == name
    assert jk("eval", "x").stdout == "41\n"


def test_a_limit_holds_on_a_kernel_that_was_busy_and_after_a_restart(local_session, home):
    pasted = local_session.file.read_text()
    with local_session.busy():
        share(local_session, "--access", "read")
        assert "reading only" in refusal(jk("exec", "x = 0", "--timeout", "600"))
    local_session.run("pass")
    assert "reading only" in refusal(jk("exec", "x = 0", "-f", pasted))
    local_session.restart()
    assert "reading only" in refusal(jk("exec", "x = 0"))
    assert "has restarted" in jk("vars").stderr
    assert "reading only" in refusal(jk("exec", "x = 0", "-f", pasted))


def test_nothing_from_outside_widens_what_was_set_inside(local_session, home):
    jk("setup", "ipython")
    local_session.restart()
    local_session.run("%jk_share --no-copy --access read")
    assert "cannot widen" in refusal(local_session.jk("share", "--access", "full"))
    (record,) = (home / "jk" / "shared").iterdir()
    entry = json.loads(record.read_text())
    entry["grant"].update(id="stale", level="full", ceiling="full")
    record.write_text(json.dumps(entry))
    assert "reading only" in refusal(jk("eval", "1"))
    for mistake in ("--access ask", "--access full --nope", "--access all"):
        local_session.run(f"%jk_share {mistake}", status="error")
    jk("share", "--stop")
    assert "access is `read`" in share(local_session)

    local_session.run("%jk_share --stop")
    assert "cannot widen" in refusal(local_session.jk("share"))
    assert "stopped sharing" in refusal(local_session.jk("vars"))
    local_session.run("%jk_share --no-copy")
    assert "reading only" in refusal(jk("eval", "1"))
    local_session.run("%jk_share --no-copy --access full")
    assert jk("eval", "1").stdout == "1\n"
    assert "needs Spyder" in refusal(jk("share", "--access", "ask"))


def test_a_kernel_of_another_language_obeys_too(start_session):
    need_program("R")
    session = start_session("R")
    share(session, "--access", "read")
    assert "reading only" in refusal(session.jk("exec", "cat(1)"))
    share(session, "--access", "full")
    assert session.jk("exec", "cat(1)").stdout == "1\n"


def test_ask_holds_each_change_for_the_user(local_session):
    local_session.run("x = 41")
    window = Window(local_session, "ask")
    assert jk("try", "x + 1").stdout == "42\n"
    assert "Ask them to do it" in refusal(jk("interrupt", "--force"))
    assert "at most" in refusal(jk("exec", "--stdin", stdin="#" * 100_001))

    with local_session.busy():  # The user is asked at once, though the code must wait.
        agent = local_session.start_jk("exec", "x += 1")
        request = window.hear("jk_request")
        assert "Waiting up to" in agent.stderr.readline()
        assert (request["code"], window.decide(request)) == ("x += 1", "waiting")
        assert window.decide(request, "approved") == "approved"
    assert (finish(agent).returncode, local_session.value("x")) == (0, 42)

    agent = local_session.start_jk("undo", "--json")
    request = window.hear("jk_request")
    assert request["code"] == "jk undo\n# It would put back `x`."
    window.decide(request, "refused", "I need it")
    assert "Their reason: I need it" in finish(agent).json["error"]

    late = jk("eval", "--json", "--timeout", "3", "globals().update(x=0)").json
    assert (late["status"], late["started"]) == ("timeout", False)
    assert "Waiting up to" in late["warnings"][0]
    assert "did not approve" in late["warnings"][1]
    assert window.decide(window.hear("jk_request"), "approved") == "lapsed"

    agent = local_session.start_jk("exec", "x = 0")
    request = window.hear("jk_request")
    agent.kill()
    finish(agent)
    eventually(lambda: window.decide(request) == "lapsed")

    agent = local_session.start_jk("exec", "x = 0")
    request = window.hear("jk_request")
    jk("share", "--stop")
    assert "stopped sharing" in refusal(finish(agent))
    assert window.decide(request, "approved") == "lapsed"

    share(local_session, "--access", "ask")
    window.send(action="attach", present=False, unsaved=[])
    assert "no Spyder window" in refusal(jk("exec", "x = 0"))
    assert local_session.value("x") == 42


def test_the_levels_hold_at_a_debuggers_prompt(one_session):
    one_session.run("rows = []")
    window = Window(one_session, "read")
    cell = one_session.user.execute("import pdb; pdb.set_trace()\npass", allow_stdin=True)
    one_session.user.get_stdin_msg(timeout=60)
    for command in ("eval", "try"):
        assert "reading only" in refusal(jk(command, "rows.append(0)"))
    share(one_session, "--access", "ask")
    agent = one_session.start_jk("eval", "len(rows) + 42")
    window.decide(window.hear("jk_request"), "approved")
    assert finish(agent).stdout == "42\n"
    one_session.user.input("c")
    assert one_session.reply(cell)["status"] == "ok"


def test_an_approval_is_for_that_code_alone(one_session):
    window = Window(one_session, "ask")
    args = {"code": "touch shown"}
    with one_session.connect() as client, client.conversation(30) as conversation:
        handshake.greet(conversation, Deadline(30), until_free=True)
        request = {"id": "1", "op": "bash", "args": args, "seconds": 60}
        conversation.ask_guest({**request, "action": "ask"}, Deadline(30))
        window.decide(request, "approved")
        request.update(action="start", expires=1e12, detach=False, args={"code": "touch other"})
        with pytest.raises(jk_cli.AccessDenied, match="approval"):
            conversation.reply(conversation.send_to_guest("shell", request), Deadline(30))


def test_an_edit_that_was_reported_as_not_made_never_is(one_session):
    for words in (["editor"], ["edit", "a.py", "--old", "a", "--new", "b"]):
        assert "file on disk instead" in refusal(one_session.jk(*words))
    for words, cause in [
        (["--old", "a"], "--new"),
        (["--old", "", "--new", "b"], "empty"),
        (["--old", "a", "--new", "a"], "the same"),
        (["--old-file", "-", "--new-file", "-"], "only one"),
    ]:
        assert cause in refusal(one_session.jk("edit", "a.py", *words))
    window = Window(one_session, "full")
    unanswered = jk("edit", "a.py", "--old", "a", "--new", "b", "--timeout", "3")
    assert "neither read nor changed" in refusal(unanswered)
    assert window.send(action="claim", id=window.hear("jk_activity")["id"])["args"] is None


def test_a_share_keeps_its_name_and_log_and_says_when_its_kernel_is_new(start_session):
    first, second = start_session(), start_session()
    name = name_in(share(first, "--label", "my console"))
    assert f"Shared as {name} (my console), with full access" in jk("context").stdout
    with jk_cli.connect(name) as client:
        assert client.execute("before = 1").ok
        # As Spyder's plugin does at a restart, which gives a new connection file.
        grant = client.target.grant()
        first.kill()
        first.file.unlink()
        assert "try again in a moment" in refusal(jk("eval", "1", "-f", name))
        share_records.save(second.file, grant)
        with pytest.raises(jk_cli.SessionChanged, match=r"has restarted.*Nothing was run"):
            client.execute("too_soon = 1")
        assert client.execute("after = 1").warnings == []
    assert second.value("'too_soon' in dir(), after") == (False, 1)
    for way in ([], ["-f", name], second.arguments):
        logged = jk("log", "--json", *way).json["result_python"]
        assert [entry["code"] for entry in logged] == ["before = 1", "after = 1"]
    for form in ([], ["--format", "py"]):
        assert re.search(r"(?s)before = 1.*restarted here.*after = 1", jk("log", *form).stdout)
    (listed,) = jk("kernels", "--json").json
    assert (listed["share"], listed["access"], listed["label"]) == (name, "full", "my console")
    assert "No session is shared as" in refusal(jk("vars", "-f", "spyder-00000"))


def test_jk_never_moves_to_another_session_unannounced(start_session):
    first, second = start_session(), start_session()
    share(first)
    assert jk("exec", "x = 1").returncode == 0
    name = name_in(share(second))
    first.kill()
    assert f"is now {name}" in refusal(jk("exec", "x = 2"))
    assert second.value("'x' in dir()") is False
    assert jk("exec", "x = 2").stderr == "x created\n"


def test_a_script_leaves_out_the_evals_that_changed_nothing(one_session):
    one_session.run("rows = [1]; numbers = iter(n for n in range(9))")
    for expression in ("len(rows)", "rows.append(2)", "next(numbers)"):
        one_session.jk("eval", expression)
    script = one_session.jk("log", "--format", "py").stdout.splitlines()
    assert [line for line in script if line[:1].isalpha()] == ["rows.append(2)", "next(numbers)"]


def test_each_open_client_hears_of_a_restart_whoever_heard_first(one_session):
    share(one_session)
    with one_session.connect() as client:
        assert client.execute("x = 1").ok
        one_session.restart()
        assert jk_cli.kernel_is_ready(one_session.file, timeout=30)
        assert "restarted" in jk("status").stdout
        with pytest.raises(jk_cli.SessionChanged):
            client.execute("x += 1")
        assert client.execute("x = 2").ok
