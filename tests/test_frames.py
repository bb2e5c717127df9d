"""Working in a failed, paused or running frame."""

import os
import time
from contextlib import suppress

import pytest

from jk_cli import InvalidRequest
from support.sessions import Gate
from support.shell import eventually

FAILING = """
import pandas as pd
scale, table = 10, "the console's"
def column(table, name):
    return table[name] * scale
def report(rows):
    table = pd.DataFrame({"a": rows})
    return column(table, "b")
report([1, 2])
"""
HELPERS = """
import sqlite3
def fit(n):
    database, weights = sqlite3.connect(":memory:"), [1, 2]
    __import__("IPython.core.debugger").core.debugger.Pdb().set_trace()
    return n, weights, sum(weights)
"""
ROUTES = ["auto", "copies"]


def type_at_the_prompt(session, line):
    session.user.input(line)
    session.user.get_stdin_msg(timeout=60)


def test_the_frames_of_the_last_error(session, client, home, monkeypatch):
    session.run(FAILING, status="error")
    stack = client.get_history(error=True).result_python["stack"]
    assert [(f["number"], f["function"]) for f in stack[:3]] == [
        (1, "<module>"),
        (2, "report"),
        (3, "column"),
    ]
    assert client.get_variable("name", error=True).result_python == "b"
    assert client.describe("table", error=True).result_python["shape"] == [2, 1]
    for frame in ("report", 2):
        listed = client.list_variables(error=True, frame=frame).result_python
        assert [entry["name"] for entry in listed] == ["rows", "table"]
    assert session.jk("export", "--error", "table", "t.csv").returncode == 0
    assert (home / "t.csv").read_text().split() == ["a", "1", "2"]
    assert client.eval_expression("[name * n for n in table.a]", error=True).result_python == [
        "b",
        "bb",
    ]
    for route in ROUTES:
        monkeypatch.setenv("JK_TRY_ISOLATION", route)
        tried = client.try_code("table['b'] = 4; list(column(table, name))", error=True)
        assert tried.result_python == [40, 40]
        assert [change["name"] for change in tried.changes] == ["table"]
    assert client.eval_expression("list(table)", error=True).result_python == ["a"]
    assert client.get_variable("table").result_python == "the console's"
    with pytest.raises(InvalidRequest, match=r"2 \(report\)"):
        client.get_variable("rows", error=True, frame="nowhere")
    with pytest.raises(InvalidRequest, match="add --error"):
        client.get_variable("rows", frame="report")


def test_a_change_in_a_frame_is_reported_and_can_be_undone(one_session):
    one_session.run(FAILING, status="error")
    with one_session.connect() as client:
        changed = client.eval_expression("rows.append(3)", error=True, frame="report")
        assert [change["name"] for change in changed.changes] == ["rows"]
        assert "\n# rows.append(3)" in one_session.jk("log", "--format", "py").stdout
        assert client.undo().ok
        assert client.get_variable("rows", error=True, frame="report").result_python == [1, 2]


def test_code_runs_at_once_in_a_paused_frame(session, client, home, monkeypatch):
    (home / "helpers.py").write_text(HELPERS)
    session.run(
        f"import sys; sys.path.append({str(home)!r}); import helpers; offset, sum = 100, None"
    )
    client.get_context()
    cell = session.user.execute("def outer(m):\n    return helpers.fit(m + 1)\nanswer = outer(4)")
    session.user.get_stdin_msg(timeout=60)
    type_at_the_prompt(session, "!n = 7")
    evaluated = client.eval_expression("sum([n + w + offset for w in weights])", timeout=20)
    assert evaluated.result_python == 217
    assert client.eval_expression("database.execute('select 5').fetchone()").result_python == (5,)
    assert client.eval_expression("m", frame="outer").result_python == 4
    for route in ROUTES:
        monkeypatch.setenv("JK_TRY_ISOLATION", route)
        tried = client.try_code("weights.append(n); n = 0; weights, offset", timeout=60)
        assert tried.result_python == ([1, 2, 7], 100), tried.traceback
    assert client.eval_expression("1 / 0").ename == "ZeroDivisionError"
    assert client.eval_expression("weights.append(9)").changes and client.undo(timeout=20).ok
    late = client.execute("late = 1", timeout=1)
    assert late.started is False and "`eval` and `try` work there" in late.warnings[0]
    assert client.status().state == "debugging"
    session.user.input("continue")
    assert session.reply(cell)["status"] == "ok"
    assert session.value("answer") == (7, [1, 2], 3)


def test_an_edit_survives_a_look_at_its_frame_from_a_caller(one_session):
    code = "def f():\n    x = 1\n    __import__('pdb').set_trace()\n    return x\nanswer = f()"
    with one_session.connect() as client:
        client.get_context()
        cell = one_session.user.execute(code)
        one_session.user.get_stdin_msg(timeout=60)
        type_at_the_prompt(one_session, "!x = 99")
        type_at_the_prompt(one_session, "up")
        assert client.get_variable("x", frame="f").result_python == 99
        one_session.user.input("continue")
        assert one_session.reply(cell)["status"] == "ok"
    assert one_session.value("answer") == 99


def test_code_waits_while_the_users_own_command_runs_at_the_prompt(one_session):
    gate = Gate()
    one_session.run(f"def slow():\n    exec({gate.code!r})")
    with one_session.connect() as client:
        client.get_context()
        one_session.user.execute("def f(n):\n    __import__('pdb').set_trace()\n    return n\nf(3)")
        one_session.user.get_stdin_msg(timeout=60)
        one_session.user.input("!slow()")
        gate.wait_until_entered()
        assert client.eval_expression("n", timeout=1.5).started is False
        gate.open()
        assert client.eval_expression("n").result_python == 3


def test_a_running_functions_locals_are_read_and_not_kept_alive(session, client):
    first, second = Gate(), Gate()
    client.get_context()
    cell = session.user.execute(
        "import weakref\nclass Big: ...\nresult = 'global'\n"
        "def work(epoch):\n    big = Big(); watch = weakref.ref(big)\n"
        f"    exec({first.code!r}, {{}})\n    del big\n    result = watch() is None\n"
        f"    exec({second.code!r}, {{}})\n    return result\nanswer = work(12)"
    )
    first.wait_until_entered()
    assert client.get_variable("epoch", frame="work").result_python == 12
    unset = client.get_variable("result", frame="work")
    assert any("has no value in work" in warning for warning in unset.warnings)
    with pytest.raises(InvalidRequest, match="while the cell is running"):
        client.eval_expression("epoch", frame="work")
    first.open()
    second.wait_until_entered()
    second.open()
    assert session.reply(cell)["status"] == "ok"
    assert session.value("answer") is True


def test_a_stack_keeps_the_users_frames_and_marks_what_is_cut(local_session, home):
    gate = Gate()
    (home / "deep.py").write_text(
        "import copy\nclass Slow:\n    def __deepcopy__(self, memo):\n"
        f"        exec({gate.code!r})\n"
        "def middle():\n    copy.deepcopy([[[Slow()]]])\nmiddle()\n"
    )
    magic = "%runfile" if local_session.flavour == "spyder-kernels" else "%run"
    with local_session.connect() as client:
        client.get_context()
        local_session.user.execute(f"{magic} deep.py")
        gate.wait_until_entered()
        stack = eventually(lambda: client.status().running["stack"])
        text = local_session.jk("status").stdout
        gate.open()
    functions = [frame["function"] for frame in stack]
    assert functions[:5] == ["<module>", "<module>", "middle", "deepcopy", "__deepcopy__"]
    assert stack[4]["left_out_before"] == 6 and "... 6 more frames" in text
    assert "spyder_kernels" not in text and "IPython" not in text


def test_a_function_that_holds_its_locals_is_left_alone(one_session):
    gate = Gate()
    with one_session.connect() as client:
        client.get_context()
        cell = one_session.user.execute(
            f"def fit(rate=1):\n    given = locals()\n    exec({gate.code!r}, {{}})\n"
            "    return list(given)\nanswer = fit()"
        )
        gate.wait_until_entered()
        with suppress(InvalidRequest):
            client.get_variable("rate", frame="fit")
        gate.open()
    one_session.reply(cell)
    assert one_session.value("answer") == ["rate"]


def test_a_failed_comprehension_has_its_functions_variables(one_session):
    code = "data = [5]\ndef norm(data): return sum(1 / v for v in data)\nnorm([1, 0])"
    with one_session.connect() as client:
        client.get_context()
        one_session.run(code, status="error")
        listed = client.list_variables(error=True).result_python
        assert {entry["name"]: entry["repr"] for entry in listed} == {"data": "[1, 0]", "v": "0"}
        one_session.run("for x in range(3): 1 / (2 - x)", status="error")
        assert client.get_variable("x", error=True).warnings == []
        one_session.run("x = 77")
        assert "since the error" in client.get_history(error=True).warnings[0]


def test_a_cell_that_awaits_has_frames(one_session, home):
    with one_session.connect() as client:
        client.get_context()
        one_session.user.execute(
            "import asyncio\nasync def fetch(page):\n    open('started', 'w').close()\n"
            "    await asyncio.sleep(600)\nawait fetch(3)"
        )
        eventually((home / "started").exists)
        assert client.profile(0.2).result_python["lines"][0]["line"] == 4
        assert client.get_variable("page", frame="fetch").result_python == 3


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("home_of_the_code", ["cell", "script", "module"])
def test_code_in_a_frame_shares_its_real_globals(
    one_session, home, monkeypatch, route, home_of_the_code
):
    source = (
        "LIMIT, data = 1, [1]\ndef ok(x): return x > LIMIT\n"
        "def load():\n    global data; data = [1, 2, 3]\n"
        "def main(x): return 1 / (ok(x) - 1)\n"
    )
    (home / "work.py").write_text(source)
    ways = {"cell": source, "script": "%run work.py", "module": "from work import main"}
    one_session.run(ways[home_of_the_code])
    one_session.run("extra = 10; main(3)", status="error")
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    with one_session.connect() as client:
        for code, expected in {
            "global LIMIT; LIMIT = 5; ok(x)": False,
            "load(); len(data) + x + extra": 16,
            "def ok(x): return 3\nmain(x)": 0.5,
        }.items():
            assert client.try_code(code, error=True).result_python == expected, code
        assert client.eval_expression("load() or len(data) + x", error=True).result_python == 6


def test_a_frame_of_the_error_that_led_to_the_last_one(one_session):
    one_session.run(
        "def parse(text):\n    return int(text)\n"
        "def load():\n    try: parse('7b')\n    except ValueError as e: raise OSError from e\n"
        "load()",
        status="error",
    )
    with one_session.connect() as client:
        assert client.get_variable("text", error=True, frame="parse").result_python == "7b"
        assert client.try_code("text[0]", error=True, frame="parse").result_python == "7"


def test_timed_code_is_quoted(session, client):
    client.get_context()
    session.reply(session.user.execute("%%time\ndef half(n):\n    return n / 0\ntotal = half(4)"))
    stack = client.get_history(error=True).result_python["stack"]
    assert [frame["code"] for frame in stack[-2:]] == ["total = half(4)", "return n / 0"]
    session.reply(session.user.execute("%time half(5)"))
    stack = client.get_history(error=True).result_python["stack"]
    assert [frame["code"] for frame in stack[-2:]] == ["half(5)", "return n / 0"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_trial_says_where_its_names_are_not_the_frames(one_session, monkeypatch, route):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    one_session.run(
        "rows, late = [], 1\ndef fit(rows):\n    scale = 5; f = lambda x: x * scale\n"
        "    1 / 0; late = 2\nfit(rows)",
        status="error",
    )
    with one_session.connect() as client:
        assert "frame's own `scale`" in client.try_code("scale = 9; f(1)", error=True).warnings[0]
        assert "`late` has no value" in client.try_code("late", error=True).warnings[0]
        assert len(client.try_code("rows.append(1)", error=True).changes) == 1


@pytest.mark.parametrize("route", ROUTES)
def test_a_trial_reloads_an_edited_module_as_eval_does(one_session, home, monkeypatch, route):
    def edit(scale):
        (home / "units.py").write_text(f"SCALE = {scale}\ndef to_kg(g): return g / SCALE")
        os.utime(home / "units.py", (time.time() + 1000 / scale,) * 2)

    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    edit(100)
    one_session.run("%load_ext autoreload\n%autoreload 2\nimport units")
    one_session.run("units.to_kg('a')", status="error")
    with one_session.connect() as client:
        client.get_context()
        cell = one_session.user.execute("%debug")
        one_session.user.get_stdin_msg(timeout=60)
        edit(10)
        assert client.try_code("to_kg(1000), SCALE").result_python == (10, 100)
        one_session.user.input("quit")
        one_session.reply(cell)
        tried = client.try_code("to_kg(1000), SCALE", error=True)
        assert (tried.result_python, tried.changes) == ((100, 10), [])


def test_a_scripts_globals_are_told_from_the_consoles(one_session, home):
    (home / "script.py").write_text("limit = 1\ndef f(x): return x.nope * limit\nf(1)")
    one_session.jk("context")
    one_session.reply(one_session.user.execute("%run script.py"))
    one_session.run("limit = 2")
    for command in ("get", "try"):
        done = one_session.jk(command, "--error", "limit")
        assert done.stdout == "1\n" and "as the script left it" in done.stderr


def test_a_magic_that_would_miss_the_frames_variables_is_refused(one_session):
    one_session.run(FAILING, status="error")
    with one_session.connect() as client:
        assert client.try_code("%time len(table)", error=True).result_python == 2
        for code in ("%%time\nlen(table)", "%time sum(len(table) for _ in 'a')", "%timeit table"):
            with pytest.raises(InvalidRequest, match="the frame's `table`"):
                client.try_code(code, error=True)
