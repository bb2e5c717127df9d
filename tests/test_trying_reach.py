"""Which variables some code can get at, as judged inside a real kernel."""

import pytest

SETUP = """
import functools, numpy as np, types, helpers
a = b = c = d = e = f = g = unused = 0
def reads_a(): return a
def sets_b():
    global b
    b = 1
class Base:
    @property
    def value(self): return c
class Model(Base): pass
model = Model()
steps = {"first": [functools.partial(lambda: d)]}
@functools.lru_cache(None)
def cached(): return e
lazy = (g for _ in range(3))
boxed = np.array([None, reads_a])[1:]
helpers.callback = reads_a; helpers.other = sets_b
calls = []
class Nosy(type):
    def __getattribute__(cls, name): calls.append(name); return super().__getattribute__(name)
    def __hash__(cls): calls.append("hash"); return 1
class Touchy(list, metaclass=Nosy):
    def __getattribute__(self, name): calls.append(name)
    def __iter__(self): calls.append("iter")
def make():
    touchy = Touchy([reads_a])
    return lambda: touchy
hidden = make(); del Touchy, Nosy
"""
NAMES = {
    "reads_a()": "reads_a a",
    "sets_b()": "sets_b",
    "model.value": "model c",
    "steps['first'][0]()": "steps d",
    "cached()": "cached e",
    "next(lazy)": "lazy g",
    "boxed[0]()": "boxed a",
    "helpers.run()": "helpers a",
    "from helpers import run; run()": "a",
    "hidden()": "hidden a calls",
    "a = 1; del b; a": "",
    "a += 1": "a",
    "if b: a = 1\na": "a b",
    "with open(a) as f: f.read()": "a",
    "[f for f in a]; lambda b, c=c: b": "a c",
    "for f in a: f\nf": "a f",
    "select('x > @a'); ols('b ~ c'); print('d')": "a b c",
    "table.query('a > 1')": "a",
    "%time a + 1\n!echo {b} c": "a b",
}
SEE_EVERYTHING = ["globals()", "vars()", "eval(a)", "%whos", "%run x.py", "import __main__"]


@pytest.mark.parametrize("flavour", ["ipykernel7", "python3.8"])
def test_names_are_followed_through_the_users_code_without_running_it(start_session, home, flavour):
    (home / "helpers.py").write_text("def run(): return callback()")
    session = start_session(flavour)
    session.jk("vars")
    session.run(SETUP)
    session.run(
        "import sys; calls.clear()\n"
        "(Reach,) = [m.Reach for n, m in sys.modules.items() if n.endswith('.reach')]"
    )

    def found(code, attribute, seconds=60):
        return session.value(f"Reach(get_ipython(), {code!r}, {seconds}).{attribute}")

    for code, names in NAMES.items():
        assert found(code, "names | {'open'}") == {"open", *names.split()}, code
    for code in SEE_EVERYTHING:
        assert found(code, "everything") and "unused" in found(code, "names"), code
    assert found("sets_b(); del a; import os.path", "assigned") == {"a", "b", "os"}
    assert found("steps", "variable_of(steps['first'][0])") == "steps"
    assert (found("model", "is_complete"), found("model", "is_complete", -1)) == (True, False)
    assert session.value("calls") == []
