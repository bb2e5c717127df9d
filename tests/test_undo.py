"""Receipts see every change, and `undo` takes it back without doing harm."""

import re
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from changes_in_place import BORROWERS, CHANGES, IMPORTS, LATER_LOOKS, LATER_WORK, UNSEEN, USES
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jk_cli
from support.environments import need

TABLE = "import pandas as pd\ndf = pd.DataFrame({'age': [1, 2], 'bmi': [3.0, 4.0], 'n': [5, 6]})\n"


def changes(result):
    return {change["name"]: change["change"] for change in result.changes}


@pytest.mark.timeout(600)
def test_changes_to_scientific_objects_are_reported_and_undone(start_session):
    session, faults = start_session("ipykernel7-zoo"), []
    session.run(IMPORTS)
    with session.connect() as client:
        for make, change, probe in CHANGES:
            session.run(f"plt.close('all'); x = {make}; same = x")
            before, probe = session.value(f"repr(({probe}))"), f"x is same, repr(({probe}))"
            result = client.execute(f"{change};")
            assert result.ok, (change, result.traceback)
            assert session.value(probe) != (True, before), change
            if changes(result).get("x") not in ("modified", "resized") or not result.undoable:
                faults.append(f"{make}: {change} gave {changes(result)} {result.warnings}")
            elif not (undone := client.undo()).ok or session.value(probe) != (True, before):
                faults.append(f"{make}: {change} was not undone: {undone.evalue}")
        for make, use in USES:
            session.run(f"plt.close('all'); x = {make}")
            result = client.execute(f"{use};")
            if not result.ok or "x" in changes(result) or "x" in result.unchecked:
                faults.append(f"{make}: {use} gave {result.changes} {result.unchecked}")
        for make, change, work, probe in LATER_WORK:
            session.run(f"plt.close('all'); x = {make}")
            assert client.execute(f"{change};").undoable, change
            session.run(work)
            theirs = session.value(probe)
            if "changed after" not in str(client.undo().evalue) or session.value(probe) != theirs:
                faults.append(f"{make}: undo did not stop for {work}")
        for make, change, look in LATER_LOOKS:
            session.run(f"plt.close('all'); x = {make}")
            assert "x" in changes(client.execute(f"{change};")), change
            for cell in ("unrelated = Tank()", look):
                session.run(cell)
            if not (undone := client.undo()).ok:
                faults.append(f"{make}: after {look}, {undone.evalue}")
        for make, change, name in UNSEEN:
            session.run(f"x = {make}")
            if client.execute(f"{change};").unchecked != [name]:
                faults.append(f"{make}: {change} went unmentioned")
        session.run("x = on_disk()")
        assert changes(client.execute("x.t.values; x.load();")) == {}
    assert not faults, "\n".join(faults)


def test_undo_does_not_silently_change_what_was_built_on_the_same_memory(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(IMPORTS)
    make = "x = pd.DataFrame({'a': [1.0, 2, 3], 'b': [1, None, 3]}); a = np.ones(3); made = {}\n"
    change = "x.loc[0, 'a'] = a[0] = -50"
    with session.connect() as client:
        for build, probe in BORROWERS:
            session.run(make)
            client.execute(change)
            session.run(f"made = {build}")
            assert "could change `made`" in str(client.undo().evalue), build
            assert session.value(f"float({probe}), float(a[0])") == (-50, -50), build
        session.run(make + "earlier = pl.Series(a)\ndef keep(): made['a'] = pl.Series(a)")
        client.execute(change)
        session.run("keep()")
        assert "could change `made` too" in client.undo().evalue
        session.run("made = pl.from_pandas(x.copy()), x.head(), [x]; view = a[:1]")
        session.run("print(earlier)")
        assert changes(client.undo()) == dict.fromkeys(("x", "a", "view"), "modified")
        assert session.value("made[0]['a'][0], earlier[0], float(view[0])") == (-50, 1, 1)


def test_a_figure_works_after_undo_or_is_named(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(IMPORTS)
    with session.connect() as client:
        for change in ("x.colorbar.remove()", "x.set_norm('log')", "x.axes.twinx()"):
            session.run("x = image(); fig = x.figure")
            client.execute(f"{change};")
            assert client.undo().ok, change
            session.run("x.set_clim(1, 9); fig.savefig(io.BytesIO())")
            assert session.value("[*map(float, x.colorbar.ax.get_ylim())]") == [1, 9], change
        assert not client.execute("plt.close(fig)").undoable
        assert "`fig`" in client.undo().evalue


def test_a_receipt_says_what_changed(session):
    session.run(TABLE + "def scale(): df[['age', 'bmi']] *= 12\ncfg = {'a': [1], 'b': 2}")
    for command, code, receipt in [
        ("try", "scale()", "would change: df: columns age, bmi modified"),
        ("exec", "scale()", "df: columns age, bmi modified"),
        ("exec", "df.loc[0, 'n'] = 0", "df: column n modified"),
        ("exec", "df.index = [7, 8]", "df: index modified"),
        ("eval", "cfg['a'].append(2)", "cfg: key a modified"),
    ]:
        assert session.jk(command, code).stderr.splitlines()[-1] == receipt
    assert session.jk("exec", "df.describe(); df['age'].sum();").stderr == ""


def test_a_change_in_the_last_row_of_a_long_table_is_found(one_session):
    one_session.run("import numpy as np, pandas as pd; df = pd.DataFrame(np.zeros((70_000, 3)))")
    assert one_session.jk("exec", "df.iloc[-1, 1] = 1").stderr == "df: column 1 modified\n"


def test_undo_restores_bindings_and_contents_in_the_same_objects(session, client):
    session.run(
        TABLE + "import numpy as np\nM = np.arange(4).reshape(2, 2); col = M[:, 0]\n"
        "alias = df; box = [df]; n = 1; gone = [1]; kept = gone"
    )
    result = client.execute("df['age'] *= 12; M *= 2; n = 2; new = 3; del gone; 1 / 0")
    assert (result.ename, result.undoable) == ("ZeroDivisionError", True)
    assert changes(result) == {
        **dict.fromkeys(("df", "alias", "M", "col"), "modified"),
        "n": "rebound",
        "new": "created",
        "gone": "deleted",
    }
    client.eval_expression("n")
    done = session.jk("undo")
    assert (done.returncode, done.stdout) == (0, f"Undid run {result.msg_id}.\n")
    state = "box[0] is alias is df, df.age.tolist(), col.tolist(), n, 'new' in dir(), gone is kept"
    assert session.value(state) == (True, [1, 2], [0, 2], 1, False, True)
    assert session.jk("undo").returncode == 1


def test_ten_runs_one_at_a_time_or_back_to_an_id(one_session):
    one_session.run("xs = []")
    with one_session.connect() as client:
        ids = [client.execute(f"xs.append({n}); last = {n}").msg_id for n in range(12)]
        assert client.undo().ok
        assert one_session.value("len(xs), last") == (11, 10)
        assert client.undo(ids[1]).result_python["undone"] == ids[10:0:-1]
        assert one_session.value("xs, last") == ([0], 0)
        assert "no run" in client.undo(ids[5]).evalue
    script = one_session.jk("log", "--format", "py").stdout
    assert ("xs.append(0)" in script, "xs.append(1)" in script, "undo" in script) == (
        True,
        False,
        False,
    )
    assert one_session.jk("log").stdout.count(", undone") == 11


def test_random_generators_go_back(one_session):
    one_session.run(TABLE + "import random, numpy as np; random.seed(0); np.random.seed(0)")
    with one_session.connect() as client:
        code = "drawn = random.random(), np.random.rand(), df.sample(2).index.tolist(); drawn"
        first = client.execute(code)
        assert (changes(first), client.undo().ok) == ({"drawn": "created"}, True)
        assert client.execute(code).result_python == first.result_python
        assert changes(client.execute("np.random.seed(5)")) == {"numpy.random": "modified"}


@pytest.mark.parametrize(
    ("agents", "users"),
    [
        ("df['age'] *= 12", "df.loc[0, 'bmi'] = 0"),
        ("df['age'] *= 12", "df = df.head(1)"),
        ("df = df.copy()", "df['new'] = 1"),
        ("df = [df]", "df.append(1)"),
        ("del df", "df = 1"),
    ],
)
def test_undo_refuses_what_has_changed_since(one_session, agents, users):
    one_session.run(TABLE + "other = [1]")
    one_session.jk("exec", f"other.append(2); {agents}")
    one_session.run(users)
    state = one_session.value("repr(df), other")
    done = one_session.jk("undo")
    assert (done.returncode, "`df` changed after" in done.stderr) == (1, True)
    assert one_session.value("repr(df), other") == state
    assert one_session.jk("undo", "--force").returncode == 0
    assert one_session.value("df.age.tolist(), other") == ([1, 2], [1])


def test_several_runs_are_undone_together_or_not_at_all(one_session):
    one_session.run("a, b = [], []")
    first = one_session.jk("exec", "--json", "a.append(1)").json["msg_id"]
    one_session.jk("exec", "b.append(1); c = 1")
    one_session.run("a.append('mine')")
    assert one_session.jk("undo", first).returncode == 1
    assert one_session.value("a, b, c") == ([1, "mine"], [1], 1)


def test_what_the_user_made_from_the_result_keeps_its_values(session, client):
    session.run(TABLE + "import functools\nold = rows = [1]")
    session.run("class Fit:\n    best = functools.cached_property(lambda self: max(self.xs))")
    session.run("fit = Fit(); fit.xs = [1]")
    client.execute("df.loc[0, 'bmi'] = 9; rows = [2]; fit.xs.append(5)")
    session.run("later = df.reset_index(drop=True); old.append('mine'); fit.best; df")
    assert client.undo().ok
    state = "df.bmi.tolist(), later.bmi.tolist(), rows, fit.best"
    assert session.value(state) == ([3, 4], [9, 4], [1, "mine"], 1)


@pytest.mark.parametrize("dtype", ["str", "int64[pyarrow]", "Int64", "category", "float"])
def test_the_users_lazy_copies_keep_their_values(one_session, dtype):
    one_session.run(f"import pandas as pd; df = pd.DataFrame({{'a': [1, 2, 3]}}).astype({dtype!r})")
    one_session.jk("exec", "df.loc[0, 'a'] = df.loc[2, 'a']")
    one_session.run(
        "made = [df['a'], df.reset_index(drop=True)['a'], df[:2]['a'], pd.Index(df['a'])]\n"
        "made += [df.set_index('a').index, made[-1][:]]; made[3].is_unique"
    )
    assert one_session.jk("undo").returncode == 0
    state = "[int(x.tolist()[0]) for x in (df['a'], *made)], made[3].get_loc(made[3][1])"
    assert one_session.value(state) == ([1, 3, 3, 3, 3, 3, 3], 1)


@pytest.mark.full
def test_tensors_and_models(home):
    need(find_spec("torch") and find_spec("numpy"), "PyTorch and NumPy")
    state = "t.tolist(), t.requires_grad, t.is_leaf, w.grad, w._backward_hooks, "
    state += "[(p.dtype, p.grad) for p in net.parameters()]"
    with jk_cli.Kernel() as kernel:
        kernel.execute(
            "import torch; t = torch.ones(2); w = torch.ones(2, requires_grad=True)\n"
            "net = torch.nn.Linear(2, 1); net(t).backward(); loss = net(w * 2); inner = w * 2"
        )
        before = jk_cli.eval_expression(kernel, f"repr(({state}))").result_python
        for code, names in [
            ("t.mul_(w * 2)", {"t"}),
            ("w.register_hook(print)", {"w"}),
            ("net.double()", {"net"}),
            ("loss.backward()", {"w", "net"}),
        ]:
            result = kernel.execute(f"{code};")
            assert (set(changes(result)), result.undoable) == (names, True), code
            assert jk_cli.undo(kernel).ok, code
            assert jk_cli.eval_expression(kernel, f"repr(({state}))").result_python == before
        assert result.unchecked == ["loss"]
        assert not kernel.execute("inner.mul_(2);").undoable


def test_buffers_and_hidden_files_are_not_held(one_session, home):
    one_session.run(
        "import csv, mmap, numpy as np\n"
        "def lines():\n    with open('g.txt', 'w') as f: f.write('g'); yield\n"
        "steps = lines(); next(steps); rows = csv.writer(open('w.csv', 'w')); rows.writerow('w')\n"
        "memory, raw = mmap.mmap(-1, 8), bytearray(8); cfg = {'n': 1, 'logs': {}}\n"
        "a, b = np.frombuffer(memory, 'u1'), {'view': np.frombuffer(raw, 'u1')}"
    )
    with one_session.connect() as client:
        closed = client.execute("del steps, rows; open('g.txt').read() + open('w.csv').read()")
        assert (closed.result_python, closed.undoable) == ("gw\n", False)
        assert client.execute("a[0] = 1").unchecked == ["a"]
        one_session.run("del a; memory.close()")
        assert client.execute("del b['view']; raw.append(1)").ok
        for path, place in (("one", "cfg['logs']"), ("two", "cfg")):
            client.execute("cfg['n'] += 1")
            one_session.run(f"{place}['file'] = open('{path}', 'w'); {place}['file'].write('c');")
            one_session.run(f"del {place}")
            assert (home / path).read_text() == "c"


def test_a_run_with_nothing_to_take_back_is_not_marked_as_undone(one_session):
    one_session.jk("exec", "import sqlite3; n = 1")
    one_session.jk("exec", "con = sqlite3.connect('db')")
    done = one_session.jk("undo")
    assert (done.returncode, "`con` must stay" in done.stderr) == (1, True)
    assert "undone" not in one_session.jk("log").stdout.replace("Nothing was undone", "")
    assert (one_session.jk("undo").returncode, one_session.value("'n' in dir()")) == (0, False)


def test_a_look_at_something_too_large_does_not_block_undo(one_session):
    one_session.run("records = [{'n': [n]} for n in range(10 ** 5)]")
    one_session.jk("exec", "earlier = 1")
    look = one_session.jk("exec", "--json", "print(records[0])", env={"JK_UNDO_SECONDS": "0.05"})
    assert (look.json["unchecked"], look.json["warnings"]) == (["records"], [])
    assert one_session.jk("undo").returncode == 0
    assert one_session.value("'earlier' in dir()") is False


BIG = """
import types, weakref, numpy as np, pandas as pd, polars as pl, scipy.spatial
def big(): return np.ones(5 * 10 ** 6)
def texts(): return [f'{n:>10000}' for n in range(4000)]
"""


def test_memory_that_is_held_is_counted(one_session):
    one_session.run(BIG)
    with one_session.connect() as client:
        for make, drop, megabytes in [
            ("{'a': big()}", "x.clear()", 40),
            ("{'a': big(), 'b': big()}", "del x['a']", 40),
            ("types.SimpleNamespace(raw=big())", "x.raw = None", 40),
            ("pd.DataFrame({'a': big(), 'b': np.int8(1)})", "del x['a']", 40),
            ("scipy.spatial.cKDTree(big().reshape(-1, 1000))", "del x", 40),
            ("texts()", "del x", 40),
            ("texts()", "x[:] = [text + 'a' for text in x]", 40),
            ("pd.DataFrame({'a': texts()}, dtype=object)", "del x", 40),
            ("{'a': 'a' * 40_000_000}", "del x['a']", 40),
            ("texts()", "x.insert(0, 'a')", 0),
            ("texts()", "x = x[::-1]", 0),
            ("{'a': big()}; other = x['a']", "x.clear()", 0),
        ]:
            one_session.run(f"x = {make}")
            told = re.findall(r"holds (\d+) MB", str(client.execute(drop).warnings))
            assert sum(map(int, told)) == pytest.approx(megabytes, abs=3), (make, drop)
            client.undo(forget=True)
        one_session.run("x = pl.DataFrame({'a': big()}).lazy()")
        assert client.execute("x = x.head()").warnings == []
        assert "cannot tell how much" in client.execute("del x").warnings[0]


def test_what_the_user_drops_from_inside_a_variable_is_freed(one_session):
    one_session.run(BIG + "x = {'a': big(), 'b': big()}; watch = weakref.ref(x['a'])")
    one_session.jk("exec", "x['n'] = 1")
    one_session.run("alias = x['b']")
    one_session.run("del alias")
    assert one_session.jk("undo").returncode == 0
    one_session.jk("exec", "x['n'] = 1")
    one_session.run("del x['a']")
    assert one_session.value("watch() is None") is True
    one_session.run("x = texts()")
    one_session.jk("exec", "x.append('a')")
    one_session.run("x.clear()")
    assert "Freed 0 " in one_session.jk("undo", "--forget").stdout


def test_resources_are_left_alone_and_never_kept_open(one_session, home):
    one_session.run(
        "import logging, sqlite3, tempfile, threading\n"
        "log = open('log.txt', 'w'); log.write('a'); folder = tempfile.TemporaryDirectory()\n"
        "path = folder.name; steps = iter([1, 2]); logger = logging.getLogger('mine')\n"
        "job = {'out': open('out.txt', 'w'), 'rate': 1, 'lock': threading.Lock()}"
    )
    with one_session.connect() as client:
        closed = client.execute("log = folder = None; open('log.txt').read()")
        assert (closed.result_python, closed.undoable) == ("a", False)
        assert one_session.value("__import__('os').path.exists(path)") is False
        opened = client.execute("con = sqlite3.connect('db'); n = next(steps); logger.setLevel(5)")
        assert (opened.unchecked, opened.undoable) == (["logger", "steps"], False)
        assert "Not taken back: con." in one_session.jk("undo").stdout
        assert one_session.value("con.execute('select 1').fetchall(), 'n' in dir()") == (
            [(1,)],
            False,
        )
        assert changes(client.execute("job['rate'] = 2; job['out'].write('b')")) == {
            "job": "modified"
        }
        assert client.undo().ok
        assert one_session.value("job['rate']") == 1
        client.execute("job['rate'] = 3")
    one_session.run("del job['out']")
    assert (home / "out.txt").read_text() == "b"


def test_a_mapped_file_is_reported_but_not_written_back(one_session):
    one_session.run("import numpy as np; mapped = np.memmap('m', 'u1', 'w+', shape=2)")
    result = one_session.jk("exec", "--json", "mapped[0] = 7").json
    assert (result["changes"][0]["change"], result["undoable"]) == ("modified", False)
    assert one_session.jk("undo").returncode == 1
    assert one_session.value("mapped.tolist()") == [7, 0]


def test_over_the_budget_the_code_runs_and_says_that_it_cannot_be_undone(one_session):
    one_session.run(
        "import numpy as np; big = np.zeros(10 ** 6); many = [[n] for n in range(10 ** 5)]"
    )
    one_session.jk("exec", "earlier = 1")
    result = one_session.jk("exec", "--json", "big += 1", env={"JK_UNDO_MB": "1"}).json
    assert (result["changes"][0]["change"], result["undoable"]) == ("modified", False)
    assert "cannot be undone" in result["warnings"][0]
    assert "no copy of `big`" in one_session.jk("undo").stderr
    code = "many[5].append(1)"
    result = one_session.jk("exec", "--json", code, env={"JK_UNDO_SECONDS": "0.01"}).json
    assert (result["unchecked"], result["undoable"]) == (["many"], False)
    assert one_session.value("float(big[0]), many[5], earlier") == (1, [5, 1], 1)


def test_memory_is_freed_or_accounted_for(one_session):
    def megabytes():
        return psutil.Process(one_session.pid).memory_info().rss / 1e6

    one_session.run("import numpy as np")
    one_session.jk("exec", "1")
    empty = megabytes()
    one_session.jk("exec", "big = np.ones(25 * 10 ** 6)")
    assert "holds 200 MB" in one_session.jk("exec", "del big").stderr
    assert "Freed 200 MB" in one_session.jk("undo", "--forget").stdout
    assert megabytes() - empty < 50
    one_session.jk("exec", "big = np.ones(25 * 10 ** 6)")
    one_session.jk("exec", "big *= 2")
    one_session.run("del big")
    assert megabytes() - empty < 50
    one_session.run("big = np.ones(25 * 10 ** 6)")
    one_session.jk("exec", "del big", env={"JK_UNDO_MB": "100"})
    assert megabytes() - empty < 50


def test_what_the_agent_made_is_freed_when_it_is_too_large_to_keep(one_session):
    one_session.jk("exec", "import numpy as np, weakref; big = np.ones(10 ** 7)")
    one_session.run("watch = weakref.ref(big)")
    assert "cannot be undone" in one_session.jk("exec", "del big", env={"JK_UNDO_MB": "9"}).stderr
    assert one_session.value("watch() is None") is True


def test_a_fault_in_the_receipt_does_not_keep_the_code_from_running(one_session):
    one_session.jk("eval", "1")
    one_session.run(
        "import sys\n"
        "next(m for n, m in sys.modules.items() if n.endswith('.receipts')).Reach = None"
    )
    result = one_session.jk("exec", "--json", "x = 1; x").json
    assert (result["result_python"], result["undoable"]) == (1, False)
    assert "could not check" in result["warnings"][0]


def test_an_array_can_still_be_resized(one_session):
    one_session.run("import numpy as np; a = np.zeros(2)")
    for code in ("a[0] = 1", "a.resize(3)", "a[1] = 1"):
        assert one_session.jk("exec", code).returncode == 0
    one_session.run("a.resize(4)")
    assert one_session.value("a.tolist()") == [1, 1, 0, 0]


def test_data_in_the_users_own_module(one_session, home):
    (home / "config.py").write_text("scale = 1\nseen = []\ndef note(): seen.append(scale)")
    one_session.run("from config import note")
    assert one_session.jk("exec", "note()").stderr == "config: attribute seen modified\n"
    one_session.jk("undo")
    assert one_session.value("note.__globals__['seen']") == []


GRAPH = """
import collections, numpy as np, types
class Thing: pass
class Tagged(list): __slots__ = ("tag",)
MAKERS = [list, dict, set, Thing, Tagged, collections.deque, collections.OrderedDict,
          lambda: np.zeros(3), lambda: np.array([None] * 3), lambda: bytearray(3)]
def edit(nodes, a, b, how):
    target, other = nodes[a % len(nodes)], (nodes[b % len(nodes)], b, (b, nodes[0]))[how % 3]
    if how > 8:
        nodes.append(target[1:] if type(target) is np.ndarray else MAKERS[b % len(MAKERS)]())
    elif isinstance(target, (np.ndarray, bytearray)):
        if len(target):
            target[b % len(target)] = other if getattr(target, "dtype", 0) == object else b
    elif isinstance(target, Thing) or (isinstance(target, Tagged) and how > 5):
        setattr(target, "tag" if isinstance(target, Tagged) else f"a{b % 3}", other)
    elif how > 6:
        target.clear()
    elif isinstance(target, dict):
        target.pop(b % 3, None); target[b % 3] = other
    elif isinstance(target, set):
        target ^= {b}
    else:
        target.insert(b % 2, other)
def picture(nodes):
    name = lambda x: x if isinstance(x, (int, float, str, type(None))) else id(x)
    def parts(x):
        pairs = x.items() if isinstance(x, dict) else None
        pairs = sorted(vars(x).items()) if type(x) is Thing else pairs
        items = sorted(x) if type(x) is set else x.tolist() if type(x) is np.ndarray else x
        flat = [y for pair in pairs for y in pair] if pairs is not None else list(items)
        return [name(y) for y in [*flat, getattr(x, "tag", None)]]
    return [(id(x), parts(x)) for x in nodes]
"""
edits = st.lists(st.tuples(*[st.integers(0, 11)] * 3), min_size=1, max_size=12)


def test_any_edits_of_any_graph_are_undone(one_session):
    one_session.run(GRAPH)
    with one_session.connect() as client:

        @settings(max_examples=80, suppress_health_check=list(HealthCheck))
        @given(edits, st.lists(edits, min_size=1, max_size=3))
        def check(building, runs):
            one_session.run(f"nodes = [m() for m in MAKERS]\nfor e in {building}: edit(nodes, *e)")
            pictures = [one_session.value("picture(nodes)")]
            for run in runs:
                result = client.execute(f"[edit(nodes, *e) for e in {run}];")
                now = one_session.value("picture(nodes)")
                assert result.ok, result.traceback
                assert now == pictures[-1] or "nodes" in changes(result)
                pictures += [now] if result.changes else []
            for expected in pictures[-2::-1]:
                assert client.undo().ok
                assert one_session.value("picture(nodes)") == expected

        check()


def test_a_later_change_to_a_large_array_is_noticed(one_session):
    one_session.run("import numpy as np; large = np.zeros(6_000_000)")
    with one_session.connect() as client:
        assert client.execute("large[0] = 1").undoable
        one_session.run("large[-1] = 2")
        assert "changed after" in client.undo().evalue
        one_session.run("large[-1] = 0")
        assert client.undo().ok and one_session.value("int(large.sum())") == 0


LOADERS = """
import functools, pandas as pd
class Loader:
    def __init__(self): self._cache, self.label = {}, "a"
    def __call__(self, key): return self._cache.setdefault(key, pd.DataFrame({"a": [1.0, None]}))
def read(key): return pd.DataFrame({"a": [1.0, None]})
"""


@pytest.mark.parametrize(
    "make", ["Loader()", "functools.lru_cache(read)", "functools.lru_cache(None)(read)"]
)
def test_an_edit_to_what_a_cache_holds_is_a_change(session, client, make):
    session.run(f"{LOADERS}load = {make}; load('r');")
    for edit in ("load('r').dropna(inplace=True)", "t = load('r'); t['a'] *= 100"):
        assert "load" in changes(client.execute(edit))
        assert client.undo().ok
        assert session.value("len(load('r')), float(load('r').a[0])") == (2, 1)


def test_filling_a_cache_is_a_change_only_with_an_edit(one_session):
    one_session.run(f"{LOADERS}load = Loader(); load('r');")
    with one_session.connect() as client:
        assert client.execute("load('new').shape").changes == []
        assert "load" in changes(client.execute("load('newer')['a'] = 0")) and client.undo().ok
        assert one_session.value("list(load._cache)") == ["r", "new"]
        client.execute("load.label = 'b'")
        one_session.run("load('r')['note'] = 'mine'")
        assert "changed after" in client.undo().evalue


def test_undo_stops_once_at_a_run_that_it_could_not_check(one_session):
    one_session.run(f"{TABLE}rows = iter([1, 2])")
    with one_session.connect() as client:
        client.execute("df['c'] = 1")
        assert client.execute("next(rows)").undoable is False
        assert "`rows` must stay" in client.undo().evalue
        assert one_session.value("'c' in df")
        assert client.undo().ok and not one_session.value("'c' in df")


def test_undo_closes_a_figure_that_the_run_opened(one_session):
    one_session.run(
        "import matplotlib.pyplot as plt; plt.switch_backend('agg'); mine = plt.figure()"
    )
    with one_session.connect() as client:
        client.execute("fig, ax = plt.subplots()")
        assert client.undo().ok
    assert one_session.value("plt.get_fignums(), plt.gcf() is mine") == ([1], True)


def test_the_working_folder_goes_back_and_settings_are_named(session, client):
    session.run("import os, pandas as pd; os.mkdir('inner'); start = os.getcwd()")
    for code in ("os.chdir('inner'); n = 1", "%cd inner"):
        assert "cwd" in changes(client.execute(code))
        assert client.undo().ok and session.value("os.getcwd() == start")
        assert client.get_history().result_python[-1]["undone"]
    assert "agent, undone:" in session.jk("history").stdout
    code = "import sys; sys.path.append('lib'); pd.set_option('display.width', 99)"
    assert client.execute(code).unchecked == ["pd.set_option", "sys.path"]


def test_earlier_values_stay_out_of_every_file(one_session, home):
    one_session.run("rows = ['se' + 'cret'] * 1_000_000")
    assert one_session.jk("exec", "--json", "rows.clear()").json["undoable"]
    kernel = psutil.Process(one_session.pid)
    files = [*home.rglob("*"), *(Path(file.path) for file in kernel.open_files())]
    assert not any(b"secret" in file.read_bytes() for file in files if file.is_file())


@pytest.mark.parametrize(
    "make, look",
    [
        ("df.groupby('n')", "kept.age.sum()"),
        ("Fit(df)", "kept.mean"),
        ("functools.lru_cache(lambda: df.age.sum())", "kept()"),
    ],
)
def test_results_that_were_cached_from_undone_data_are_named(one_session, make, look):
    one_session.run(
        f"{TABLE}import functools\nclass Fit:\n    def __init__(self, df): self.df = df\n"
        "    @functools.cached_property\n    def mean(self): return self.df.age.mean()\n"
        f"kept, other = {make}, Fit(df.copy())"
    )
    with one_session.connect() as client:
        client.execute("df['age'] *= 12")
        assert client.undo().warnings == []
        client.execute("df['age'] *= 12")
        client.eval_expression(f"{look}, other.mean")
        assert any(w.startswith("`kept` may still keep") for w in client.undo().warnings)


def test_an_image_on_the_same_memory_and_captured_output(one_session):
    one_session.run("import numpy as np; from PIL import Image; u = np.zeros((2, 2), 'u1'); c = 1")
    with one_session.connect() as client:
        assert client.execute("%%capture c\nprint(1)").undoable and client.undo().ok
        client.execute("u += 5")
        one_session.run("image = Image.fromarray(u)")
        assert "could change `image` too" in client.undo().evalue
        one_session.run("import xarray; ds = xarray.Dataset({'t': ('x', [1])}, {'x': [5]})")
        assert client.execute("ds['t'] = ds.t + 1").changes[0]["detail"] == "variable t"


def test_a_value_that_the_user_has_adopted_stays(one_session):
    with one_session.connect() as client:
        client.execute("n = 5")
        one_session.run("n = 5")
        assert "`n` changed after" in client.undo().evalue
