"""What the first release left behind, made by its real code, works with this one."""

import io
import subprocess
import sys
import time
import zipfile

import psutil
import pytest

from support.environments import ROOT, need, need_program
from support.shell import Done, eventually, jk, process_environment

FIRST_RELEASE = "763f31b"
IDLE_SECONDS = 5

# An editable install points at the checkout, whatever is on the path, so check which one runs.
_LAUNCHER = """
import sys
sys.path.insert(0, folder := sys.argv.pop(1))
from jk_cli.cli.main import run
assert run.__code__.co_filename.startswith(folder), run.__code__.co_filename
run()
"""


@pytest.fixture
def old_jk(home):
    """Runs the first release's `jk`, which must succeed."""
    command = [need_program("git"), "-c", f"safe.directory={ROOT}", "archive", "--format=zip"]
    archive = subprocess.run([*command, FIRST_RELEASE], cwd=ROOT, capture_output=True)
    need(archive.returncode == 0, f"a clone with the commit {FIRST_RELEASE}: {archive.stderr}")
    folder = home / "first-release"
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    (folder / "resources").rename(folder / "jk_cli" / "resources")

    def run(*words, env=None):
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, folder, *words],
            env=process_environment(**(env or {})),
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return Done(done.args, done.returncode, done.stdout, done.stderr)

    return run


def codes(log):
    return [entry["code"] for entry in log.json["result_python"]]


def test_a_share_and_a_journal_of_the_first_release(local_session, old_jk):
    local_session.run("rows = [1, 2]")
    old_jk("share", *local_session.arguments, "--no-copy")
    old_jk("exec", "rows.append(3)")
    old_jk("try", "rows.clear()")
    old_entries = old_jk("log", "--json").json["result_python"]

    assert [kernel["shared"] for kernel in jk("kernels", "--json").json] == [True]
    added = jk("exec", "--json", "print('adding'); rows.append(4); rows").json
    assert (added["stdout"], added["result_python"]) == ("adding\n", [1, 2, 3, 4])
    assert added["warnings"] == []  # In particular, nothing about a restart.
    assert jk("try", "rows.pop()").stdout == "4\n"
    with local_session.busy():
        assert jk("get", "rows").stdout == "[1, 2, 3, 4]\n"

    # With the code of both releases in their kernel, the user notices neither.
    seen = local_session.run("print('mine'); len(rows)")
    assert [m["content"]["text"] for m in seen if m["msg_type"] == "stream"] == ["mine\n"]
    assert local_session.value("_") == 4

    assert jk("share", "--stop").returncode == 0
    assert [kernel["shared"] for kernel in jk("kernels", "--json").json] == [False]
    local_session.kill()
    log = local_session.jk("log", "--json")
    assert codes(log)[2:] == ["print('adding'); rows.append(4); rows", "rows.pop()"]
    assert codes(log)[:2] == ["rows.append(3)", "rows.clear()"]
    for old, new in zip(old_entries, log.json["result_python"][:2], strict=True):
        assert old.items() <= new.items()
    script = local_session.jk("log", "--format", "py").stdout.splitlines()
    assert ("rows.append(3)" in script, "rows.clear()" in script) == (True, False)


def test_a_named_kernel_of_the_first_release(old_jk):
    old_jk("exec", "--name", "a", "x = 41", env={"JK_STARTUP_CODE": "started = True"})
    (old,) = old_jk("list", "--json").json
    old_codes = codes(old_jk("log", "--name", "a", "--json"))
    assert "x = 41" in old_codes

    (listed,) = jk("list", "--json").json
    assert (listed["name"], listed["state"], listed["pid"]) == ("a", "idle", old["pid"])
    result = jk("exec", "--name", "a", "--json", "x + 1").json
    assert (result["result_python"], result["warnings"]) == (42, [])
    assert codes(jk("log", "--name", "a", "--json")) == [*old_codes, "x + 1"]

    assert jk("restart", "--name", "a").returncode == 0
    assert jk("eval", "--name", "a", "started, 'x' in globals()").stdout == "(True, False)\n"
    (restarted,) = jk("list", "--json").json
    assert jk("destroy", "--name", "a").returncode == 0
    assert jk("list", "--json").json == []
    eventually(lambda: not any(map(is_running, [old["pid"], restarted["pid"]])))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.full
@pytest.mark.parametrize("use", [("get", "x"), ("eval", "x")], ids=["reading", "running"])
def test_such_a_kernel_expires_only_once_this_release_stops_using_it(old_jk, use):
    old_jk("exec", "--name", "a", "x = 41", env={"JK_KERNEL_IDLE_TIMEOUT": str(IDLE_SECONDS)})
    until = time.monotonic() + 2 * IDLE_SECONDS
    while time.monotonic() < until:
        done = jk(*use, "--name", "a")
        assert done.stdout == "41\n", done.stderr
    (kernel,) = jk("list", "--json").json
    eventually(lambda: not is_running(kernel["pid"]))
    assert jk("list", "--json").json[0]["state"] == "expired"
