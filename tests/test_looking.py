"""Listings run no code that jk does not know, and other reads run it only when that is safe."""

from contextlib import suppress

import psutil
import pytest

import jk_cli
from jk_cli.guest.inspect.masking import is_secret_name, mask_text
from support.shell import jk

# Every method of these notes that it was called.
TRIPWIRES = """
import collections, dataclasses, datetime, enum, pathlib, threading, types
import numpy as np, pandas as pd
tripped = []
METHODS = '''__repr__ __str__ __format__ __len__ __iter__ __getitem__ __contains__ __getattr__
    __getattribute__ __bool__ __eq__ __hash__ __dir__ __deepcopy__ __reduce_ex__ items keys'''
armed = False
def wired(base, meta=type):
    def wire(name):
        def method(self, *args):
            if armed:
                tripped.append((base.__name__, name, threading.current_thread().name))
            inherited = getattr(base, name, None)
            if inherited is None:
                raise (AttributeError if name == "__getattr__" else TypeError)(name)
            return inherited(self, *args)
        return method
    names = [n for n in METHODS.split() if hasattr(base, n) or n == "__getattr__"]
    body = {name: wire(name) for name in names}
    if base is object:
        note = lambda name: property(lambda self: armed and tripped.append(name))
        body.update({name: note(name) for name in ("__dict__", "__class__", "shape")})
    return meta("Wired", (base,), body)
odd = wired(object)(); odd.size = 3
of_odd_class = wired(object, wired(type))()
OddClass = type(of_odd_class)
containers = [wired(base)([(1, 2)]) for base in (list, tuple, dict, set, collections.deque)]
scalars = [wired(base)("1") for base in (str, int, float, type(pathlib.Path()))]
array = np.arange(3).view(wired(np.ndarray))
table = wired(pd.DataFrame)({"a": [1, 2]})
holder = {"odd": odd, odd: [odd, (odd,)]}
cells = pd.DataFrame({"a": [odd, odd]}); column = cells["a"]
cells.attrs["odd"] = column.attrs["odd"] = odd
objects = np.array([None, None]); objects[0] = odd
proxy = types.MappingProxyType(containers[2]); error = KeyError(odd)
when = datetime.datetime(2020, 1, 2, tzinfo=wired(datetime.tzinfo)())
def defaults(x=odd): ...
def fail(inner=odd, table=table): raise KeyError(odd)
"""


def lines_by_name(session):
    return dict(line.split(": ", 1) for line in session.jk("vars").stdout.splitlines())


def test_listings_run_no_foreign_code(session, client):
    session.run(TRIPWIRES)
    session.run("fail()", status="error")
    session.run("armed = True")

    def look():
        listed = client.list_variables(include_private=True).result_python
        assert [entry for entry in listed if "could not be read" in entry["repr"]] == []
        assert client.get_context().result_python["last_error"]["ename"] == "KeyError"
        report = client.get_history(error=True).result_python
        assert [entry["name"] for entry in report["variables"]][:2] == ["inner", "table"]
        return {entry["name"]: entry["repr"] for entry in listed}

    shown = look()
    with session.busy():
        assert look() == shown
    assert client.execute("x = [odd, holder, table, array]; del error").ok
    assert session.value("tripped") == []
    assert (shown["odd"], shown["table"], shown["array"]) == (
        "Wired(size=3)",
        "a: int64",
        "[0, 1, 2]",
    )


def test_foreign_code_runs_only_on_a_free_main_thread(session, client, home):
    session.run(TRIPWIRES + "armed = True; cfg = types.SimpleNamespace(rate=0.1, odd=odd)")
    client.eval_expression("1")
    names = (
        "odd odd.size of_odd_class holder containers scalars[0] array table table.a cells objects"
    )
    with session.busy():
        for name in (*names.split(), "containers[0][0]", "cfg", "proxy", "when", "column.values"):
            with pytest.raises(jk_cli.InvalidRequest, match="not safe while a cell"):
                client.get_variable(name)
        with pytest.raises(jk_cli.InvalidRequest, match="not safe while a cell"):
            client.export("cells", home / "cells.csv")
        assert client.get_variable("cfg.rate").result_python == 0.1
        assert client.get_variable("cells.shape").result_python == (2, 1)
        assert client.describe("odd").result_python["attributes"][0]["repr"] == "3"
        assert client.describe("array").result_python["statistics"]["max"] == 2
    assert session.value("tripped") == []
    assert client.get_variable("odd.size").result_python == 3
    assert set(session.value("[thread for _, _, thread in tripped]")) == {"MainThread"}


def test_foreign_categories_and_names_are_not_printed_beside_a_cell(one_session):
    one_session.run(
        TRIPWIRES + "import xarray as xr\n"
        "kinds = pd.Series(pd.Categorical([odd])); bare = kinds.array; dtype = kinds.dtype\n"
        "by_kind = pd.DataFrame({'a': [1]}, pd.CategoricalIndex(bare))\n"
        "keyed = xr.Dataset({odd: ('x', [1])}); named = xr.DataArray([1], name=odd)\n"
        "along = xr.DataArray([1], dims=[odd])"
    )
    with one_session.connect() as client:
        client.eval_expression("1")
        one_session.run("armed = True")
        with one_session.busy():
            assert client.list_variables().ok
            for name in ("kinds", "bare", "dtype", "by_kind", "keyed", "named", "along"):
                with pytest.raises(jk_cli.InvalidRequest, match="not safe while a cell"):
                    client.get_variable(name)
                with suppress(jk_cli.InvalidRequest):
                    client.describe(name)
    assert one_session.value("tripped") == []


def test_masked_items_are_not_shown_as_numbers(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(
        "import numpy as np; from astropy.utils.masked import Masked\n"
        "a, b = (make([1.0, 200], mask=[0, 1]) for make in (np.ma.array, Masked))\n"
        "items = [a[1], b[1]]; pairs = np.ma.array([(1, 2)], dtype='i4,i4', mask=[(0, 1)])"
    )
    shown = {name: line.partition(" = ")[2] for name, line in lines_by_name(session).items()}
    assert [shown[name] for name in ("a", "b", "items")] == ["[1.0, --]", "[1.0, --]", "[--, --]"]
    with session.connect() as client:
        assert client.describe("pairs").ok
        for name in "ab":
            assert client.describe(name).result_python["statistics"]["max"] == 1
            assert client.get_variable(name).result_python == [1, None]


def test_known_types_answer_during_a_cell(one_session):
    one_session.run(
        "import collections, dataclasses, datetime, decimal, enum, pathlib\n"
        "import numpy as np, pandas as pd, polars as pl, scipy.sparse as sp, xarray as xr\n"
        "df = pd.DataFrame({'a': [1, 2], 's': ['x', None], 'c': pd.Categorical(['u', 'v']),\n"
        "    't': pd.date_range('2020', periods=2, tz='UTC'), 'n': pd.array([1, None])})\n"
        "pf = pl.DataFrame({'a': [1]}); m = sp.eye(2, format='csr'); masked = np.ma.array([1.0])\n"
        "ds = xr.Dataset({'v': ('x', [1, 2])}, {'x': [5, 6]}); by_two = df.set_index(['a', 's'])\n"
        "@dataclasses.dataclass\nclass Config:\n    path: object\n    day: object\n"
        "cfg = Config(pathlib.Path('a'), datetime.date(2020, 1, 2))\n"
        "Colour = enum.Enum('Colour', 'red'); Pair = collections.namedtuple('Pair', 'a b')\n"
        "mixed = [Colour.red, Pair(1, decimal.Decimal(2)), collections.Counter('a'), {1}, Config]"
    )
    names = "df df.a df.iloc[0] df.loc[1,'s'] df.dtypes df.columns by_two pf pf['a'] m masked ds"
    names += " ds.v ds.v.values cfg cfg.path.name mixed mixed[1].a Colour.red np.pi"
    with one_session.connect() as client:
        idle = {name: client.get_variable(name).result_python for name in names.split()}
        with one_session.busy():
            for name, value in idle.items():
                result = client.get_variable(name)
                assert (result.status, result.result_python) == ("ok", value), name
                assert client.describe(name).ok, name


def test_listings_stay_informative(start_session):
    session = start_session("ipykernel7-zoo")
    session.run(
        "import datetime, decimal, enum, functools, pathlib, pint, pydantic, sympy\n"
        "import astropy.units as u, pandas as pd, sklearn.linear_model as lm\n"
        "day = datetime.date(2020, 1, 2); stamp = pd.Timestamp('2020-01-02', tz='UTC')\n"
        "path = pathlib.PurePosixPath('a/b'); colour = enum.Enum('Colour', 'red').red\n"
        "price = decimal.Decimal('1.50'); height = 3 * u.m; speeds = [1, 2] * u.m / u.s\n"
        "mass = pint.UnitRegistry().Quantity(2, 'kg'); formula = sympy.Symbol('x') ** 2 + 1\n"
        "model = lm.Ridge(alpha=2).fit([[1], [2]], [1, 2]); log = open('log.txt', 'w')\n"
        "user = pydantic.create_model('User', name=(str, 'Ann'))()\n"
        "class Point:\n    __slots__ = ('x',)\n"
        "point = Point(); point.x = 1; problem = ValueError('bad')\n"
        "@functools.lru_cache\ndef cached(n=2): ..."
    )
    shown = {name: line.partition(" = ")[2] for name, line in lines_by_name(session).items()}
    del shown["Point"]
    assert shown.pop("log").startswith("<_io.TextIOWrapper name='log.txt' mode='w'")
    assert shown == {
        "day": "datetime.date(2020, 1, 2)",
        "stamp": "Timestamp('2020-01-02 00:00:00+0000', tz='UTC')",
        "path": "PurePosixPath('a/b')",
        "colour": "<Colour.red: 1>",
        "price": "Decimal('1.50')",
        "height": "3.0 m",
        "speeds": "[1.0, 2.0] m / s",
        "mass": "2 kilogram",
        "formula": "x**2 + 1",
        "model": "Ridge(alpha=2)",
        "user": "User(name='Ann')",
        "point": "Point(x=1)",
        "problem": "ValueError('bad')",
        "cached": "cached(n=2)",
    }


def test_iterators_and_loops_are_left_alone(session):
    session.run("steps = iter([1, 2]); loop = []; loop.append(loop); numbers = (n for n in [3])")
    assert lines_by_name(session)["loop"] == "list, len 1 = [[[[...]]]]"
    assert session.value("list(steps), list(numbers)") == ([1, 2], [3])


def test_a_closed_or_shortened_map_is_not_read(one_session):
    one_session.run(
        "import numpy as np, os\n"
        "closed, cut = (np.memmap(name, 'f8', 'w+', shape=9999) for name in 'ab')\n"
        "view = closed[1:]; closed._mmap.close(); os.truncate('b', 0)"
    )
    for name in ("closed", "cut", "view"):
        assert "closed" in lines_by_name(one_session)[name].partition(" = ")[2]
        for command in ("get", "describe"):
            assert "would crash" in one_session.jk(command, name).stderr


def test_an_edit_at_the_debuggers_prompt_survives_every_read(session, client):
    client.eval_expression("1")
    cell = session.user.execute(
        "def f():\n    x = 1\n    __import__('pdb').set_trace()\n    return x\nanswer = f()",
        allow_stdin=True,
    )
    session.user.get_stdin_msg(timeout=60)
    session.user.input("!x = 99")
    session.user.get_stdin_msg(timeout=60)
    assert client.get_variable("x").result_python == 99
    assert all(read().ok for read in (client.list_variables, client.get_context, client.status))
    session.user.input("c")
    assert session.reply(cell)["status"] == "ok"
    assert session.value("answer") == 99


def test_a_figure_is_not_drawn_beside_a_cell(one_session, home):
    one_session.run("import matplotlib.figure; figure = matplotlib.figure.Figure()")
    one_session.jk("eval", "1")
    with one_session.busy():
        done = one_session.jk("export", "figure", "f.png")
    assert (done.returncode, "not safe" in done.stderr, (home / "f.png").exists()) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("np.full(2 * 10 ** 9, 3, 'u1')", "min 3, max 3, mean 3.0, std 0.0"),
        ("np.full((2, 10 ** 8), np.nan).T", "non_finite 200000000"),
        ("pd.DataFrame({'a': np.arange(10. ** 8)}, copy=False)", "0.0 to 99999999.0"),
    ],
    ids=["bytes", "missing values", "table"],
)
def test_describe_needs_little_memory(one_session, code, expected):
    one_session.run(f"import numpy as np, pandas as pd; big = {code}")
    one_session.jk("eval", "1")
    peak = "__import__('resource').getrusage(0).ru_maxrss * 1024"
    before = max(one_session.value(peak), psutil.Process(one_session.pid).memory_info().rss)
    assert expected in one_session.jk("describe", "big").stdout
    assert one_session.value(peak) - before < 100e6


def test_statistics_in_pieces_agree_with_numpys(one_session):
    one_session.run(
        "import numpy as np, pandas as pd\n"
        "x = np.random.default_rng(0).normal(1e6, 2, (3, 400_001)); x[1, 5] = np.inf\n"
        "x = np.ma.masked_greater(x, 1e6 + 5); "
        "words = pd.Series(np.arange(300_000) % 7).astype(str)"
    )
    with one_session.connect() as client:
        found = client.describe("x").result_python["statistics"]
        assert client.describe("words").result_python["columns"][0]["distinct"] == 7
    wanted = one_session.value(
        "[float(f(x.compressed())) for f in (np.min, np.max, np.mean, np.std)]"
    )
    assert [found[key] for key in ("min", "max", "mean", "std")] == pytest.approx(wanted, rel=1e-9)


def test_credentials_in_tables_and_pairs_are_masked(one_session):
    one_session.run(
        "import pandas as pd\nsecret = 'hunter' + '2'\n"
        "settings = pd.Series({'host': 'db', 'password': secret}); wide = settings.to_frame()\n"
        "long = settings.reset_index(); pairs = [('password', secret)]; auth = ('me', secret)\n"
        "keys = pd.Series([secret], name='api_key')"
    )
    commands = [["vars"], *(["describe", name] for name in ("settings", "wide", "long", "keys"))]
    shown = "".join(one_session.jk(*words).stdout for words in commands)
    assert ("hunter2" in shown, shown.count("db") >= 4) == (False, True)


@pytest.mark.parametrize(
    "form",
    [
        "HOST=db\nDB_PASSWORD={}\nPORT=1",
        'HOST=db\r\nAPI_KEY="{}"',
        "db:\n  user: me\n  password: {}\n  port: 1",
        "password: {}",
        "host=db,password={},port=1",
        "machine example.org login me password {}",
        "machine example.org\n  login me\n  password {}\n",
        "https://{}@example.org/repo.git",
        "https://example.org/map?key={}&z=1",
        "https://example.org/blob?sv=1&sig={}",
        "postgres://me:{}@db/x",
        "dbpass={}",
    ],
)
def test_forms_of_credentials(form):
    secret = "a1b2/c3d4" if form.startswith("postgres") else "a1b2c3d4"
    for show in (str, repr):
        assert mask_text(show(form.format(secret))) == show(form.format("<masked>"))


def test_credentials_by_name_and_as_arguments():
    assert mask_text("['tool', '--token', 'a1', '-v']") == "['tool', '--token', '<masked>', '-v']"
    assert mask_text(repr("[db]\npassword = a1")) == repr("[db]\npassword = <masked>")
    names = ["dbpass", "mytoken", "bandpass", "compass", "tokens"]
    assert [name for name in names if is_secret_name(name)] == ["dbpass", "mytoken"]


@pytest.mark.parametrize(
    "text",
    [
        "http://localhost:8888/user/me@lab.org",
        "ssh://git@example.org https://alice@example.org",
        "def f(\n    token: str,\n    password: Optional[str] = None,\n):\n    secret = other",
        "sorted(rows, key=len); connect(host, password=password, port=1)",
        "['--token', '--verbose']",
    ],
)
def test_what_is_not_a_credential_is_kept(text):
    assert mask_text(text) == text


def test_no_error_message_repeats_a_key(one_session):
    text = one_session.file.read_text()
    key = one_session.user.session.key.decode()
    split_by_a_shell = text.replace('"', "").split()
    expanded = text.strip("{} \n").replace('"', "").replace(" ", "").replace("\n", "").split(",")
    short = f'{{"key": "{key}"}}'
    for words in (
        ["vars", "-f", *split_by_a_shell],
        ["exec", "1", "-f", *expanded],
        ["vars", text],
        [short],
        ["vars", "--name", short],
        ["vars", "-f", f"key:{key}"],
        ["get", *one_session.arguments, short],
        ["vars", *one_session.arguments, "--timeout", short],
    ):
        done = jk(*words)
        printed = done.stdout + done.stderr
        assert (done.returncode, key[:12] in printed) == (2, False), printed
