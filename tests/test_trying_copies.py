"""Copies behave as the originals do, and the spare interpreter is never out of date."""

import psutil
import pytest

from jk_cli import InvalidRequest
from support.shell import eventually


@pytest.fixture(autouse=True)
def on_copies(home, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")


@pytest.fixture(params=["ipykernel7", "python3.8"])
def session(request, start_session):
    return start_session(request.param)


def assert_answers_as_exec(client, code):
    tried, executed = client.try_code(code), client.execute(code)
    assert executed.ok, executed.traceback
    assert (tried.isolation, tried.traceback, tried.stdout) == ("copies", [], executed.stdout)


ARRAYS = """
import numpy as np, pandas as pd
df = pd.DataFrame({"a": [1.0, 2, 3], "s": list("xyz")}); part = df[:]; column = df["a"]
base = np.arange(6.0).reshape(3, 2); wrapper = pd.DataFrame(base, copy=False)
windows = np.lib.stride_tricks.sliding_window_view(base.ravel(), 2)
objects = np.array([[1, "a"], [None, 2.5]], dtype=object); first = objects[:, 0]
turned = np.ones_like(np.zeros((2, 3, 4)).transpose(1, 2, 0)); plane = turned[1]
days = np.arange(3).astype("M8[D]"); later = days[1:]
raw = bytearray(2); over_raw = np.frombuffer(raw, "u1"); fixed = np.frombuffer(b"ab", "u1")
records = np.rec.array([(1, 2.0)], names="p,q"); p = records.p; row = records[0]
matrix, scalar, empty = np.matrix([[1, 2]]), np.array(3), np.zeros((0, 3))
"""
ARRAYS_IN_USE = """
part.iloc[0, 0] = 9; column.iloc[1] = 7; print(df, part, column)
base[0, 0] = 5; print(wrapper, windows, windows.flags.writeable)
first[0] = 4; plane += 1; later[0] = 9; over_raw[0] = 3; p += 1; row.q = 8
print(objects, turned.sum(), turned.strides, plane.base is turned, days, raw, records)
print(fixed, fixed.flags.writeable, matrix * matrix.T, repr(scalar), empty.shape)
"""
DEFINITIONS = """
import abc, collections, dataclasses, enum, functools, logging, sys, typing, weakref
import pandas as pd
k = 1
@functools.lru_cache(8)
def bounded(n, m=0): return [n * k + m]
@functools.lru_cache(None)
def unbounded(n): return n * k
bounded(1); bounded(2, m=3); unbounded(5); unbounded((1, 2)); k = 100
class Planet(enum.Enum):
    EARTH = 6, 5
    def __init__(self, radius, mass): self.radius = radius
T = typing.TypeVar("T")
class Box(typing.Generic[T]):
    def __init__(self, value: T): self.value = value
    @functools.cached_property
    def twice(self): return self.value * 2
    def __getstate__(self): return {}
box = Box[int](2); weak = weakref.ref(box)
Point = collections.namedtuple("Point", "x y"); point = Point(1, 2)
registry = []
class Base(abc.ABC):
    def __init_subclass__(cls): registry.append(cls.__name__)
    @abc.abstractmethod
    def f(self): return 1
class Derived(Base):
    def f(self): return super().f() + 1
@dataclasses.dataclass(frozen=True)
class Key:
    x: int = 1
by_key = {Key(): 1}; keys = by_key.keys()
class Failure(ValueError):
    def __init__(self, a, b): super().__init__(a); self.b = b
failure = Failure(1, 2)
class Settings(dict):
    def __init__(self): self.__dict__ = self
settings = Settings()
@functools.singledispatch
def kind(x): return "any"
kind.register(int, lambda x: "int")
pd.DataFrame.scaled = lambda table: len(table) * k
logging.basicConfig(level="INFO", format="%(message)s!", stream=sys.stdout, force=True)
with open("out.txt", "w") as closed: pass
"""
DEFINITIONS_IN_USE = """
print(bounded(1), bounded(2, m=3), bounded(3), unbounded(5), unbounded((1, 2)), unbounded(6))
print(Planet((6, 5)).radius, box.twice, weak() is box, point._replace(x=3))
class Third(Derived): pass
print(registry, Third().f(), Base.__abstractmethods__, by_key[Key()], dataclasses.asdict(Key()))
by_key[2] = 2; settings.a = 1; print(keys, settings, repr(failure), failure.b, kind(1), kind(""))
logging.info(pd.DataFrame([1]).scaled()); print(closed.closed, closed.name)
print([name for name, value in globals().items() if isinstance(value, Point)])
"""


def test_arrays_and_tables_share_memory_as_they_did(session, client):
    session.run(ARRAYS)
    assert_answers_as_exec(client, ARRAYS_IN_USE)


def test_functions_classes_and_objects_are_as_they_were(session, client):
    session.run(DEFINITIONS)
    assert_answers_as_exec(client, DEFINITIONS_IN_USE)


def test_astropy_tables_keep_their_links_and_settings_of_polars_are_named(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(
        "import numpy as np, polars as pl, astropy.units as u\n"
        "from astropy.table import QTable, Table\n"
        "t = Table({'a': [3, 1, 2]}); part = t[:2]; row = t[2]\n"
        "indexed = t.copy(); indexed.add_index('a'); column = indexed['a']\n"
        "grouped = Table({'k': [1, 1, 2], 'v': [1.0, 2, 3]}).group_by('k')\n"
        "q = QTable({'d': [1, 2] * u.m, 'm': np.ma.array([1, 2], mask=[0, 1])}); top = q[:1]\n"
        "from astropy.time import Time; q['at'] = Time(['2020-01-01', '2021-01-01'])\n"
        "q['d'].info.format = '.2f'; shown = str(q), str(t); pl.set_random_seed(3)"
    )
    with session.connect() as client:
        assert_answers_as_exec(
            client,
            "part['a'][0] = 9; row['a'] = 7; column[0] = 8; top['d'][0] = 1 * u.km\n"
            "print(t, indexed, indexed.loc[8], q, grouped.groups.aggregate(np.sum))\n"
            "print(grouped['v'].groups.aggregate(np.sum), column.info.parent_table is indexed)\n"
            "t['a'].name = 'b'; q['d'].info.name = 'e'; q.add_row(q[0]); indexed.add_row([0])\n"
            "print(t, q, indexed.iloc[0])",
        )
        assert "pl.set_random_seed(3)" in client.try_code("pl.Series([1]).sample()").warnings[0]


def test_warning_filters_reach_late_imports_and_workers(one_session):
    one_session.run(
        "import builtins, warnings, numpy as np; builtins.library = 'num' + 'py'\n"
        "warnings.simplefilter('error', np.exceptions.ComplexWarning)"
    )
    with one_session.connect() as client:
        late = client.try_code("__import__(library).array([1j]).astype(float)")
        assert late.ename == "ComplexWarning"
        # scikit-learn sends them to its workers.
        assert client.try_code("import pickle; pickle.dumps(warnings.filters);").ok


def test_what_cannot_be_copied_or_was_not_is_refused_by_name(one_session):
    one_session.run(
        "import numpy as np, pandas as pd, sys; n = 1; names = {'a', 'b'}\n"
        "class Client:\n"
        "    def __init__(self): self.rows = (row for row in 'ab')\n"
        "    def __getstate__(self): return {'rows': None}\n"
        "client = Client(); np.mine = [1]\n"
        "get_ipython().register_magic_function(lambda line: 1, magic_name='mine')"
    )
    with one_session.connect() as client:
        for name, code in {
            "`client`": "client.rows",
            "`numpy.mine`": "np.mine",
            "`n`": "sys._getframe().f_builtins['ev' + 'al']('n + 1')",
        }.items():
            with pytest.raises(InvalidRequest, match=name):
                client.try_code(code)
        one_session.run("del client")
        with pytest.raises(InvalidRequest, match="`%mine`"):
            client.try_code("%mine")
        assert "another order" in client.try_code("list(names)").warnings[0]


def test_copying_takes_none_of_the_kernels_memory_and_too_much_is_refused(one_session):
    untouched = int(psutil.virtual_memory().available * 0.95)
    one_session.run(
        "import numpy as np, resource; big = np.ones(25_000_000)\n"
        f"mapped = np.memmap('m', 'u1', 'w+', shape=10**9); huge = np.empty({untouched}, 'u1')\n"
        "def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000"
    )
    before = one_session.value("peak()")
    with one_session.connect() as client:
        result = client.try_code("mapped[0] = 1; int(big.sum()), mapped.shape")
        assert result.result_python == (25_000_000, (10**9,))
        assert "`mapped`" in result.warnings[0]
        with pytest.raises(InvalidRequest, match=r"`huge` \(copies need"):
            client.try_code("huge[0]")
    assert one_session.value("peak()") - before < 60
    assert one_session.value("int(mapped[0])") == 0


def test_the_spare_is_used_only_while_it_is_up_to_date(one_session, home):
    kernel = psutil.Process(one_session.pid)
    (home / "sub").mkdir()
    (home / "sub" / "late.py").write_text("value = 1")
    one_session.run("import os, sys")
    with one_session.connect() as client:
        assert client.try_code("os.environ['MARK'] = 'left by a trial'").ok
        (spare,) = kernel.children()
        assert client.try_code("os.getpid(), os.getenv('MARK')").result_python == (spare.pid, None)
        for change, code, value in (
            ("os.environ['MARK'] = 'new'", "os.environ['MARK']", "new"),
            ("sys.path.append(os.path.abspath('sub'))", "import late; late.value", 1),
            ("open('sub/late.py', 'w').write('value = 22')", "import late; late.value", 22),
            ("os.chdir('sub')", "os.path.basename(os.getcwd())", "sub"),
        ):
            one_session.run(change)
            assert client.try_code(code).result_python == value
        (spare,) = kernel.children()
        spare.kill()
        eventually(lambda: spare.status() == "zombie")
        assert client.try_code("1").ok


def test_the_spare_ends_when_idle_and_with_its_kernel(one_session):
    kernel = psutil.Process(one_session.pid)
    copies = "next(m for n, m in __import__('sys').modules.items() if n.endswith('trial.copies'))"
    one_session.jk("vars")
    one_session.run(f"{copies}.SPARE_SECONDS = 0.1")
    assert one_session.jk("try", "1").returncode == 0
    eventually(lambda: not kernel.children())
    one_session.run(f"{copies}.SPARE_SECONDS = 600")
    one_session.jk("try", "1")
    (spare,) = kernel.children()
    kernel.kill()
    eventually(lambda: not spare.is_running() or spare.status() == "zombie")


STATE = """
import abc, argparse, csv, decimal, logging, math, weakref
import matplotlib as mpl, numpy as np
gaps = [np.nan, math.nan, float("nan")]; gap = gaps[2]
context = decimal.getcontext(); csv.register_dialect("bars", delimiter="|")
logging.addLevelName(25, "NOTE")
mpl.colormaps.register(mpl.colors.ListedColormap(["r", "b"], name="mine"))
mpl.colors.get_named_colors_mapping()["b"] = "#123456"
class Number(abc.ABC): pass
Number.register(int)
class Node: pass
node = Node(); weak = weakref.ref(node); by_name = weakref.WeakValueDictionary(a=node)
parser = argparse.ArgumentParser()
"""
STATE_IN_USE = """
print([gaps.index(x) for x in (np.nan, math.nan, gap)], parser.parse_args([]))
context.prec = 3; print(decimal.Decimal(1) / 3, list(csv.reader(["a|b"], "bars")))
print(logging.getLevelName(25), mpl.colormaps["mine"].N, mpl.colors.to_hex("b"))
print(isinstance(1, Number), weak() is None, len(by_name))
"""


def test_identities_and_registrations_come_along(session, client):
    session.run(STATE)
    assert_answers_as_exec(client, STATE_IN_USE)


UNFAITHFUL = """
import ctypes, io, logging, pickle, weakref, pandas as pd
class Base: pass
class Derived(Base): pass
node = Derived(); labels = {id(node): "a"}; blob = pickle.dumps(node)
class Key:
    def __init__(self, name): self.code = hash(name)
    def __hash__(self): return self.code
keyed = {Key("a"): 1}
raw = bytearray(4); number = ctypes.c_int.from_buffer(raw)
df = pd.DataFrame({"a": [1]}); df.note = notes = []
text = io.StringIO(); logging.getLogger("kept").addHandler(logging.StreamHandler(text))
closer = weakref.finalize(node, int, "7")
"""


def test_what_a_copy_would_get_wrong_is_refused_by_name(session, client):
    session.run(UNFAITHFUL)
    for name, code in {
        "labels": "labels.get(id(node))",
        "keyed": "Key('a') in keyed",
        "Base": "Base.__subclasses__()",
        "Derived": "pickle.loads(blob)",
        "number": "number.value = 7; raw",
        "notes": "notes.append(1); vars(df)",
        "df.note": "getattr(df, 'note', None)",
        "kept": "logging.getLogger('kept').error('!'); text.getvalue()",
        "closer": "closer()",
    }.items():
        with pytest.raises(InvalidRequest, match=f"`{name}`"):
            client.try_code(code)
    assert_answers_as_exec(client, "print(id(df) > 0, df.a.sum())")


def test_what_may_differ_on_copies_comes_with_a_warning(session, client, home):
    (home / "setup.py").write_text("import calendar\ncalendar.setfirstweekday(6)\n")
    session.run("%run setup.py")
    session.run(
        "import mimetypes, sqlite3; sqlite3.register_adapter(complex, str)\n"
        "mimetypes.inited = True\n"
        "config = {'genes': {'a', 'b'}}; plain = {1, 2}\n"
        "class Gene: pass\n"
        "get_ipython().display_formatter.formatters['text/html'].for_type(Gene, lambda g: 'g')"
    )
    for code, doubt in {
        "list(config['genes'])": "set in `config`",
        "calendar.firstweekday()": "`calendar.setfirstweekday(6)`",
        "sqlite3.paramstyle": "`sqlite3.register_adapter(complex, str)`",
        "mimetypes.knownfiles": "`mimetypes.inited = True`",
        "Gene();": "`Gene`",
    }.items():
        assert [doubt in warning for warning in client.try_code(code).warnings] == [True]
    assert client.try_code("calendar.setfirstweekday(6); list(plain)").warnings == []


@pytest.mark.full
def test_a_formula_model_predicts_from_what_it_was_fitted_to(start_session, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")
    session = start_session("ipykernel7-zoo")
    session.run(
        "import numpy as np, pandas as pd, statsmodels.formula.api as smf\n"
        "df = pd.DataFrame({'g': list('abc') * 7, 'x': np.arange(1.0, 22)}); df['y'] = df.x**1.5\n"
        "def half(x): return x / 2\n"
        "terms = 'g + center(x)', 'bs(x, df=4)', 'half(x) + np.log(x)', 'C(g, Sum) * x'\n"
        "fits, new = [smf.ols(f'y ~ {term}', df).fit() for term in terms], df.head(3).copy()\n"
        "df['g'] = pd.Categorical(df.g, list('cab')); df['x'] /= 10"
    )
    code = "[fit.predict(new).tolist() for fit in fits]"
    with session.connect() as client:
        assert client.try_code(code).result_python == session.value(code)
