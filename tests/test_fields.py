"""The libraries of particular sciences, which keep data in C, in files, or behind a `close`."""

import pytest

from jk_cli import InvalidRequest

pytestmark = pytest.mark.full
ROUTES = pytest.mark.parametrize("route", ["auto", "copies"])


@pytest.fixture
def lab(start_session):
    session = start_session("fields")
    session.run("import numpy as np, pandas as pd")
    with session.connect() as session.agent:
        yield session


KEEPERS = """
import diskcache, emcee, optuna, os, sqlite3, tempfile
os.mkdir("data")
backend = emcee.backends.HDFBackend("data/chain.h5")
sampler = emcee.EnsembleSampler(8, 2, lambda x: -x @ x, backend=backend)
sampler.run_mcmc(np.random.randn(8, 2), 10)
with pd.HDFStore("data/store.h5") as store: store["d"] = pd.DataFrame({"a": [1]})
cache = diskcache.Cache("data/cache"); cache["a"] = 1; cache["big"] = np.arange(100_000)
journal = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("data/j.log"))
study = optuna.create_study(storage=journal)
tmp = tempfile.TemporaryDirectory(dir=".")
"""


@ROUTES
def test_a_library_in_c_does_not_write_to_a_path_that_an_object_keeps(lab, monkeypatch, route):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    lab.run(KEEPERS)
    state = "int(sampler.iteration), sorted(cache), len(pd.read_hdf('data/store.h5'))"
    state += ", sorted(os.listdir('data'))"
    before = lab.value(state)
    for name, code in [
        ("sampler", "sampler.reset()"),
        ("sampler", "sampler.run_mcmc(None, 5)"),
        ("store", "store.open('w')"),
        ("cache", "cache.clear()"),
        ("cache", "del cache['big']"),
        ("study", "study.ask()"),
    ]:
        done = lab.jk("try", code)
        assert (done.returncode, f"`{name}`" in done.stderr) == (2, True), (code, done.stderr)
    assert lab.value(state) == before
    assert lab.agent.try_code("len(sampler.get_chain()), cache['a']").result_python == (10, 1)
    named = "c = sqlite3.connect(tmp.name + '/new.db'); c.execute('create table t (a)')"
    assert lab.agent.try_code(f"{named}; pd.Series([1]).to_hdf('new.h5', key='s')").ok


def test_a_write_that_could_not_be_stopped_is_told(lab, home):
    lab.run("import ctypes, tables; leaf = tables.Filters(); leaf.__dict__['file'] = 'kept.txt'")
    (home / "kept.txt").write_text("mine")
    tried = lab.agent.try_code("ctypes.CDLL(None).truncate(leaf.file.encode(), 0)")
    assert "kept.txt, which `leaf` keeps, really changed" in tried.warnings[0]


def test_an_open_file_is_read_in_a_fork_and_refused_on_copies(lab, monkeypatch):
    lab.run(
        "import tables, tifffile; pd.DataFrame({'a': [1]}).to_hdf('s.h5', key='d')\n"
        "tifffile.imwrite('i.tif', np.zeros((2, 8, 8))); tif = tifffile.TiffFile('i.tif')\n"
        "h5 = tables.open_file('s.h5'); store = pd.HDFStore('s.h5', 'r')"
    )
    tried = lab.agent.try_code("'/d' in h5, store['d'].shape, len(tif.pages)")
    assert (tried.result_python, tried.isolation) == ((True, (1, 1), 2), "fork")
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")
    with pytest.raises(InvalidRequest, match=r"`h5` \(it is an open file"):
        lab.agent.try_code("'/d' in h5")


def test_copies_are_whole_or_come_with_a_warning(lab, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")
    lab.run(
        "from rdkit import Chem; from rdkit.Chem import AllChem; import shapely\n"
        "m = Chem.AddHs(Chem.MolFromSmiles('CO')); m.SetProp('pIC50', '7.1')\n"
        "AllChem.EmbedMolecule(m); plot = shapely.set_precision(shapely.box(0, 0, 9, 9), 1)\n"
        "df, a = pd.DataFrame({'a': [1, -1]}), 5"
    )
    probe = "m.GetPropsAsDict(), m.GetConformer().GetPositions().tolist(), len(df.query('a > 0'))"
    tried = lab.agent.try_code(probe)
    assert (tried.result_python, tried.warnings) == (lab.value(probe), [])
    assert "`plot` was copied as shapely pickles it" in lab.agent.try_code("plot.area").warnings[0]


def test_stored_numbers_of_a_fits_table_are_not_shown_as_its_values(lab):
    lab.run(
        "from astropy.io import fits; ids = np.array([1, 60000], 'u2')\n"
        "columns = [fits.Column('id', 'I', bzero=32768, array=ids)]\n"
        "fits.BinTableHDU.from_columns(columns).writeto('t.fits'); rows = fits.getdata('t.fits')"
    )
    assert lab.agent.describe("rows").result_python["repr"] == "id"


def test_a_table_of_geometries_is_described_during_a_cell(lab):
    lab.run(f"{IMPORTS}g = places()")
    lab.agent.get_context()
    with lab.busy():
        text = lab.jk("describe", "g").stdout
    assert "geometry" in text and "Left out: its rows" in text


IMPORTS = """
import geopandas, igraph, lightgbm, mne, openpyxl, xarray; from PIL import Image
X, y = np.arange(200.0).reshape(100, 2), np.arange(100.0)
def fitted(): return lightgbm.LGBMRegressor(n_estimators=3, verbose=-1)
def raw(): return mne.io.RawArray(np.sin(X.T * 3).repeat(9, 1), mne.create_info(2, 100, "eeg"))
def saved_image():
    Image.new("RGB", (9, 9)).save("i.png"); image = Image.open("i.png"); image.load(); return image
xarray.Dataset({"a": ("n", [1, 2])}).to_netcdf("a.nc")
def on_disk(): return xarray.open_dataset("a.nc")
def places(): return geopandas.GeoDataFrame(geometry=geopandas.points_from_xy([1], [2]), crs=4326)
"""
# How `x` is made, the agent's change, and what shows it.
UNDONE = [
    ("Image.new('RGB', (40, 40))", "x = x.convert('L')", "x.mode"),
    ("Image.new('RGB', (40, 40))", "x.thumbnail((9, 9))", "x.size, len(x.tobytes())"),
    ("openpyxl.Workbook()", "x.active['A1'] = 5", "list(x.active.values)"),
    ("raw()", "x.filter(1, 10)", "float(x.get_data()[0, 5]), x.info['highpass']"),
    ("saved_image()", "x = x.resize((4, 4))", "x.size"),
    ("None", "with open('q', 'w') as x: x.write('a')", "x is None"),
    ("on_disk()", "x = x.isel(n=slice(1))", "x.sizes['n']"),
    ("on_disk()", "x['b'] = x.a * 2", "list(x)"),
    ("on_disk().load()", "x = x[[]]", "list(x)"),
    ("None", "x = fitted().fit(X, y)", "x is None"),
    ("fitted().fit(X, y)", "x.fit(X, -y)", "x.predict(X[:1]).tolist()"),
    ("places()", "x.to_crs(3857, inplace=True)", "x.crs.to_epsg(), x.geometry.x.tolist()"),
]


def test_objects_that_only_look_like_resources_are_undone(lab):
    lab.run(IMPORTS)
    for make, change, probe in UNDONE:
        lab.run(f"x = {make}")
        before = lab.value(probe)
        assert lab.agent.execute(f"{change};").undoable, change
        assert lab.value(probe) != before, change
        assert lab.agent.undo().ok and lab.value(probe) == before, change
    assert lab.agent.eval_expression("len(x)").unchecked == []


@pytest.mark.parametrize("cell", ["g.add_edge(0, 2)", "%run -i work.py"])
def test_undo_spares_later_work_that_it_cannot_see(lab, home, cell):
    (home / "work.py").write_text("g.add_edge(0, 2)")
    lab.run("import igraph")
    lab.agent.execute("g = igraph.Graph.Ring(4)")
    lab.run("print(g)")
    assert lab.agent.undo().ok
    lab.agent.execute("g = igraph.Graph.Ring(4)")
    lab.run(cell)
    assert "`g` changed after" in lab.agent.undo().evalue
    assert lab.value("g.ecount()") == 5


def test_a_dataset_that_is_held_for_undo_does_not_keep_its_file_open(lab):
    is_open = "any(f.path.endswith('a.nc') for f in __import__('psutil').Process().open_files())"
    lab.run(f"{IMPORTS}ds = on_disk(); ds['mine'] = 7")
    assert lab.agent.execute("del ds").undoable and not lab.value(is_open)
    assert lab.agent.undo().ok and lab.value("int(ds.mine), ds.a.values.tolist()") == (7, [1, 2])
    lab.run("ds = on_disk(); part = ds.a")
    assert lab.agent.execute("ds = ds.isel(n=0)").undoable and lab.value(is_open)
    lab.run("del ds, part")
    assert not lab.value(is_open)


def test_a_warning_and_a_setting_made_through_a_call_on_copies(lab, monkeypatch):
    monkeypatch.setenv("JK_TRY_ISOLATION", "copies")
    lab.run("import h5py;h5py.get_config().track_order = True")
    lab.run("np.zeros(1) / 0")
    tried = lab.agent.try_code("float(np.log(0)), h5py.__name__")
    assert tried.result_python == (-float("inf"), "h5py") and "RuntimeWarning" in tried.stderr
    assert "track_order = True" in tried.warnings[0]


def test_undo_does_not_bring_back_what_would_read_a_changed_file(lab):
    lab.run(IMPORTS)
    replace = "xarray.Dataset({'a': ('n', [8])}).to_netcdf('b.nc'); os.replace('b.nc', 'a.nc')"
    for before, change, after in [
        ("", "ds = ds.compute() * 2", "ds.to_netcdf('a.nc')"),
        ("", "ds.load(); ds.close(); ds['a'] = ds.a * 2; ds.to_netcdf('a.nc')", ""),
        (replace, "ds = None", ""),
        ("", "ds.load(); ds.close()", "os.remove('a.nc')"),
    ]:
        lab.run(f"import os; ds = on_disk(); {before}")
        assert lab.agent.execute(change).ok
        lab.run(after or "pass")
        refusal = lab.agent.undo().evalue
        assert "has changed since" in refusal or "close" in change, change
        assert refusal.startswith("Nothing was undone")
        lab.agent.undo(forget=True)


@pytest.mark.parametrize("by", ["user", "agent"])
def test_what_a_later_cell_drops_closes_at_that_line(lab, by):
    def run(code):
        return lab.run(code) if by == "user" else lab.agent.execute(code)

    lab.run(f"{IMPORTS}ds = on_disk(); held = {{'file': open('o.txt', 'w'), 'n': 1}}")
    assert lab.agent.execute("ds.attrs['a'] = 1").undoable
    run("ds = ds.load() * 2; ds.to_netcdf('a.nc'); saved = True")
    lab.run("ds = on_disk()")
    assert lab.agent.execute("ds = ds.rename(a='b')").undoable
    run("ds.load(); ds.close(); ds.to_netcdf('a.nc'); saved = saved and 'twice'")
    lab.run("held['file'].write('abc');")
    assert lab.agent.execute("held['n'] = 2").undoable
    run("del held; text = open('o.txt').read()")
    assert lab.value("saved, text") == ("twice", "abc")


def test_loading_a_variable_is_told_from_replacing_it(lab):
    lab.run(IMPORTS)
    for code, detail in [
        ("ds['b'] = ds.a * 2", "variables a (perhaps only loaded), b"),
        ("ds['a'] = ds.a * 2", "variable a"),
    ]:
        lab.run("ds = on_disk()")
        assert lab.agent.execute(code).changes[0]["detail"] == detail


@ROUTES
def test_a_trial_does_not_empty_a_file_that_the_session_has_open(lab, home, monkeypatch, route):
    monkeypatch.setenv("JK_TRY_ISOLATION", route)
    lab.run(f"{IMPORTS}import h5py, netCDF4; from netCDF4 import Dataset; ds = on_disk()")
    before = (home / "a.nc").read_bytes()
    for code in (
        "ds.load(); ds.close(); ds.to_netcdf('a.nc')",
        "xarray.Dataset().to_netcdf('a.nc')",
        "Dataset('a.nc', 'w')",
        "netCDF4.Dataset(filename='a.nc', mode='w')",
        "h5py.File('a.nc', 'w')",
    ):
        with pytest.raises(InvalidRequest, match="nc, which the session has open"):
            lab.agent.try_code(code)
        assert (home / "a.nc").read_bytes() == before
    tried = lab.agent.try_code("ds.to_netcdf('b.nc'); isinstance(Dataset('b.nc'), Dataset)")
    assert tried.result_python is True and "Dataset" not in [c["name"] for c in tried.changes]


def test_a_read_does_not_leave_a_closed_dataset_open(lab):
    lab.run(f"{IMPORTS}with on_disk() as ds: pass")
    assert lab.agent.eval_expression("int(ds.a.sum())").result_python == 3
    lab.run("xarray.Dataset().to_netcdf('a.nc')")
