"""Sessions built with F5: a script has its own globals, and each run drops the user's modules."""

import os
import time

import pytest

from jk_cli import InvalidRequest

ROUTES = pytest.mark.parametrize("route", ["auto", "copies"])
MODULE = """
import dataclasses, enum
CONFIG = {"scale": 1}
class Sex(enum.Enum):
    FEMALE = 1
@dataclasses.dataclass
class Study:
    sex: Sex
    def rescale(self, k): CONFIG["scale"] = k

    def mass(self):
        # In grams.
        return 200 * CONFIG["scale"]
"""
SCRIPT = """
import numpy as np, pandas as pd
import lab
df, study, calls = pd.DataFrame({"g": [1000.0]}), lab.Study(lab.Sex.FEMALE), 0
hog = np.ones(5_000_000)
def to_kg(): df["g"] /= 1000
def count():
    global calls
    calls += 1
    return calls
"""


@pytest.fixture
def spyder_kernel(start_session, home, monkeypatch):
    monkeypatch.setenv("SPY_UMR_ENABLED", "true")
    for name, text in (("lab", MODULE), ("analysis", SCRIPT), ("other", "z = 1")):
        (home / f"{name}.py").write_text(text)
    session = start_session("spyder-kernels")
    with session.connect() as session.agent:
        session.agent.get_context()
        session.run(f"import sys; sys.path.append({str(home)!r})")
        session.run("%load_ext autoreload\n%autoreload 2\n%runfile analysis.py")
        yield session


def names(result):
    assert result.ok, result.traceback
    return [change["name"] for change in result.changes]


def test_what_a_scripts_function_changes_is_reported_and_undone(spyder_kernel):
    agent = spyder_kernel.agent
    spyder_kernel.run("%runfile other.py")
    for code, name, probe, before in [
        ("to_kg()", "df", "float(df.g[0])", 1000),
        ("count()", "analysis.py", "count.__globals__['calls']", 0),
        ("study.rescale(2)", "lab", "study.mass()", 200),
    ]:
        assert names(agent.try_code(code)) == names(agent.execute(code)) == [name]
        assert spyder_kernel.value(probe) != before
        assert agent.undo().ok and spyder_kernel.value(probe) == before


def test_undoing_a_run_of_a_file_puts_the_modules_back(spyder_kernel, home):
    assert spyder_kernel.agent.execute("%runfile analysis.py").ok
    assert spyder_kernel.agent.undo().ok
    assert spyder_kernel.value("type(study) is sys.modules['lab'].Study")
    assert spyder_kernel.agent.execute("%runfile analysis.py").ok
    (home / "lab.py").write_text(MODULE + "NEW = 1")
    assert "lab.py, which has changed since" in spyder_kernel.agent.undo().evalue


@ROUTES
def test_a_trial_reloads_modules_as_the_console_would(spyder_kernel, home, monkeypatch, route):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    agent = spyder_kernel.agent
    spyder_kernel.run("study.rescale(10)")
    assert agent.try_code("%runfile analysis.py\nstudy.mass()").result_python == 200
    (home / "lab.py").write_text(MODULE.replace("200", "300"))
    os.utime(home / "lab.py", (time.time() + 9,) * 2)
    assert "has been edited" in agent.get_variable("lab.CONFIG").warnings[0]
    tried = agent.try_code("study.mass()").result_python
    spyder_kernel.run("mass = study.mass()")
    assert tried == spyder_kernel.value("mass") == 3000
    (home / "lab.py").write_text("def broken(:")
    os.utime(home / "lab.py", (time.time() + 19,) * 2)
    tried = agent.try_code("study.mass()")
    assert tried.result_python == 3000 and "autoreload of lab failed" in tried.stderr
    spyder_kernel.run("%runfile other.py")
    assert agent.try_code("study.sex.name, count()").result_python == ("FEMALE", 1)


def test_a_function_that_autoreload_has_patched_is_quoted_at_its_line(spyder_kernel, home):
    edited = MODULE.replace('200 * CONFIG["scale"]', "200 / 0")
    (home / "lab.py").write_text(edited)
    os.utime(home / "lab.py", (time.time() + 9,) * 2)
    spyder_kernel.run("study.mass()", status="error")
    frame = spyder_kernel.agent.get_history(error=True).result_python["frame"]
    assert frame["code"] == edited.split("\n")[frame["line"] - 1].strip() == "return 200 / 0"
    assert "# In grams." in spyder_kernel.agent.describe("lab.Study.mass").result_python["source"]


def test_memory_that_a_script_still_holds_is_found(spyder_kernel):
    assert spyder_kernel.agent.execute("del hog").warnings == []
    largest = spyder_kernel.agent.list_variables(memory=True).result_python["variables"][0]
    assert largest["name"] == "the globals of analysis.py" and largest["bytes"] >= 40e6


INDIRECT = """
import pickle, sys, pandas as pd
df, limit, notes = pd.DataFrame({"a": [1, None, 3]}), 2, []
class Fit: pass
fit = Fit()
def heavy(table): return len(table.query("a > @limit"))
def setting(name): return globals().get(name, 0)
def unforeseen(): return int(pd.eval("".join(["lim", "it"])))
def step_clean(): df.dropna(inplace=True)
def run(step): getattr(sys.modules[__name__], "step_" + step)()
@pd.api.extensions.register_dataframe_accessor("qc")
class Checks:
    def __init__(self, table): pass
    def note(self): notes.append(1)
pd.Series.largest = lambda series: int(series.max())
"""


@pytest.mark.parametrize("how", ["%runfile indirect.py", "%run -i indirect.py"])
def test_names_that_a_script_uses_indirectly(spyder_kernel, home, monkeypatch, how):
    (home / "indirect.py").write_text(INDIRECT)
    agent = spyder_kernel.agent
    spyder_kernel.run(how)
    for code, name in (("run('clean')", "df"), ("df.qc.note()", "notes")):
        assert names(agent.execute(code)) == [name] and agent.undo().ok
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")
    for code in ("heavy(df)", "setting('limit')", "df.a.largest()", "len(pickle.dumps([fit]))"):
        tried = agent.try_code(code)
        assert tried.result_python == spyder_kernel.value(code), (code, tried.traceback)
    with pytest.raises(InvalidRequest, match="Begin the code with the line `limit`"):
        agent.try_code("unforeseen()")
    assert agent.try_code("limit\nunforeseen()").result_python == 2
    spyder_kernel.run("work = setting.__globals__['work'] = (n for n in [])")
    with pytest.raises(InvalidRequest, match="cannot copy `work`"):
        agent.try_code("setting('limit')")
    with pytest.raises(InvalidRequest, match="given with --file"):
        agent.try_code("%runfile other.py")
