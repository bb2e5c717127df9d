"""Changes in place to the objects of scientific libraries, and uses that change nothing.

Each line of a case: how `x` is made | the change | an expression that shows it.
"""

IMPORTS = """
import argparse, array, collections, dataclasses, functools, io, itertools, pickle, random, types
import weakref
import matplotlib; matplotlib.use("agg")
import astropy.table, astropy.time, astropy.units as u, matplotlib.pyplot as plt, networkx as nx
import numpy as np, pandas as pd, polars as pl, scipy.interpolate, scipy.sparse as sp, scipy.stats
import pint, pyarrow as pa, pydantic, scipy.spatial, seaborn as sns, sklearn.svm, sklearn.tree
import statsmodels.api as sm, statsmodels.formula.api as smf, xarray as xr
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.modeling.models import Gaussian1D
from sklearn import cluster, ensemble, linear_model, neighbors, neural_network, pipeline
from sklearn import preprocessing
X, y = np.arange(20.0).reshape(10, 2) ** 1.5, np.arange(10) % 2
def table():
    return pd.DataFrame({
        "age": [1, 2, 3], "bmi": [1.5, None, 2.5], "height": [3.0, 2.0, 1.0], "name": list("abc"),
        "kind": pd.Categorical(list("uvu")), "n": pd.array([1, None, 3]),
        "day": pd.date_range("2020", periods=3), "at": pd.date_range("2020", periods=3, tz="CET"),
    })
def dataset():
    return xr.Dataset({"t": ("x", [1.0, 2.0])}, {"x": [5, 6]})
def axes():
    ax = plt.subplots()[1]; ax.plot([1, 2]); return ax
def image():
    shown = plt.subplots()[1].imshow([[1, 2], [3, 4]]); plt.colorbar(shown); return shown
def shares(axs): return axs[0].get_shared_x_axes().joined(*axs)
def records(): return np.zeros(2, [("a", "f8"), ("b", [("c", "i1")])])
def routed():
    sklearn.set_config(enable_metadata_routing=True); return linear_model.Ridge()
def fitted():
    return pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge()).fit(X, y)
@dataclasses.dataclass
class Run:
    scores: list
    count = 0
    @functools.cached_property
    def best(self): return max(self.scores)
    def total(self):
        self._cache = sum(self.scores); return self._cache
class Slots:
    __slots__ = ("a", "b")
def counter():
    n = 0
    def step(by):
        nonlocal n; n += by; return n
    return step
def through_a_function(): x["age"] += 1
def in_metres(table): table["a"].unit = "m"
def refill(masked): masked.fill_value = 7
class Stored:
    def __get__(self, obj, cls): return vars(obj).get("level")
    def __set__(self, obj, value): vars(obj)["level"] = value
class Tank:
    level = Stored()
    def __init__(self): self._memos, self.n = [], 0
    def note(self, text): self._memos.append(text)
class Model(pydantic.BaseModel, extra="allow"):
    n: int = 0
    _seen: int = 0
class Reading(float):
    __slots__ = ("unit",)
def daily():
    return pd.DataFrame({"a": [1, 2]}, pd.DatetimeIndex(["2020-01-01", "2020-01-02"]))
def on_disk():
    dataset().to_netcdf(name := f"{random.random()}.nc"); return xr.open_dataset(name)
"""

_CHANGES = """
np.arange(6.) | x *= -1 | x.tolist()
np.arange(6.).reshape(2, 3).T | x[0, 1] = 9 | x.tolist()
np.array([3, 1, 2]) | x.sort() | x.tolist()
np.zeros(2, [("a", "i1"), ("b", "f8")]) | x["b"][1] = 2 | x.tolist()
np.array([[1], None], object) | x[0].append(2) | x.tolist()
np.array(["a", "b"], "T") | x[0] = "c" * 99 | x.tolist()
np.ma.array([1, 2]) | x[0] = np.ma.masked | x.tolist()
np.ma.array([1, 2], mask=[1, 0]) | x[0] = 5 | x.tolist()
pickle.loads(pickle.dumps(np.ones(2), 5)) | x[0] = 2 | x.tolist()
np.arange(3) | x.flags.writeable = False | x.flags.writeable
np.random.default_rng(0) | x.normal() | x.bit_generator.state
np.random.RandomState(0) | x.randn() | x.get_state()[2:]
np.polynomial.Polynomial([1, 2]) | x.coef[0] = 5 | x(1)
random.Random(0) | x.gauss(0, 1) | hash(x.getstate()[1]), x.gauss_next
table() | x["age"] *= 12 | x.to_csv()
table() | through_a_function() | x.to_csv()
table() | x.loc[0, "bmi"] = 9 | x.to_csv()
table() | x.iloc[0, 3] = "z" | x.to_csv()
table() | x.loc[0, "kind"] = "v" | x.to_csv()
table() | x.loc[1, "n"] = 7 | x.to_csv()
table() | x.loc[1, "at"] = x["at"][0] | x.to_csv()
table() | x["new"] = 1 | x.to_csv()
table() | del x["height"] | x.to_csv()
table() | x.insert(0, "first", 0.5) | x.to_csv()
table() | x.loc[9] = x.loc[0] | x.to_csv()
table() | x.columns = list("abcdefgh") | x.to_csv()
table() | x.index.name = "row" | x.to_csv()
table() | x.sort_values("height", inplace=True) | x.to_csv()
table() | x.set_index("name", inplace=True) | x.to_csv()
table() | x.attrs["unit"] = "m" | x.attrs
pd.Series([1.0, 2.0]) | x[0] = 5 | x.to_dict()
pd.Series([1.0, 2.0]) | x.name = "s" | x.name
pl.DataFrame({"a": [1, 2]}) | x[0, "a"] = 5 | x.rows()
pl.DataFrame({"a": [1, 2]}) | x.insert_column(0, pl.Series("b", [3, 4])) | x.rows()
pl.Series([2, 1]) | x.sort(in_place=True) | x.to_list()
sp.eye(3, format="csr") | x *= 2 | x.toarray().tolist()
sp.eye(3, format="csr") | x[0, 2] = 4 | x.toarray().tolist()
sp.lil_array((2, 2)) | x[0, 1] = 4 | x.toarray().tolist()
sp.dok_array((2, 2)) | x[0, 1] = 4 | x.toarray().tolist()
scipy.stats.gaussian_kde(X[:, 0]) | x.set_bandwidth(2) | x(1).tolist()
scipy.interpolate.CubicSpline([0, 1, 2], [0, 1, 4]) | x.c[:] *= 2 | x(1.5).tolist()
scipy.interpolate.UnivariateSpline(*X.T) | x.set_smoothing_factor(1e-9) | x.get_knots().tolist()
linear_model.LogisticRegression() | x.fit(X, y) | sorted(vars(x))
linear_model.SGDClassifier().fit(X, y) | x.partial_fit(X, 1 - y) | x.coef_.tolist(), x.t_
linear_model.Ridge() | x.set_params(alpha=3) | x.alpha
ensemble.RandomForestRegressor(3).fit(X, y) | x.fit(X, y + 5) | x.predict(X).tolist()
cluster.MiniBatchKMeans(2).fit(X) | x.partial_fit(X + 9) | x.cluster_centers_.tolist()
neighbors.KNeighborsRegressor(2).fit(X, y) | x.fit(X, y + 5) | x.predict(X).tolist()
neural_network.MLPRegressor().partial_fit(X, y) | x.partial_fit(X, y) | x.predict(X).tolist()
preprocessing.StandardScaler().fit(X) | x.partial_fit(X * 9) | x.mean_.tolist()
fitted() | x.fit(X, y + 5) | x.predict(X).tolist()
sm.OLS(y, X).fit() | x.params[0] = 9 | x.params.tolist()
sm.OLS(y, X.copy()).fit() | x.remove_data() | x.model.exog is None
sm.nonparametric.KDEUnivariate(X[:, 0]) | x.fit() | hasattr(x, "density")
dataset() | x["new"] = x.t * 2 | x.to_dict()
dataset() | x.t.values[0] = 9 | x.to_dict()
dataset() | x.t.attrs["unit"] = "K" | x.to_dict()
dataset() | x.coords["x"] = [7, 8] | x.to_dict()
dataset().t | x += 1 | x.to_dict()
dataset().t | x.loc[5] = 0 | x.to_dict()
axes() | x.plot([3, 4]) | len(x.lines)
axes() | x.set_xlim(5, 9) | x.get_xlim(), x.transData.transform((6, 1))[0] // 9
axes() | x.set_yscale("log") | x.get_yscale()
axes() | x.lines[0].set_alpha(0.5) | x.lines[0].get_alpha()
axes() | plt.title("new") | x.get_title()
axes().figure | x.set_size_inches(2, 2) | x.bbox.width
axes().figure | x.clear() | len(x.axes)
[1, 2] * u.m | x[0] = 1 * u.km | str(x)
[1, 2] * u.m | x <<= u.cm | str(x)
astropy.table.Table({"a": [2, 1]}) | x.sort("a") | str(x)
astropy.table.Table({"a": [2, 1]}) | x.add_row([3]) | str(x)
astropy.table.Table({"a": [2, 1]}) | x["a"].unit = "m" | str(x)
astropy.table.QTable({"a": [2] * u.m}) | x.meta["by"] = "me" | dict(x.meta)
astropy.time.Time(["2020-01-01"]) | x[0] = "2021-01-01" | x.iso.tolist()
SkyCoord([1], [2], unit="deg") | x[0] = SkyCoord(3, 4, unit="deg") | x.ra.deg.tolist()
fits.Header([("A", 1)]) | x["A"] = 2 | x["A"]
Gaussian1D(1, 0, 1) | x.mean = 3 | x(0.5)
nx.path_graph(3) | x.add_edge(0, 9) | list(x.edges)
nx.path_graph(3) | x.remove_node(1) | list(x.edges), list(x)
nx.path_graph(3, nx.DiGraph) | x.edges[0, 1]["w"] = 2 | list(x.edges(data=True))
collections.OrderedDict(a=1, b=2) | x.move_to_end("a") | x
collections.defaultdict(list) | x["new"] | x
collections.deque([1, 2], 2) | x.append(3) | x
{"a": [{"b": {1}}]} | x["a"][0]["b"].add(2) | x
array.array("d", [1]) | x[0] = 2 | x
bytearray(b"ab") | x.reverse() | x
types.SimpleNamespace(a=1) | del x.a | x
Run([1]) | x.scores.append(2) | x
Run([1]) | type(x).count += 1 | x.count
Run([1]); x._cache = {} | x._cache["k"] = 1 | x._cache
type("Tag", (str,), {})("a") | x.note = 1 | vars(x)
astropy.table.Table({"a": [2, 1]}) | in_metres(x) | str(x)
np.ma.array([1, 2], mask=[1, 0]) | refill(x) | x.copy().filled().tolist()
daily() | x.index.freq = "D" | x.index.freq
Tank() | setattr(x, "level", [2]) | x.level
Tank() | x.note("full") | x._memos
Model() | x.extra = 1 | x.model_dump()
Model() | x.n = 1 | x.model_dump(exclude_unset=True)
Model() | x._seen = 1 | x._seen
Reading(1) | x.unit = "m" | hasattr(x, "unit")
np.random.default_rng(0) | x.spawn(2) | x.bit_generator.seed_seq.state
np.random.SeedSequence(0) | x.spawn(2) | x.state, x.generate_state(1)
sklearn.tree.DecisionTreeRegressor().fit(X, y) | x.tree_.value[:] = 0 | x.predict(X).tolist()
scipy.spatial.KDTree(X.copy()) | x.data[0] = 9 | x.data.tolist()
[{"n": n} for n in range(2000)] | x[5]["n"] = x[6].pop("n"); x[7]["m"] = [] | x
[{"n": n} for n in range(2000)] | x[1500]["n"] = -1; x.pop(3)["n"] = 0 | x
{n: [n, "a"] for n in range(2000)} | x[1999][1] = "b" | x
pd.Series([collections.defaultdict(list)]) | x[0]["new"] | x[0]
table() | x.groupby(lambda _: through_a_function() or 0).size() | x.to_csv()
Slots() | x.a = 1 | hasattr(x, "a")
counter() | x(2) | x(0)
[].append | x(1) | x.__self__
types.SimpleNamespace(cache={}) | x.cache.update(a=1) | x
argparse.Namespace(use_cache=True) | vars(x).update(use_cache=False) | x
sklearn.svm.SVC() | x.set_params(cache_size=900) | x.cache_size
records() | x.dtype.names = "p", "q" | x.dtype
records() | x.dtype["b"].names = ("d",); x["a"] = 1 | x
fits.BinTableHDU(astropy.table.Table({"a": [1.0]})) | x.columns.change_name("a", "z") | x.data.dtype
records()[0] | x["a"] = 5 | x, x.base
records()[0].copy() | x["a"] = 5 | x
records().view(np.recarray)[1] | x.a = 5 | x
axes() | x.twinx() | len(x._twinned_axes.get_siblings(x))
plt.subplots(2)[1] | x[1].sharex(x[0]) | shares(x)
plt.subplots(2, sharex=True)[1] | x[1].remove() | shares(x)
plt.subplots(2, sharex=True)[1] | x[0].figure.clf() | shares(x)
axes() | pd.Series([1, 2]).plot() | len(x.lines)
axes() | sns.rugplot([1, 2]) | len(x.collections)
axes() | nx.draw_circular(nx.path_graph(2)) | len(x.collections)
axes(); from matplotlib.pyplot import grid | grid() | x.xaxis.get_gridlines()[0].get_visible()
plt.subplots(2)[1] | plt.plot([1]) | len(x[1].lines)
Tank() | x.__class__ = Run | type(x)
lambda: 1 | x.__code__ = (lambda: 2).__code__ | x()
sm.OLS(y, X).fit() | x.model.data.xnames = ["p", "q"] | x.model.exog_names
routed() | x.set_fit_request(sample_weight=True) | x.get_metadata_routing()
"""
_USES = """
table() | x.describe(); x["age"]; x.loc[1]; x.values; repr(x); x.groupby("name").age.sum()
table().set_index(["name", "age"]) | x.loc["a"]; x.index.is_unique; x.index.values; x.T
pl.DataFrame({"a": [2, 1]}) | x.sort("a"); x.describe()
np.ma.array([1, 2], mask=[1, 0]) | repr(x); x.filled()
sp.eye(3, format="csr") | x.has_sorted_indices; x.sum(); x @ x
fitted() | x.predict(X); x.score(X, y); repr(x)
ensemble.RandomForestRegressor(3).fit(X, y) | x.predict(X); x.feature_importances_
sm.OLS(y, X).fit() | x.bse; x.resid; x.pvalues; x.predict(X)
smf.ols("age ~ height", table()).fit() | x.rsquared; x.conf_int()
dataset() | x.t.mean(); x.sel(x=5); repr(x); x.indexes; x.attrs
axes() | x.get_xlabel(); x.lines[0].get_xdata()
astropy.table.Table({"a": [2, 1]}) | str(x); x["a"].mean(); x.meta
astropy.time.Time(["2020-01-01"]) | x.iso; x.jd; x.tai
SkyCoord([1], [2], unit="deg") | x.galactic; x.ra
nx.path_graph(3) | x.edges; x.degree; nx.shortest_path(x, 0, 2)
Run([1]) | x.best; x.total()
axes().figure | x.savefig(io.BytesIO()); x.canvas.draw()
sm.OLS(y, X).fit() | text = x.summary(); print(text)
smf.ols("age ~ height", table()).fit() | x.summary()
fits.Header([("A", 1)]) | repr(x)
"""
# How `x` is made | the agent's change | what the user does next | what shows that.
_LATER_WORK = """
astropy.table.Table({"a": [2, 1]}) | x["a"][0] = 9 | x["a"].unit = "m" | str(x["a"].unit)
astropy.table.Table({"a": [2, 1]}) | x["a"][0] = 9 | in_metres(x) | str(x["a"].unit)
daily() | x.iloc[0, 0] = 9 | x.index.freq = "D" | x.index.freqstr
np.ma.array([1, 2], mask=[1, 0]) | x[1] = 9 | refill(x) | int(x.fill_value)
[(a := np.zeros(4))[:2], a] | x[0][0] = 1 | x[0][1] = 2 | x[1].tolist()
[(a := np.zeros(4))[:2], a[2:]] | x[0][0] = 1 | x[0][1] = 2 | x[0].tolist()
Tank() | x.n = 1 | setattr(x, "level", [2]) | x.level
Run([1]) | x.scores.append(2) | x.best = 7 | x.best
axes() | x.set_title("a") | x.figure.canvas.draw(); x.set_xlabel("b") | x.get_xlabel()
[{"n": n} for n in range(2000)] | row = x.pop() | row["n"] = -1 | row
types.SimpleNamespace(n=1, cache={}) | x.n = 2 | x.cache.update(a=1) | x.cache
types.SimpleNamespace(n=1, cache_misses=[]) | x.n = 2 | x.cache_misses.append(7) | x.cache_misses
sklearn.svm.SVC() | x.C = 2 | x.set_params(cache_size=900) | x.cache_size
routed() | x.alpha = 2 | x.set_fit_request(sample_weight=True) | str(x.get_metadata_routing())
sm.OLS(y, X).fit() | x.params[0] = 9 | x.model.data.xnames = ["p", "q"] | x.model.exog_names
"""
# How `x` is made | the agent's change | how the user then looks at it.
_LATER_LOOKS = """
axes().figure | x.axes[0].set_title("a") | x.savefig(io.BytesIO())
axes() | x.plot([5, 9]) | x.figure.canvas.draw(); plt.savefig(io.BytesIO())
sm.OLS(y, X).fit() | x.params[0] = 9 | print(x.summary())
fits.Header([("A", 1)]) | x["B"] = 2 | x
np.ma.array([1, 2], mask=[1, 0]) | x[1] = 9 | x
table() | x["age"] *= 12 | str(x.groupby("name").age.apply(sum)) + str(x.T.loc["age"])
"""
# How `x` is made | a change that cannot be seen | the name to be given as not checked.
_UNSEEN = """
{"ids": itertools.count()} | next(x["ids"]) | x
[weakref.WeakValueDictionary()] | x[0]["a"] = Tank | x
types.SimpleNamespace(units=pint.UnitRegistry()) | x.units.define("dog = 7 * year") | x
None | plt.rcParams["font.size"] = 11 | plt.rcParams
functools.lru_cache(lambda n: n) | x(1) | x
"""
# How `made` is then built on the memory of the table `x` or the array `a` | what shows its values.
_BORROWERS = """
pl.from_pandas(x) | made["a"][0]
pl.from_pandas(x).lazy() | made.collect()["a"][0]
pl.DataFrame({"a": a}) | made["a"][0]
pa.Table.from_pandas(x) | made["a"][0].as_py()
{"in": [pa.array(a)]} | made["in"][0][0].as_py()
x.to_xarray() | made.a[0]
neighbors.KNeighborsRegressor(1, algorithm="brute"); made.fit(x[["a"]], a * 2) | made._fit_X[0, 0]
sm.OLS(a, np.ones(3)).fit() | made.model.endog[0]
scipy.spatial.KDTree(a[:, None]) | made.data[0, 0]
scipy.spatial.cKDTree(a[:, None]) | made.data[0, 0]
"""
CHANGES, USES, LATER_WORK, LATER_LOOKS, UNSEEN, BORROWERS = (
    [line.split(" | ") for line in cases.strip().splitlines()]
    for cases in (_CHANGES, _USES, _LATER_WORK, _LATER_LOOKS, _UNSEEN, _BORROWERS)
)
