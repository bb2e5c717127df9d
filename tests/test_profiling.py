"""`jk profile`, and `jk vars --memory`."""

import sys

import pytest

from jk_cli import InvalidRequest
from support.shell import eventually

# Its own clock gives `compute` four fifths of each round, and `release` lets go of the GIL often.
MIXED = """
import os, time
def compute():
    end = time.perf_counter() + 0.002
    while time.perf_counter() < end: pass
def release():
    end = time.perf_counter() + 0.0005
    while time.perf_counter() < end: os.getcwd()
open("started", "w").close()
while os.path.exists("started"):
    compute()
    release()
"""


def start(session, client, code, home):
    client.get_context()
    cell = session.user.execute(code)
    eventually((home / "started").exists)
    return cell


@pytest.mark.crowd
def test_lines_that_release_the_gil_are_not_favoured(one_session, home):
    with one_session.connect() as client:
        cell = start(one_session, client, MIXED, home)
        result = client.profile(3)
    (home / "started").unlink()
    assert one_session.reply(cell)["status"] == "ok"
    report = result.result_python
    share = sum(line["percent"] for line in report["lines"] if line["function"] == "compute")
    assert 60 < share < 95 or "so busy" in str(result.warnings)
    assert report["activity"] == "computing"
    assert one_session.value("__import__('sys').getswitchinterval()") == sys.getswitchinterval()


def test_a_waiting_cell_and_the_library_call_beneath_it(session, client, home):
    code = (
        "import threading\ndef fetch():\n    threading.Event().wait(600)\n"
        f"open({str(home / 'started')!r}, 'w').close()\nfetch()"
    )
    start(session, client, code, home)
    report = client.profile(0.3).result_python
    top = report["lines"][0]
    assert (top["file"], top["line"], top["called_from"]) == ("In[1]", 3, "In[1]:5")
    assert top["calls"][0]["name"].startswith("threading.")
    text = session.jk("profile", "--seconds", "0.3").stdout
    assert "It waits" in text and "In[1]:3 in fetch" in text
    client.interrupt(force=True)
    assert "Nothing is running" in session.jk("profile").stdout
    with pytest.raises(InvalidRequest, match="at most"):
        client.profile(1000)


def test_a_call_that_holds_the_gil_is_named_with_its_use_of_the_cpu(one_session, home):
    with one_session.connect() as client:
        start(one_session, client, "open('started', 'w').close(); sum(range(10**13))", home)
    done = one_session.jk("profile", "--seconds", "0.5", "--json").json
    assert done["status"] == "ok" and "holds the GIL" in done["result_python"]["cause"]
    assert done["result_python"]["cpu_percent"] > 0


def test_memory_is_what_each_variable_keeps_alive(one_session):
    one_session.run(
        "import numpy as np, pandas as pd, polars as pl\n"
        "part = big = np.ones(4_000_000); part = big[:10]\n"
        "orphan = np.ones(3_000_000)[:10]; wide = np.broadcast_to(1.0, (50_000, 50_000))\n"
        "arrays = {n: np.ones(500_000) for n in 'abcd'}\n"
        "notes = pd.DataFrame({'t': [f'{n:1000}' for n in range(10_000)]}, dtype=object)\n"
        "polar = pl.DataFrame({'a': np.arange(1_000_000)})\n"
        "class Noisy:\n    def __sizeof__(self): raise SystemExit\nnoisy = Noisy()\n"
        "np.ones(700_000)"
    )
    one_session.run("def f():\n    local = np.ones(600_000)\n    1 / 0\nf()", status="error")
    report = one_session.jk("vars", "--memory", "--json").json["result_python"]
    entries = {entry["name"]: entry for entry in report["variables"]}
    megabytes = {name: round(entry["bytes"] / 1e6) for name, entry in entries.items()}
    assert [item for item in megabytes.items() if item[1]] == [
        *[("big", 32), ("orphan", 24), ("arrays", 16), ("notes", 11), ("polar", 8)],
        *[("Out", 6), ("the last traceback", 5)],
    ]
    assert round(entries["part"]["shares"]["big"] / 1e6) == 32
    assert report["process_bytes"] > sum(entry["bytes"] for entry in entries.values())
    lines = {line.partition(":")[0]: line for line in one_session.jk("vars").stdout.splitlines()}
    assert "a view of 24 MB" in lines["orphan"] and "16 MB" in lines["arrays"]
    assert "GB" not in lines["wide"]


def test_what_is_estimated_or_out_of_sight_is_marked(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(
        "import numpy as np, pyarrow as pa, PIL.Image\n"
        "values = [float(n) for n in range(3_500_000)]; values[7] = np.ones(5_000_000)\n"
        "table = pa.table({'a': np.arange(4_000_000) * 2}); part = table.slice(0, 5)\n"
        "class Settings: grid = np.ones(2_000_000)\n"
        "image = PIL.Image.new('L', (2000, 2000))"
    )
    report = session.jk("vars", "--memory", "--json").json["result_python"]
    found = {entry["name"]: entry for entry in report["variables"]}
    assert found["values"]["estimated"]
    assert found["values"]["bytes"] == pytest.approx(3_500_000 * 32 + 40e6, rel=0.1)
    assert round((found["table"]["bytes"] + found["part"]["bytes"]) / 1e6) == 32
    assert round(found["Settings"]["bytes"] / 1e6) == 16
    assert [name for name in found if found[name]["at_least"]] == ["image"]
