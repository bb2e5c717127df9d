"""Python environments for the kernels under test. They are built once, in `.envs/`."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]
# Before any test replaces HOME, so that installers find their caches.
REAL_ENVIRONMENT = dict(os.environ)

_THIS_PYTHON = Path(sys.executable).resolve()
_SCIENCE = ["numpy", "pandas", "matplotlib", "tqdm"]
_TABLES = ["polars", "pyarrow", "scipy", "xarray"]
_CHARTS = ["altair", "bokeh", "nbformat", "plotly", "vl-convert-python"]
_ZOO = [
    *_SCIENCE,
    *_TABLES,
    *["dask[array]", "h5py", "ipywidgets", "joblib", "netCDF4", "scikit-learn", "seaborn"],
    *["astropy", "networkx", "pint", "pydantic", "sqlalchemy", "statsmodels", "sympy"],
]
_FIELDS = [
    *["astropy", "diskcache", "emcee", "geopandas", "h5py", "igraph", "lightgbm", "mne"],
    *["openpyxl", "optuna", "rdkit", "scikit-learn", "tables", "tifffile"],
    *["netCDF4", "xarray"],
]
_IPYKERNEL7 = ["ipykernel>=7,<8"]
_SPYDER_KERNELS = ["spyder-kernels>=3.1,<4", "ipykernel<7", "ipython<9.18"]
# None of these has spyder-jk.
KERNELS = {
    "ipykernel7": [*_IPYKERNEL7, *_SCIENCE, *_TABLES],
    "spyder-kernels": [*_SPYDER_KERNELS, *_SCIENCE],
    "python3.8": ["ipykernel", "pyzmq<27.1", *_SCIENCE],
    "ipython7": ["ipython==7.34.0", "ipykernel==6.17.1", *_SCIENCE],
    "spyder-kernels-3.2": ["spyder-kernels>=3.2.0a2,<3.3", "ipython<9.18"],
    "charts": [*_IPYKERNEL7, *_SCIENCE, *_CHARTS],
    "fields": [*_IPYKERNEL7, *_SCIENCE, *_FIELDS],
    "ipykernel7-zoo": [*_IPYKERNEL7, *_ZOO],
    "spyder-kernels-zoo": [*_SPYDER_KERNELS, *_ZOO],
}
# A fixture can put one environment in the place of another, for the length of a test.
STAND_INS = {}


def need(found, what):
    """Skip a test on a machine that lacks a program. In CI, that is a failure."""
    if not found:
        (pytest.fail if REAL_ENVIRONMENT.get("CI") else pytest.skip)(f"needs {what}")
    return found


def need_x86():
    """No installation can mend this, so it is a skip in CI too."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 machine")


def need_program(name):
    return need(shutil.which(name), name)


def uv(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "uv", *map(str, arguments)],
        env={**REAL_ENVIRONMENT, "UV_NATIVE_TLS": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def build(name, requirements, python=_THIS_PYTHON):
    """The interpreter of an environment with these requirements, given as to `pip install`."""
    folder = ROOT / ".envs" / name
    interpreter = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, recipe = folder / "recipe.txt", "\n".join(map(str, [python, *requirements]))
    folder.parent.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (stamp.exists() and stamp.read_text() == recipe and interpreter.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            uv("venv", "--python", python, folder)
            uv("pip", "install", "--compile-bytecode", "--python", interpreter, *requirements)
            stamp.write_text(recipe)
    return interpreter


def kernel_python(name):
    if "JK_TEST_UNDER_WINE" in REAL_ENVIRONMENT:  # One environment serves for everything there.
        return Path(sys.executable)
    name = STAND_INS.get(name, name)
    if name != "python3.8":
        return build(name, KERNELS[name])
    old = REAL_ENVIRONMENT.get("JK_TEST_PYTHON38")
    return build(name, KERNELS[name], need(old, "a Python 3.8, named by JK_TEST_PYTHON38"))
