"""context, vars, describe, history, plots and export."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

import jk_cli
from support.environments import need
from support.sessions import Gate

TABLE = """
import numpy as np, pandas as pd
df = pd.DataFrame({"site": ["a", "b", None], "t": [1.5, None, 3.0], "n": [1, 2, 3]})
"""


def lines_by_name(session):
    return dict(line.split(": ", 1) for line in session.jk("vars").stdout.splitlines())


def test_context_shows_the_whole_session_briefly(session):
    session.run(TABLE)
    session.jk("exec", "total = df.n.sum()")
    session.run("df['missing']", status="error")
    text, folder = session.jk("context").stdout, session.value("__import__('os').getcwd()")
    for expected in (
        f"pandas {session.value('pd.__version__')} (pd)",
        f"Folder: {folder}",
        "State: idle",
        "df: DataFrame, 3 x 3",
        "[2] agent: total = df.n.sum()",
        "[3] user, KeyError: df['missing']",
        "KeyError: 'missing'\n  In[3]:1: df['missing']",
    ):
        assert expected in text
    assert len(text) < 2000


def test_one_useful_line_for_each_kind_of_variable(one_session):
    one_session.run(
        TABLE + "import polars as pl, scipy.sparse as sp, xarray as xr, dataclasses\n"
        "pf = pl.DataFrame({'a': [1], 'b': ['x']}); lazy = pf.lazy(); column = df.n\n"
        "array = np.arange(2000.0).reshape(40, 50); sparse = sp.eye(9, format='csr')\n"
        "cube = xr.DataArray(array, dims=['x', 'y']); both = cube.to_dataset(name='v')\n"
        "big = list(range(10 ** 6)); nested = {'frame': df, 'one': (1,)}; _hidden = 1\n"
        "def area(r, pi=3.14): pass\n"
        "@dataclasses.dataclass\nclass Point:\n    x: list\n"
        "point = Point([1])"
    )
    lines = lines_by_name(one_session)
    assert lines.pop("df").endswith("; t: float64; n: int64")
    assert lines.pop("big").startswith("list, len 1,000,000 = [0, 1, 2,")
    assert lines.pop("array").startswith("ndarray, 40 x 50, float64, 16 kB = [0.0, 1.0,")
    assert lines == {
        "pf": "polars.DataFrame, 1 x 2 = a: Int64; b: String",
        "lazy": "polars.LazyFrame = <lazy, not computed>",
        "column": "Series, 3, int64 = [1, 2, 3]",
        "sparse": "csr_matrix, 9 x 9, float64 = 9 stored values",
        "cube": "DataArray, 40 x 50, float64 = dims (x, y)",
        "both": "Dataset = {'x': 40, 'y': 50} with v",
        "nested": "dict, len 2 = {'frame': <DataFrame (3, 3)>, 'one': (1,)}",
        "area": "function = area(r, pi=3.14)",
        "Point": "type = Point(x)",
        "point": "Point = Point(x=[1])",
    }
    assert "_hidden" in one_session.jk("vars", "--include-private").stdout


def test_torch(home):
    need(find_spec("torch") and find_spec("numpy"), "PyTorch and NumPy")
    with jk_cli.Kernel() as kernel:
        kernel.execute("import torch; t = torch.ones(300, 2, requires_grad=True)")
        (entry,) = jk_cli.list_variables(kernel).result_python
        assert (entry["shape"], entry["dtype"], entry["bytes"]) == ([300, 2], "torch.float32", 2400)
        assert jk_cli.describe(kernel, "t").result_python["statistics"]["mean"] == 1
        assert jk_cli.get_variable(kernel, "t[0]").result_python == [1, 1]
        assert jk_cli.try_code(kernel, "t.data.mul_(2).sum().item()").result_python == 1200
        assert jk_cli.eval_expression(kernel, "t.sum()").result_python == 600


def test_credentials_are_masked_except_on_purpose(session, client):
    secrets = ["hunter2-pw", "sk-" + "a1" * 20, "url-pw-99", "nested-tok", "env-value-1", "in-call"]
    session.run(
        f"db_password = '{secrets[0]}'\nplain = '{secrets[1]}'\n"
        f"url = 'postgres://me:{secrets[2]}@db/x'\ncfg = {{'a': {{'apiKey': '{secrets[3]}'}}}}\n"
        f"%env MY_TOKEN={secrets[4]}\nopts = dict(secret='{secrets[5]}')\n"
        "tokens = ['the', 'cat']; sort_key = 'age'; max_token = 5"
    )
    session.run("def connect(password): raise OSError(url)\nconnect(db_password)", status="error")
    shown = [
        session.jk(*words, *mode).stdout
        for words in (
            ["vars"],
            ["context"],
            ["history"],
            ["history", "--error"],
            ["describe", "cfg"],
        )
        for mode in ([], ["--json"])
    ]
    assert [secret for secret in secrets if secret in "".join(shown)] == []
    for innocent in ("['the', 'cat']", "'age'", "= 5", "postgres://me:<masked>@db/x"):
        assert innocent in shown[0]
    assert client.get_variable("db_password").result_python == secrets[0]


def test_vars_past_the_cap_lists_fewer_and_says_so(one_session):
    one_session.run("globals().update({f'v{n:04}': n for n in range(3000)})")
    done = one_session.jk("vars", "--json")
    listed = len(done.json["result_python"])
    assert (len(done.stdout) <= 10_000, listed > 100) == (True, True)
    assert done.json["warnings"] == [f"{3000 - listed:,} of 3,000 entries are left out."]


def test_describe(session, client):
    session.run(TABLE + "array = np.array([1, 3, np.nan])")
    session.run(
        "class Model:\n    size = 3\n    @property\n    def costly(self): 1 / 0\n"
        "    def fit(self, x=1): ..."
    )
    session.run("model = Model()")
    site, t, _ = client.describe("df").result_python["columns"]
    assert (site["nulls"], site["distinct"], t["min"], t["max"]) == (1, 2, "1.5", "3.0")
    assert "1 | 2 | 3" in session.jk("describe", "df").stdout
    statistics = client.describe("array").result_python["statistics"]
    assert statistics == {"non_finite": 1, "min": 1, "max": 3, "mean": 2, "std": 1}
    assert "    size = 3\n" in session.jk("describe", "Model").stdout
    assert session.jk("describe", "model.fit").stdout == "fit(x=1)\n    def fit(self, x=1): ...\n"
    assert (
        "size: int = 3\nProperties: costly\nMethods: fit" in session.jk("describe", "model").stdout
    )


def test_describe_gives_no_value_for_what_it_did_not_read(one_session):
    one_session.run(TABLE + "groups = df.groupby('site'); credentials = {'first': 'hunter2'}")
    report = one_session.jk("describe", "groups", "--json").json["result_python"]
    assert (report["attributes"], "site" in report["properties"]) == ([], True)
    assert "hunter2" not in one_session.jk("describe", "credentials").stdout


def test_context_prefers_what_is_in_use(one_session):
    one_session.run(TABLE + "first = 1; from os.path import *")
    one_session.run("globals().update({f'v{n}': n for n in range(100)}); first")
    report = one_session.jk("context", "--json").json["result_python"]
    assert [entry["name"] for entry in report["variables"]][:2] == ["df", "first"]
    assert len(report["variables"]) == 30


def test_describe_polars_sparse_and_xarray(one_session):
    one_session.run(
        "import polars as pl, scipy.sparse as sp, xarray as xr\n"
        "pf = pl.DataFrame({'a': [1, None, 5]}); m = sp.eye(3); cube = xr.DataArray([1, 3])"
    )
    assert "1 to 5" in one_session.jk("describe", "pf").stdout
    assert "Statistics of stored values" in one_session.jk("describe", "m").stdout
    assert "mean 2.0" in one_session.jk("describe", "cube").stdout


def test_the_last_error_comes_with_its_frames_variables(session, client):
    assert client.get_history(error=True).result_python is None
    session.run(TABLE + "def pick(table, column):\n    return table[column]")
    session.run("pick(df, 'tt')", status="error")
    client.execute("1 / 0")
    report = client.get_history(error=True).result_python
    assert (report["ename"], report["frame"]["function"]) == ("KeyError", "pick")
    assert [v["name"] for v in report["variables"]] == ["table", "column"]
    assert [cell["by"] for cell in client.get_history(2).result_python] == ["user", "agent"]


def test_plots_gives_shown_and_open_figures(session, client):
    assert client.get_plots().images == []
    session.run("%matplotlib inline\nimport matplotlib.pyplot as plt; plt.plot([1, 2]);")
    session.run("%matplotlib agg\nfigure = plt.figure(figsize=(2, 2))")
    result = client.get_plots()
    assert [output.text for output in result.outputs] == ["drawn by cell 1", "open figure 1"]
    assert all(Path(image).read_bytes().startswith(b"\x89PNG") for image in result.images)
    assert session.value("plt.get_fignums(), figure.get_size_inches().tolist()") == ([1], [2, 2])


def test_reading_while_the_users_cell_runs_does_not_disturb_it(session, client):
    client.eval_expression("1")
    gate = Gate()
    body = gate.code.replace("\n", "\n    ")
    cell = session.user.execute(
        "%matplotlib inline\nimport matplotlib.pyplot as plt; plt.plot([1]); step = 3\n"
        f"def train():\n    {body}\ntrain()\nanswer = input(); figures = plt.get_fignums()",
        allow_stdin=True,
    )
    gate.wait_until_entered()
    value = client.get_variable("step")
    assert (value.result_python, "running kernel" in value.warnings[0]) == (3, True)
    assert "step: int = 3" in session.jk("vars").stdout
    running = client.get_context().result_python["running"]
    assert (running["by"], "def train" in running["code"]) == ("user", True)
    assert [frame["function"] for frame in running["stack"][:2]][-1] == "train"
    assert client.get_plots().images == []
    gate.open()
    session.user.get_stdin_msg(timeout=60)
    session.user.input("yes")
    assert session.reply(cell)["status"] == "ok"
    assert session.value("answer, figures") == ("yes", [1])


def test_export_writes_whole_files_where_the_caller_is(session, home):
    session.run(
        TABLE + "import matplotlib.figure as mf; figure = mf.Figure()\n"
        "big = pd.DataFrame({'n': range(300_000)}); array = np.arange(6).reshape(2, 3)\n"
        "by_site = df.groupby('site').n.sum()"
    )
    folder = home / "caller's folder"
    folder.mkdir()
    names = [
        "big.csv",
        "df.json",
        "array.npy",
        "array.csv",
        "by_site.csv",
        "figure.png",
        "figure.svg",
    ]
    for name in names:
        done = session.jk("export", name.partition(".")[0], name, cwd=folder)
        assert done.returncode == 0, done.stderr
    assert (folder / "big.csv").read_text().split() == ["n", *map(str, range(300_000))]
    assert json.loads((folder / "df.json").read_text())[1] == {"site": "b", "t": None, "n": 2}
    assert (folder / "array.csv").read_text().split() == ["0,1,2", "3,4,5"]
    assert (folder / "by_site.csv").read_text().split() == ["site,n", "a,1", "b,2"]
    assert session.value(f"np.load({str(folder / 'array.npy')!r}).tolist()") == [
        [0, 1, 2],
        [3, 4, 5],
    ]
    assert "<svg" in (folder / "figure.svg").read_text()
    for words, code in [
        (["df", "big.csv"], 2),
        (["figure", "big.csv", "--force"], 2),
        (["missing", "big.csv", "--force"], 1),
        (["df", "df.xlsx"], 2),
        (["df", "no/such/df.csv"], 2),
    ]:
        assert session.jk("export", *words, cwd=folder).returncode == code, words
    assert sorted(file.name for file in folder.iterdir()) == sorted(names)
    assert (folder / "big.csv").stat().st_size > 10**6
    assert session.jk("export", "df", "big.csv", "--force", cwd=folder).returncode == 0
    assert (folder / "big.csv").stat().st_size < 100


def test_csv_never_holds_a_shortened_array(one_session, home):
    one_session.run(
        TABLE
        + "long = np.arange(5000); records = [{'a': np.float64(0.1)}, {'b': [1], 'a': None}]\n"
        "cases = [[{'a': long}], [[[long]]], pd.DataFrame({'a': [long]}), pd.Series([{1: df}])]"
    )
    for n in range(4):
        done = one_session.jk("export", f"cases[{n}]", "t.csv")
        assert (done.returncode, ".json" in done.stderr) == (2, True), done.stderr
    assert one_session.jk("export", "cases[2]", "t.json").returncode == 0
    assert json.loads((home / "t.json").read_text()) == [{"a": list(range(5000))}]
    assert one_session.jk("export", "records", "t.csv").returncode == 0
    assert (home / "t.csv").read_text().split() == ["a,b", "0.1,", ",[1]"]


def test_describe_ignores_the_users_floating_point_traps(one_session):
    one_session.run("import numpy as np; np.seterr(all='raise'); huge = np.array([1e308] * 2)")
    assert "max 1e+308" in one_session.jk("describe", "huge").stdout


@pytest.mark.parametrize("table", ["df", "pf"])
def test_export_to_parquet(one_session, table):
    one_session.run(TABLE + "import polars as pl; pf = pl.from_pandas(df)")
    assert one_session.jk("export", table, "t.parquet").returncode == 0
    assert one_session.value("pd.read_parquet('t.parquet').n.tolist()") == [1, 2, 3]
