"""`jk kernels` on this machine."""

import json
import os
import uuid
from pathlib import Path

import jk_cli
from jk_cli.transport.connection import PORTS
from support.environments import kernel_python
from support.shell import jk


def listed(*words):
    return {entry["path"]: entry for entry in jk("kernels", "--json", *words).json}


def write_stale(file, **more):
    """Its sockets would be beside it, so it can never point at another test's kernel."""
    file.parent.mkdir(parents=True, exist_ok=True)
    ports = {name: n + 1 for n, name in enumerate(PORTS)}
    info = {"transport": "ipc", "ip": str(file.parent / "gone"), "key": "k", **ports, **more}
    file.write_text(json.dumps(info))
    return str(file)


def test_no_kernels():
    assert (jk("kernels").stdout, listed("--probe")) == ("No kernels.\n", {})


def test_each_kernel_is_named_as_its_user_knows_it(start_session, home):
    notebook = start_session(jupyter_session="/notebooks/study.ipynb")
    spyder, shared = start_session("spyder-kernels"), start_session()
    shared.jk("share", "--no-copy", "--label", "Console 2/A")
    named = os.path.realpath(jk_cli.get_or_create("scratch").connection_file)
    notebook.run("import os; os.mkdir('data'); os.chdir('data')")
    entries = listed()
    assert {path: (e["label"], e["shared"]) for path, e in entries.items()} == {
        str(notebook.file): ("/notebooks/study.ipynb", False),
        str(spyder.file): ("Spyder console, or its spare", False),
        str(shared.file): ("Console 2/A", True),
        named: ("jk --name scratch", False),
    }
    entry = entries[str(notebook.file)]
    assert entry["executable"] == str(kernel_python("ipykernel7"))
    assert (entry["cwd"], entry["alive"]) == (str(home / "data"), None)
    assert "study.ipynb" in jk("kernels").stdout


def test_sharing_can_be_stopped_without_the_kernel(one_session):
    one_session.jk("share", "--no-copy")
    one_session.kill()
    assert listed()[str(one_session.file)]["shared"]
    assert one_session.jk("share", "--stop").stdout.startswith("This session is no longer shared")
    assert not listed()[str(one_session.file)]["shared"]


def test_probing_tells_idle_busy_and_dead_apart_and_disturbs_nobody(start_session):
    idle, busy, dead = start_session(), start_session(), start_session(transport="ipc", ip="d")
    dead.kill()
    with busy.busy():
        entries = listed("--probe", "--timeout", "10")
    states = [entries[str(session.file)] for session in (idle, busy, dead)]
    assert [(e["state"], e["alive"]) for e in states] == [
        ("idle", True),
        ("busy", True),
        ("dead", False),
    ]
    assert "stale" in states[2]["error"]
    assert idle.value("get_ipython().execution_count") == 1


def test_vs_codes_files_are_found_and_a_stale_one_is_not_taken_for_its_successor(
    one_session, home, monkeypatch
):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "xdg"))
    file = home / "xdg" / "jupyter" / "runtime" / "kernel-v3abc123.json"
    write_stale(file, **{**json.loads(one_session.file.read_text()), "key": "an earlier one"})
    entry = listed("--probe", "--timeout", "10")[str(file)]
    assert (entry["label"], entry["alive"], entry["executable"]) == ("VS Code", False, None)
    assert "Wrong key" in entry["error"]


def test_many_stale_and_broken_files_hide_no_live_kernel(one_session):
    folder = Path(os.environ["JUPYTER_RUNTIME_DIR"])
    stale = [write_stale(folder / f"kernel-{uuid.uuid4()}.json") for _ in range(100)]
    (folder / "kernel-empty.json").touch()
    (folder / "kernel-folder.json").mkdir()
    (folder / "jpserver-1.json").write_text("{}")
    entries = listed("--probe", "--timeout", "10")
    assert len(entries) == 103
    assert [path for path in entries if entries[path]["alive"]] == [str(one_session.file)]
    assert {entries[path]["state"] for path in stale} == {"dead"}
    assert "is empty" in entries[str(folder / "kernel-empty.json")]["error"]


def test_the_limit_keeps_the_newest():
    folder = Path(os.environ["JUPYTER_RUNTIME_DIR"])
    files = [write_stale(folder / f"kernel-{n}.json") for n in range(3)]
    for file, age in zip(files, (2, 1, 3), strict=True):
        os.utime(file, (1e9 - age, 1e9 - age))
    assert list(listed("--limit", "2")) == [files[1], files[0]]
    assert jk("kernels", "--limit", "-1").returncode == 2
