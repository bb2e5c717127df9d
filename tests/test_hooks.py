"""Whatever breaks in jk's part of the kernel, the user's session goes on."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import jk_cli
from jk_cli.guest import hooks
from support.environments import kernel_python

GUEST = (
    "next(m for n, m in __import__('sys').modules.items() if n[:4] == '_jk_' and n.endswith('{}'))"
)
PATCHED = """(lambda shell, kernel: repr([
    sorted(vars(x)) for x in (shell, kernel, shell.display_formatter, kernel.shell_stream)
] + [kernel.shell_handlers, kernel.control_handlers, shell.events.callbacks,
     [name for name in __import__('sys').modules if name.startswith('_jk_')],
     getattr(__import__('sys'), 'last_value', None)]))(get_ipython(), get_ipython().kernel)"""


def printed(messages):
    return "".join(m["content"]["text"] for m in messages if m["msg_type"] == "stream")


@pytest.mark.parametrize("fails", ["before", "after"])
def test_a_hook_that_fails_gives_the_originals_result_once(fails):
    calls = []
    owner = SimpleNamespace(f=lambda *args, **kwargs: calls.append((args, kwargs)) or "theirs")

    def ours(original, *args, **kwargs):
        if fails == "after":
            original(*args, **kwargs)
        raise KeyError("ours")

    with ExitStack() as undo:
        hooks.hook(undo, owner, "f", ours)
        assert (owner.f(1, new=2), calls) == ("theirs", [((1,), {"new": 2})])
    assert "KeyError: ours" in hooks.log[-1]


def test_the_originals_error_is_not_swallowed_and_a_kept_hook_goes_quiet():
    owner = SimpleNamespace(f=lambda n: 1 / n)
    original = owner.f
    with ExitStack() as undo:
        hooks.hook(undo, owner, "f", lambda original, n: original(n) + 1)
        kept = owner.f
        assert kept(1) == 2
        with pytest.raises(ZeroDivisionError):
            kept(0)
    assert (owner.f, kept(1)) == (original, 1)


def test_a_hook_does_not_remove_a_later_one():
    owner = SimpleNamespace(f=lambda: "original")
    with ExitStack() as undo:
        hooks.hook(undo, owner, "f", lambda original: "ours")
        inner = owner.f
        owner.f = lambda: f"theirs, then {inner()}"
    assert owner.f() == "theirs, then original"


def test_a_kernel_that_calls_our_hooks_in_a_new_way(local_session):
    local_session.run(
        "kernel = get_ipython().kernel; publish = kernel._publish_status\n"
        "kernel._publish_status = lambda *args, new=None, **kwargs: publish(*args, **kwargs)"
    )
    local_session.jk("eval", "1")
    local_session.run(
        "ours = kernel._publish_status\n"
        "kernel._publish_status = lambda *args, **kwargs: ours(*args, **kwargs, new=1)"
    )
    assert printed(local_session.run("print('mine')")) == "mine\n"
    with local_session.busy():
        assert local_session.jk("status", "--json").json["running"]["by"] == "user"


def test_faults_in_the_guest_spare_the_user_and_reach_the_caller(session, client):
    client.eval_expression("1")
    session.run(
        f"cls = {GUEST.format('.session')}.Session; cls.state = lambda self: [][0]\n"
        f"{GUEST.format('.hosts.ipykernel')}.KernelSession._note_shell_status = None\n"
        f"{GUEST.format('.undo')}.History.after_users_cell = None"
    )
    assert printed(session.run("print('mine')")) == "mine\n"
    with pytest.raises(jk_cli.GuestFault, match="IndexError"):
        client.status()
    done = session.jk("status", env={"JK_DEBUG": "1"})
    assert done.returncode == 2
    for expected in ("shell > kernel_info_request", "in _publish_status", "in _status"):
        assert expected in done.stderr


def test_a_failed_install_leaves_nothing_behind(local_session):
    local_session.run(
        "class Frozen(dict):\n    def get(self, *_): raise PermissionError('frozen')\n"
        "kernel = get_ipython().kernel; kernel.control_handlers = Frozen(kernel.control_handlers)"
    )
    local_session.value(PATCHED)
    before = local_session.value(PATCHED)
    done = local_session.jk("exec", "ran = 1")
    assert (done.returncode, "PermissionError: frozen" in done.stderr) == (2, True)
    assert local_session.value(PATCHED) == before
    local_session.run("kernel.control_handlers = dict(kernel.control_handlers)")
    assert local_session.jk("eval", "'ran' in dir()").stdout == "False\n"


def test_the_guest_can_be_taken_out_again(local_session):
    handlers = (
        "repr(get_ipython().kernel.shell_handlers), '_publish_status' in vars(get_ipython().kernel)"
    )
    before = local_session.value(handlers)
    local_session.jk("exec", "x = 1")
    assert local_session.value(handlers) != before
    local_session.run(f"{GUEST.format('.hosts.ipykernel')}.installed.close()")
    assert local_session.value(handlers) == before


def test_a_user_whose_login_name_is_jk(local_session):
    local_session.user.session.username = "jk"
    local_session.jk("exec", "print(1)")
    assert printed(local_session.run("print('mine')")) == "mine\n"
    with local_session.busy():
        assert local_session.jk("status", "--json").json["running"]["by"] == "user"


def test_a_kernel_with_a_name_of_its_own_is_still_ipythons(start_session, monkeypatch):
    program = (
        "from ipykernel.ipkernel import IPythonKernel as K; from ipykernel import kernelapp\n"
        "own = type('Flow', (K,), {'implementation': 'flow'})\n"
        "kernelapp.IPKernelApp.launch_instance(kernel_class=own)"
    )
    command = [kernel_python("ipykernel7"), "-c", program, "-f"]
    monkeypatch.setattr("support.sessions.kernel_command", lambda _: command)
    session = start_session()
    assert session.user.kernel_info(reply=True)["content"]["implementation"] == "flow"
    session.run("x = 1")
    assert session.jk("vars").stdout == "x: int = 1\n"


@pytest.mark.parametrize("command", ["exec", "eval"])
def test_code_that_kept_one_of_our_stubs_gets_the_real_thing_later(local_session, home, command):
    (home / "kept.py").write_text(
        "from getpass import getpass\nfrom builtins import input\nfrom sys import stdin, stdout\n"
        "write = stdout.write"
    )
    assert local_session.jk(command, "__import__('kept').__name__").returncode == 0
    cell = local_session.user.execute(
        "import kept; said = kept.getpass(), kept.input()", allow_stdin=True
    )
    for answer in ("one", "two"):
        local_session.user.get_stdin_msg(timeout=60)
        local_session.user.input(answer)
    assert local_session.reply(cell)["status"] == "ok"
    assert local_session.value("said, kept.stdin.fileno()") == (("one", "two"), 0)
    assert printed(local_session.run("kept.write('mine');")) == "mine"
