"""The types that jk knows. They are recognised by name, so that nothing is imported."""

from __future__ import annotations

import datetime
import mmap
import sys
import types
from typing import Any

from .static import (
    attributes,
    class_attribute,
    instance_dict,
    is_a,
    mro,
    name_of,
    package_of,
    slots_of,
)

_NAMES = {
    "pandas table": "pandas.DataFrame",
    "polars table": "polars.DataFrame",
    "series": "pandas.Series pandas.Index polars.Series",
    "array": "numpy.ndarray",
    "scalar": "numpy.generic",
    "tensor": "torch.Tensor",
    "sparse": "scipy.spmatrix scipy.sparray",
    "labelled array": "xarray.DataArray",
    "dataset": "xarray.Dataset",
    "figure": "matplotlib.Figure",
    # Printing or measuring one of these runs a query or a computation.
    "lazy": "polars.LazyFrame django.QuerySet duckdb.DuckDBPyRelation _duckdb.DuckDBPyRelation "
    "ibis.Expr pyspark.DataFrame dask.DaskMethodsMixin",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
TABLES = ("pandas table", "polars table")
DATA = (*TABLES, "series", "array", "tensor", "sparse", "labelled array", "dataset")

# Small values whose `repr` looks at nothing but the value.
_LEAF_NAMES = """
    datetime.date datetime.time datetime.timedelta datetime.timezone zoneinfo.ZoneInfo
    decimal.Decimal fractions.Fraction uuid.UUID re.Pattern re.Match pathlib.PurePath
    ipaddress._IPAddressBase logging.Logger _thread.lock _thread.RLock _io.FileIO
    numpy.dtype numpy.ufunc numpy.Generator numpy.RandomState torch.device torch.dtype
    pandas.Timestamp pandas.Timedelta pandas.Period pandas.Interval pandas.NAType pandas.NaTType
    pandas.BaseOffset pandas.ExtensionDtype polars.DataType astropy.UnitBase pint.UnitsContainer
"""
LEAVES = frozenset(_LEAF_NAMES.split())
_PLAIN_IN_PANDAS = ("pandas.NAType", "pandas.NaTType", "pandas.Timestamp", "pandas.Timedelta")
_TIME_ZONES = ("builtins", "datetime", "zoneinfo", "backports", "pytz", "dateutil")
# By `id`, since hashing a class can run its metaclass.
SCALARS = frozenset(map(id, (type(None), bool, int, float, complex, str, bytes)))
_SIMPLE = frozenset(map(id, (range, type(...), type(NotImplemented), types.GeneratorType)))

_kinds: dict[int, tuple[type, str | None]] = {}


def dotted(cls: type) -> str:
    return f"{package_of(cls)}.{name_of(cls)}"


def base_named(cls: type, names: Any) -> type | None:
    """The nearest class among its bases with one of these names, such as `pandas.Index`."""
    return next((base for base in mro(cls) if dotted(base) in names), None)


def kind_of(cls: type) -> str | None:
    known = _kinds.get(id(cls))
    if known is None:
        if len(_kinds) > 1000:
            _kinds.clear()
        base = base_named(cls, _KINDS)
        known = _kinds[id(cls)] = cls, None if base is None else _KINDS[dotted(base)]
    return known[1]


def type_name(cls: type) -> str:
    """`int`, `pandas.DataFrame`, or the bare name of a class defined in the session."""
    return name_of(cls) if package_of(cls) in ("builtins", "__main__") else dotted(cls)


def leaf_base(value: object) -> type | None:
    """The known class by whose `repr` this small value can be shown, if there is one."""
    cls = type(value)
    if id(cls) in _SIMPLE:
        return cls
    base = base_named(cls, LEAVES)
    if package_of(base or object) == "pandas" and not _prints_only_plain_values(value):
        return None
    for timed in (datetime.datetime, datetime.time):
        if issubclass(cls, timed):
            zone = vars(timed)["tzinfo"].__get__(value)
            base = base if package_of(type(zone)) in _TIME_ZONES else None
    return base and next(own for own in mro(cls) if package_of(own) == package_of(base))


def _prints_only_plain_values(dtype: Any) -> bool:
    """A categorical or a sparse dtype prints values of the user's."""
    stored = attributes(dtype)
    labels: Any = attributes(stored.get("_categories")).get("_data")
    is_of_objects = kind_of(type(labels)) == "array" and labels.dtype.hasobject
    return all(map(_is_plain, [stored.get("_fill_value"), *(labels if is_of_objects else ())]))


def library_class(cls: type) -> type:
    """For a subclass of a known kind of data, the class that its library provides."""
    package = package_of(base_named(cls, _KINDS) or cls)
    return next(base for base in mro(cls) if package_of(base) == package)


def as_library_object(value: Any) -> Any:
    """The same data in its library's own class, so that no subclass's method runs. Or None."""
    cls = type(value)
    own, kind = library_class(cls), kind_of(cls)
    if kind == "array":
        return _as_numpy(value)
    if kind in ("dataset", "labelled array") and not all(map(_is_plain, _names_in(value))):
        return None  # xarray hashes and prints them at every step.
    if own is cls and package_of(cls) != "pandas":
        return value
    if kind in ("tensor", "scalar") or base_named(cls, ["pandas.Index"]):
        return value if own is cls else None
    twin: Any = object.__new__(own)
    stored = attributes(value)
    for name, slot in slots_of(own).items():
        if name in stored:
            slot.__set__(twin, stored[name])
    if instance_dict(twin) is not None:
        # pandas deep-copies `attrs`, which can hold anything, at every step.
        blank: dict[str, Any] = {name: {} for name in ("_attrs", "_item_cache") if name in stored}
        vars(twin).update({**stored, **blank})
    return twin


def _names_in(labelled: Any) -> list[Any]:
    """Those of an xarray object, its variables and their dimensions. Any object can be one."""
    stored = attributes(labelled)
    variables = stored.get("_variables", stored.get("_coords", {}))
    parts = [*variables.values(), stored.get("_variable")]
    return [stored.get("_name"), *variables, *(attributes(x).get("_dims") for x in parts)]


def _is_plain(name: Any) -> bool:
    cls = type(name)
    if cls is tuple:
        return all(map(_is_plain, name))
    return (
        id(cls) in SCALARS
        or package_of(cls) in ("numpy", "datetime")
        or dotted(cls) in _PLAIN_IN_PANDAS
    )


def _as_numpy(array: Any) -> Any:
    numpy = sys.modules["numpy"]
    plain = numpy.ndarray.view(array, numpy.ndarray)
    if base_named(type(array), ["numpy.MaskedArray", "astropy.Masked"]):
        return numpy.ma.MaskedArray(plain, mask=attributes(array)["_mask"])
    return plain


def memory_owner(array: Any) -> Any:
    """The array or the buffer whose memory it looks at."""
    base_of = vars(sys.modules["numpy"].ndarray)["base"].__get__
    while kind_of(type(array)) == "array" and base_of(array) is not None:
        array = base_of(array)
    return array


def is_unmapped(array: Any) -> bool:
    """Whether its memory is a map that was closed, or whose file has shrunk. A read would crash."""
    array = memory_owner(array)
    if not is_a(array, mmap.mmap):
        return False
    try:
        return mmap.mmap.closed.__get__(array) or mmap.mmap.size(array) < len(array)  # type: ignore[attr-defined]
    except (OSError, ValueError):  # It has no file.
        return False


def unit_of(value: object) -> str | None:
    """The unit of an Astropy or pint quantity."""
    stored = attributes(value) if package_of(type(value)) in ("astropy", "pint") else {}
    unit = stored.get("_unit", stored.get("_units"))
    return str(unit) if unit is not None and leaf_base(unit) is type(unit) else None


def dtype_text(dtype: Any) -> str:
    """Other packages can add dtypes to pandas."""
    cls = type(dtype)
    is_sparse = name_of(cls) == "SparseDtype"
    if is_sparse and not _prints_only_plain_values(dtype):
        return "Sparse"
    if package_of(cls) in ("numpy", "pandas", "polars", "torch"):
        return str(dtype)
    name = class_attribute(cls, "name")
    return name if type(name) is str else name_of(cls)
