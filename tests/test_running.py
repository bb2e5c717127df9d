"""exec, eval and get: what they return, and that it is true."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest

import jk_cli
from support.shell import finish

RESULT_KEYS = {
    *("status", "ok", "execution_count", "stdout", "stderr", "outputs", "result_text"),
    *("result_python", "ename", "evalue", "traceback", "elapsed_seconds", "timed_out", "msg_id"),
    *("started", "result_type", "truncated", "full_output", "images", "changes", "warnings"),
    *("isolation", "unchecked", "undoable"),
}


def test_exec_works_in_the_users_namespace(session):
    session.run("x = 41")
    code = "import sys; print('out'); print('err', file=sys.stderr); y = x + 1; y"
    result = session.jk("exec", "--json", code).json
    assert result.keys() == RESULT_KEYS
    assert (result["status"], result["stdout"], result["stderr"]) == ("ok", "out\n", "err\n")
    assert (result["result_python"], result["result_text"]) == (42, "42")
    assert (result["execution_count"], result["result_type"]) == (2, "int")
    assert result["outputs"][0]["data"] == {"text/plain": "42"}
    assert session.value("y, Out[2], In[2]") == (42, 42, code)


def test_an_error_has_the_callers_frames_and_none_of_ours(session):
    session.run("def half(x):\n    return 1 / x")
    for command in ("exec", "eval", "try"):
        done = session.jk(command, "half(0)")
        assert done.returncode == 1
        assert done.stderr.count('File "') == 2, done.stderr
        assert 'File "In[1]", line 2, in half\n    return 1 / x' in done.stderr
        assert done.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_the_kernels_reply_decides_the_status(client):
    for code, ename in [
        ("%nosuch", "UsageError"),
        ("1 +", "SyntaxError"),
        ("if 1:\n  a\n b", "IndentationError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ]:
        result = client.execute(code)
        assert (result.status, result.ename) == ("error", ename)
        assert "site-packages" not in "".join(result.traceback)
    assert "Return the number of items" in client.execute("len?").stdout
    assert client.execute("import sys; print('only a note', file=sys.stderr)").ok
    assert client.execute("").ok


def test_magics_shell_escapes_and_await(client):
    assert client.execute("%time x = 3\nx").result_python == 3
    assert client.execute("!echo from a shell").stdout == "from a shell\n"
    assert client.execute("import asyncio; await asyncio.sleep(0, 5)").result_python == 5
    assert client.execute("5;").result_text is None
    assert "use exec" in client.eval_expression("x = 1").evalue


def test_output_of_threads_processes_and_c_code_is_the_agents(client):
    in_a_thread = (
        "import threading; t = threading.Thread(target=print, args=[1]); t.start(); t.join()"
    )
    assert client.execute(in_a_thread).stdout == "1\n"
    assert (
        client.execute(
            in_a_thread.replace(
                "threading.Thread", "__import__('multiprocessing').get_context('fork').Process"
            )
        ).stdout
        == "1\n"
    )
    assert client.execute("import os; os.write(1, b'raw\\n');").stdout == "raw\n"


def test_subprocesses_and_c_libraries_print_to_the_agent(session, client):
    session.run("import ctypes, subprocess")
    assert client.execute("subprocess.run('echo a; echo b >&2', shell=True);").stderr == "b\n"
    assert client.eval_expression("ctypes.CDLL(None).printf(b'buffered')").stdout == "buffered"
    lingering = "job = subprocess.Popen('read x; echo late', shell=True, stdin=subprocess.PIPE)"
    assert client.execute(lingering).ok
    assert session.value("job.communicate(b'go') and job.returncode") == 0


def test_values_come_from_the_object(session, client):
    session.run(
        "import numpy as np, datetime, collections\n"
        "class Liar:\n    def __repr__(self): return '[1, 2]'"
    )
    for expression, value in [
        ("list(range(5000))", list(range(5000))),
        ("{1: (2, 3), 'a': {4}, b'k': 1j}", {1: (2, 3), "a": {4}, b"k": 1j}),
        ("np.float32(0.5), np.int64(2), np.bool_(1)", (0.5, 2, True)),
        ("np.arange(2000).reshape(2, -1)", [list(range(1000)), list(range(1000, 2000))]),
        ("np.array(['2020-01-02'], 'M8[ns]')", ["2020-01-02T00:00:00.000000000"]),
        ("np.ma.array([1, 2], mask=[0, 1])", [1, None]),
        ("datetime.date(2020, 1, 2)", "2020-01-02"),
        ("collections.Counter('aab')", {"a": 2, "b": 1}),
        ("Liar()", None),
        ("[Liar()]", None),
        ("np.timedelta64(5, 'ns')", None),
        ("{datetime.date(2020, 1, 2): 1, '2020-01-02': 2}", None),
        ("np.zeros(3_000_000)", None),
    ]:
        result = client.eval_expression(expression)
        assert result.ok
        assert result.result_python == value, expression
    assert client.eval_expression("7 ** 20000").result_python == 7**20000
    assert math.isnan(client.eval_expression("float('nan')").result_python)
    assert client.eval_expression("list(range(5000))").result_text == repr(list(range(5000)))


@pytest.mark.parametrize(
    ("expression", "value", "result_type"),
    [
        ("None", None, "NoneType"),
        ("object()", None, "object"),
        ("[float('nan'), 1e999, -1e999]", ["NaN", "Infinity", "-Infinity"], "list"),
        ("{1: {2}, None: (3,)}", {"1": [2], "null": [3]}, "dict"),
        ("{1: 'a', '1': 'b'}", None, "dict"),
        ("'\\ud800 é'", "\ud800 é", "str"),
        ("7 ** 20000", None, "int"),
    ],
)
def test_json_values_are_strict_and_true(one_session, expression, value, result_type):
    result = one_session.jk("eval", "--json", expression).json
    assert (result["result_python"], result["result_type"]) == (value, result_type)


def test_get_follows_attributes_and_subscripts_but_never_calls(session, client):
    session.run(
        "import types, collections\n"
        "cfg = types.SimpleNamespace(paths={'raw': [1, 2, 3]})\n"
        "class Tree(dict):\n    def __missing__(self, key): return self.setdefault(key, Tree())\n"
        "lazy, tree, counts = collections.defaultdict(int), Tree(), collections.Counter()"
    )
    assert client.get_variable("cfg.paths['raw'][-2:]").result_python == [2, 3]
    assert client.get_variable("missing").ename == "NameError"
    assert client.get_variable("lazy['new']").ename == "KeyError"
    assert client.get_variable("tree['new']").ename == "KeyError"
    assert client.get_variable("counts['new']").result_python == 0
    assert session.value("len(lazy), len(tree)") == (0, 0)
    with pytest.raises(jk_cli.InvalidRequest, match="jk eval"):
        client.get_variable("cfg.paths[print(1)]")


@pytest.mark.crowd
def test_sixteen_clients_each_get_their_own_output(session):
    code = "for i in range(50): print({0}, i)\n{0}"
    processes = [session.start_jk("exec", "--json", code.format(n)) for n in range(16)]
    for n, process in enumerate(processes):
        result = finish(process).json
        assert result["stdout"] == "".join(f"{n} {i}\n" for i in range(50))
        assert result["result_python"] == n


def test_threads_can_share_a_client(client):
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda n: client.execute(f"print({n}); {n}"), range(64)))
    assert [(r.stdout, r.result_python) for r in results] == [(f"{n}\n", n) for n in range(64)]


def test_bash(client):
    result = client.execute('echo "it\'s $((1 + 1))"; echo bad >&2; exit 3', language="bash")
    assert (result.status, result.stdout, result.stderr) == ("error", "it's 2\n", "bad\n")
    assert "status 3" in result.evalue


def test_the_one_call_functions(one_session):
    file = one_session.file
    assert jk_cli.kernel_is_ready(file) is True
    assert jk_cli.execute(str(file), "x = 41").ok
    assert jk_cli.eval_expression(file, "x + 1").to_dict()["result_python"] == 42
    assert jk_cli.get_variable(file, "x").return_value == "41"
    assert jk_cli.interrupt_kernel(file).status == "ok"
    assert all(getattr(jk_cli, name) for name in jk_cli.__all__)
