"""Named kernels."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

import jk_cli
from support.environments import kernel_python, need_program
from support.sessions import Gate
from support.shell import eventually, finish, jk, start_jk


def kernel_processes(home):
    def is_one(process):
        try:
            return process.environ().get("JK_KERNEL_FOLDER", "").startswith(str(home))
        except psutil.Error:
            return False

    return list(filter(is_one, psutil.process_iter()))


def install_kernelspec(home, name, *argv):
    folder = home / "data" / "kernels" / name
    folder.mkdir(parents=True)
    spec = {"argv": [*argv, "{connection_file}"], "display_name": name, "language": "python"}
    (folder / "kernel.json").write_text(json.dumps(spec))
    return {"JUPYTER_PATH": str(home / "data")}


def test_a_named_kernel_outlives_its_commands():
    first = jk("exec", "--name", "a", "--json", "x = 41").json
    assert first["warnings"] == ["Created kernel a, which did not exist."]
    assert jk("--name", "a", "eval", "x + 1").stdout == "42\n"
    assert jk("exec", "--name", "a", "--bash", "echo hi").stdout == "hi\n"
    assert jk("status", "--name", "a", "--json").json["state"] == "idle"
    assert [(k["name"], k["state"]) for k in jk("list", "--json").json] == [("a", "idle")]
    assert jk("restart", "--name", "a").returncode == 0
    assert jk("get", "--name", "a", "x", "--json").json["ename"] == "NameError"
    assert jk("destroy", "--name", "a").returncode == 0
    assert "x = 41" in jk("log", "--name", "a").stdout
    for command in ("vars", "status", "restart", "destroy"):
        done = jk(command, "--name", "a")
        assert (done.returncode, "No kernel is named a" in done.stderr) == (2, True)


def test_the_python_api():
    kernel = jk_cli.get_or_create("analysis")
    assert kernel.created
    assert jk_cli.execute(kernel, "sum([1, 2, 3])").return_value == "6"
    assert jk_cli.execute(kernel, "echo hi", language="bash").stdout == "hi\n"
    again = jk_cli.get_or_create("analysis")
    assert (again.created, again.pid) == (False, kernel.pid)
    assert (jk_cli.destroy("analysis"), jk_cli.destroy("analysis")) == (True, False)
    assert not psutil.pid_exists(kernel.pid)


def test_retrying():
    kernel, seen = jk_cli.get_or_create("a"), []

    def mend(result, attempt):
        seen.append((attempt, result.ename))
        return "x = 41\nx + 1" if attempt == 2 else None

    result = jk_cli.execute_with_retry(kernel, "x + 1", on_error_fn=mend)
    assert (result.result_python, seen) == (42, [(1, "NameError"), (2, "NameError")])
    assert [a.code for a in result.attempts] == ["x + 1", "x + 1", "x = 41\nx + 1"]
    assert len(jk_cli.execute_with_retry(kernel, "1 / 0").attempts) == 5
    still_running = jk_cli.execute_with_retry(kernel, Gate().code, timeout=1)
    assert [attempt.status for attempt in still_running.attempts] == ["timeout"]


@pytest.mark.crowd
def test_twenty_creators_of_one_name_make_one_kernel(home):
    creators = [start_jk("create", "--name", "one", "--json") for _ in range(20)]
    answers = [finish(creator).json for creator in creators]
    assert len({answer["pid"] for answer in answers}) == 1
    assert sum(answer["created"] for answer in answers) == 1
    assert len(kernel_processes(home)) == 1


@pytest.mark.crowd
def test_twenty_names_do_not_clash_and_wipe_leaves_nothing(home):
    code = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True); {}"
    runs = [
        start_jk("exec", "--name", f"k{n}", "--json", "--timeout", "110", code.format(n))
        for n in range(20)
    ]
    assert [finish(run).json["result_python"] for run in runs] == list(range(20))
    assert len(kernel_processes(home)) == 40
    assert len(jk("wipe", "--json").json["destroyed"]) == 20
    assert kernel_processes(home) == []
    assert list((home / "jk" / "kernels").iterdir()) == []


def test_a_kernel_that_holds_the_gil_is_not_replaced():
    kernel = jk_cli.get_or_create("a")
    assert jk_cli.execute(kernel, "sum(range(10 ** 12))", detach=True).status == "running"
    assert jk_cli.get_or_create("a").pid == kernel.pid
    result = jk("exec", "--name", "a", "--json", "--timeout", "1", "1").json
    assert (result["status"], result["started"]) == ("timeout", False)
    assert [k.state for k in jk_cli.list_named()] == ["busy"]
    assert jk_cli.destroy("a")


def test_a_dead_kernel_is_replaced_only_by_exec_which_says_so():
    assert jk("exec", "--name", "a", "--json", "import os; os._exit(1)").json["status"] == "dead"
    assert "has died" in jk("vars", "--name", "a").stderr
    assert jk("status", "--name", "a", "--json").json["state"] == "dead"
    result = jk("exec", "--name", "a", "--json", "1").json
    assert result["result_python"] == 1
    assert "has died. Created a new one" in result["warnings"][0]


def test_a_reused_pid_is_left_alone(home):
    kernel = jk_cli.get_or_create("a")
    psutil.Process(kernel.pid).kill()
    with psutil.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        record = Path(kernel.connection_file).with_name("record.json")
        record.write_text(json.dumps({**json.loads(record.read_text()), "pid": stranger.pid}))
        assert jk_cli.wipe() == ["a"]
        assert stranger.poll() is None
        stranger.kill()


@pytest.mark.parametrize(
    "damage", ["", '{"version": 1, "kern', "[]", '{"kernels": {"a": 3}}', None]
)
def test_a_damaged_registry_loses_no_kernel(home, damage):
    jk_cli.execute(jk_cli.get_or_create("a"), "x = 41")
    registry = home / "jk" / "registry.json"
    registry.unlink() if damage is None else registry.write_text(damage)
    assert jk("exec", "--name", "a", "x").stdout == "41\n"
    assert jk_cli.wipe() == ["a"]


def test_a_newer_registry_is_not_overwritten(home):
    (home / "jk").mkdir()
    (home / "jk" / "registry.json").write_text('{"version": 2}')
    assert "newer jk" in jk("create", "--name", "a").stderr
    assert (home / "jk" / "registry.json").read_text() == '{"version": 2}'


def test_a_killed_creator_loses_no_kernel(home):
    creator = start_jk("create", "--name", "a", env={"JK_STARTUP_CODE": "x = 41"})
    (orphan,) = eventually(lambda: kernel_processes(home))
    creator.kill()
    finish(creator)
    assert jk("exec", "--name", "a", "--json", "x").json["result_python"] == 41
    assert kernel_processes(home) == [orphan]


def test_a_broken_kernelspec_fails_with_its_stderr(home):
    env = install_kernelspec(home, "broken", sys.executable, "-c", "import no_such_module")
    install_kernelspec(home, "absent", "/no/such/program")
    for spec, cause in [("broken", "no_such_module"), ("absent", "/no/such"), ("typo", "python3")]:
        done = jk("create", "--name", "a", "--kernel", spec, env=env)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
        assert done.stderr.startswith("jk: ")
    assert jk("list", "--json").json == []
    assert list((home / "jk" / "kernels").iterdir()) == []


def test_startup_code_runs_in_new_and_restarted_kernels(home):
    jk("create", "--name", "a", env={"JK_STARTUP_CODE": "x = 41"})
    jk("restart", "--name", "a")
    assert jk("get", "--name", "a", "x").stdout == "41\n"
    failed = jk("create", "--name", "b", env={"JK_STARTUP_CODE": "1 / 0"})
    assert (failed.returncode, "ZeroDivisionError" in failed.stderr) == (2, True)
    assert len(kernel_processes(home)) == 1


@pytest.mark.parametrize("name", ["../x", "", "a b", ".hidden", "x" * 65, "a\n"])
def test_bad_names_are_refused(home, name):
    with pytest.raises(jk_cli.InvalidRequest):
        jk_cli.get_or_create(name)
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    ("spec", "long_cell"), [("python3", "import time; time.sleep(5); 1"), ("ir", "Sys.sleep(5); 1")]
)
def test_the_idle_timeout_spares_a_busy_kernel_and_is_announced(home, monkeypatch, spec, long_cell):
    if spec == "ir":
        need_program("R")
    monkeypatch.setenv("JK_KERNEL_IDLE_TIMEOUT", "3")
    kernel = jk_cli.get_or_create("a", kernel=spec)
    assert jk_cli.execute(kernel, long_cell).ok
    eventually(lambda: not kernel_processes(home))
    assert jk("list", "--json").json[0]["state"] == "expired"
    assert "expired after 3 s" in jk("exec", "--name", "a", "--json", "1").json["warnings"][0]


def test_the_memory_backend_writes_no_registry_and_ends_with_its_program(home):
    done = jk("exec", "--name", "a", "1 + 1", env={"JK_STORE_BACKEND": "memory"})
    assert done.stdout == "2\n"
    assert not (home / "jk" / "registry.json").exists()
    assert kernel_processes(home) == []


@pytest.mark.parametrize("folder", ["jk", "long" * 30])
def test_traffic_and_files_are_private(home, monkeypatch, folder):
    monkeypatch.setenv("JK_RUNTIME_DIR", str(home / folder))
    kernel = jk_cli.get_or_create("a")
    jk_cli.execute(kernel, "print('x' * 20000)", max_output=1000)
    info = json.loads(Path(kernel.connection_file).read_text())
    sockets = Path(info["ip"]).parent
    assert (info["transport"], sockets.stat().st_mode & 0o777) == ("ipc", 0o700)
    for path in [home / folder, *(home / folder).rglob("*")]:
        if not path.is_socket():
            assert os.stat(path).st_mode & 0o077 == 0, path
    jk_cli.destroy("a")
    assert not sockets.exists()


def test_a_kernel_in_the_projects_own_environment_and_folder(home):
    python, folder = kernel_python("python3.8"), home / "my projé"
    folder.mkdir()
    (folder / "helpers.py").write_text("answer = 42")
    for given in (python.parents[1], python):  # The second finds it running, and the same.
        assert jk("create", "--name", "a", "--python", given, "--cwd", folder.name).returncode == 0
    jk("restart", "--name", "a", cwd=folder.parent.parent)
    code = "import helpers, os, shutil, sys\nos.getcwd(), sys.prefix, shutil.which('python')"
    seen = jk("exec", "--name", "a", code).stdout
    assert seen.split() == f"{(str(folder), str(python.parents[1]), str(python))}".split()
    (listed,) = jk("list", "--json").json
    assert (listed["python"], listed["cwd"]) == (str(python), str(folder))
    for other in (["--python", sys.executable], ["--cwd", home]):
        assert "Kernel a exists" in jk("create", "--name", "a", *other).stderr
    shutil.rmtree(folder)
    assert "There is no folder" in jk("restart", "--name", "a").stderr
    assert jk("get", "--name", "a", "helpers.answer").stdout == "42\n"


def test_an_environment_without_ipykernel_is_told_how_to_get_it(home):
    venv.create(home / "bare")
    done = jk("create", "--name", "a", "--python", "bare")
    assert (done.returncode, "has no ipykernel" in done.stderr) == (2, True)
    assert "-m pip install ipykernel" in done.stderr
    assert jk("list", "--json").json == []


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--python", "nowhere"], "There is no Python"),
        (["--python", ""], "There is no Python"),
        (["--python", "."], "There is no Python"),
        (["--python", __file__], "does not run as Python"),
        (["--python", sys.executable, "--kernel", "ir"], "Give only one"),
        (["--cwd", "nowhere"], "There is no folder"),
    ],
    ids=["missing", "empty", "folder", "no program", "both", "cwd"],
)
def test_a_wrong_python_or_folder(words, cause):
    done = jk("create", "--name", "a", *words)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
