"""What the user's cells ran and showed, and scripts that fail."""

import json

import pytest

from jk_cli import InvalidRequest
from jk_cli.guest.console import cells
from support.shell import eventually

SHOWING = """
import sys, warnings
from IPython.display import display
print("loaded 3 rows", flush=True)
warnings.warn("two are empty"); sys.stderr.flush()
display({"a": 1})
print("password='hunter2hunter2'")
6 * 7
"""
SCRIPT = "def mean(values):\n    return sum(values) / len(values)\n\nprint('start')\nmean([])\n"


def cell(client, number="last"):
    return client.get_history(cell=number).result_python


def test_a_cell_is_kept_with_all_that_it_showed(session, client, home):
    session.run("print('earlier')")
    client.get_context()
    session.run(SHOWING)
    client.execute("print('from the agent'); 1 / 0")
    found = cell(client)
    assert (found["number"], found["by"], found["result"]) == (2, "user", "42")
    shown = found["output"]
    assert shown.index("loaded 3") < shown.index("UserWarning: two are") < shown.index("{'a': 1}")
    assert "hunter2" not in json.dumps(found) and found["seconds"] > 0
    agents = cell(client, 3)
    assert (agents["by"], agents["error"]) == ("agent", "ZeroDivisionError")
    assert agents["output"] == "from the agent"
    assert agents["traceback"][-1] == "ZeroDivisionError: division by zero"
    before = client.get_history(cell=1)
    assert before.result_python["output"] is None and "before jk" in before.warnings[0]
    assert "Output of cell 2:" in session.jk("context").stdout.replace(
        "End of the output", "Output"
    )
    assert "loaded 3 rows" in session.jk("history", "--cell", "last").stdout
    with pytest.raises(InvalidRequest, match="no cell 99"):
        cell(client, 99)
    files = [file for file in (home / "jk").rglob("*") if file.is_file()]
    assert not any(b"loaded 3 rows" in file.read_bytes() for file in files)


def test_a_running_cell_shows_its_latest_progress(local_session):
    with local_session.connect() as client:
        client.get_context()
        local_session.run("import tqdm; bar = tqdm.tqdm(total=10, mininterval=0, miniters=1)")
        with local_session.busy(before="print('fitting'); bar.update(3); bar.update(4)"):
            text = eventually(lambda: "7/10" in (t := local_session.jk("context").stdout) and t)
            assert "3/10" not in text and "fitting" in text
            assert cell(client)["running"] is True


def test_a_flood_keeps_its_start_and_its_end(one_session):
    with one_session.connect() as client:
        client.get_context()
        one_session.run("for n in range(100_000): print('line', n)")
        lines = cell(client)["output"].split("\n")
        assert (lines[0], lines[-1]) == ("line 0", "line 99999") and len(lines) < 6000
        assert [line for line in lines if not line.startswith("line ")] == ["[... cut ...]"]
        assert len(one_session.jk("context").stdout) < 2000


def test_redrawn_lines_do_not_push_out_what_came_before():
    output = cells.Output()
    output.write("first\n" * 3000 + "the middle\n")
    for step in range(50_000):
        output.write(f"step {step}\r")
    assert output.text().endswith("the middle\nstep 49999")


def test_the_oldest_output_goes_when_the_budget_is_used(one_session):
    with one_session.connect() as client:
        client.get_context()
        image = "display({'image/png': 'AAAA' * 300_000}, raw=True)"
        for _ in range(4):
            one_session.run(f"for _ in range(10): {image}")
        one_session.run("pass")
        assert "too old" in client.get_history(cell=1).warnings[0]
        assert len(client.get_history(cell=4).images) == 10


def test_a_failing_script_is_an_error_and_quotes_the_code_that_ran(local_session, home):
    script = home / "bad.py"
    script.write_text(SCRIPT)
    magic = "%runfile" if local_session.flavour == "spyder-kernels" else "%run"
    with local_session.connect() as client:
        for run in (client.execute, client.try_code):
            result = run(f"{magic} bad.py")
            assert (result.status, result.ename) == ("error", "ZeroDivisionError")
            assert result.stdout == "start\n" and "site-packages" not in str(result.traceback)
        local_session.run(f"{magic} bad.py")
        script.write_text("# A new first line.\n" + SCRIPT.replace("/", "//"))
        assert client.get_history().result_python[-1]["error"] == "ZeroDivisionError"
        found, error = cell(client), client.get_history(error=True).result_python
        assert found["scripts"][0]["code"] == SCRIPT.rstrip()
        for traceback in (found["traceback"], error["traceback"]):
            quoted = [line.strip() for line in traceback]
            assert "mean([])" in quoted and "return sum(values) / len(values)" in quoted
        assert (error["cell"], error["frame"]["line"]) == (found["number"], 2)
        assert client.get_variable("values", error=True).result_python == []
        assert " / len" in client.describe("mean", error=True).result_python["source"]


def test_a_module_that_was_edited_since_is_not_quoted(one_session, home):
    (home / "tools.py").write_text("def ratio(a):\n    return 1 / a\n")
    one_session.run("import tools")
    (home / "tools.py").write_text("def ratio(a):\n    return 2 / a\n")
    shown = one_session.jk("eval", "tools.ratio(0)").stderr
    assert "no longer holds the code that ran" in shown and "2 / a" not in shown


def test_a_syntax_error_points_at_the_cell(session, client):
    client.get_context()
    session.run("x = 1\ny = (2 +* 3)", status="error")
    error = client.get_history(error=True).result_python
    assert (error["cell"], error["frame"]["line"]) == (1, 2) and error["seconds_ago"] >= 0
    assert "y = (2 +* 3)" in str(error["traceback"]) and "ast.py" not in str(error)


def test_an_error_that_is_only_shown_does_not_fail_the_run(one_session):
    one_session.run("class Broken:\n    def _repr_html_(self): raise ValueError('no')")
    one_session.run("1 / 0", status="error")
    with one_session.connect() as client:
        assert client.execute("display(Broken())").ok and client.execute("%tb").ok


def test_a_workers_prints_a_page_and_a_printed_credential(one_session):
    with one_session.connect() as client:
        client.get_context()
        one_session.run(
            "import multiprocessing, pandas as pd, IPython.display as d\n"
            "worker = multiprocessing.Process(target=lambda: print('from a worker', flush=True))\n"
            "worker.start(); worker.join()\n"
            "display(d.HTML('<b>R2=0.93</b><script>alert(1)</script>'))\n"
            "db_password = 'hunter2' + 'xyz'; print('it is', db_password)\n"
            "DB_PWD = 'sword' + 'fish9'; print('and', DB_PWD)\n"
            "print('token:', 'abcd1234')"
        )
        found = eventually(lambda: "from a worker" in (c := cell(client))["output"] and c)
    assert "R2=0.93" in found["output"] and "alert" not in found["output"]
    assert "and <masked>" in found["output"]
    assert "it is <masked>" in found["output"] and "abcd1234" not in json.dumps(found)


def test_a_script_is_quoted_as_it_ran_after_the_backend_was_chosen(one_session, home):
    one_session.run("%matplotlib inline")
    (home / "bad.py").write_text(SCRIPT)
    with one_session.connect() as client:
        client.get_context()
        one_session.run("%run bad.py")
        assert cell(client)["scripts"][0]["code"] == SCRIPT.rstrip()
