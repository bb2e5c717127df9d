"""Writes Parquet and NumPy's own format. Their libraries convert what does not fit, so check."""

from __future__ import annotations

import io
import sys
from typing import IO, Any

from ..inspect.kinds import kind_of
from ..inspect.static import package_of
from .cells import Inexact, is_missing, plain_array, without_labels
from .text import Column, InexactColumn, as_table, blaming, columns_of


def _is_same(given: Any, stored: Any) -> bool:
    if is_missing(given) or is_missing(stored):
        return is_missing(given) and is_missing(stored)
    if kind_of(type(given)) == "array":
        given = list(given)
    elif kind_of(type(given)) == "scalar" and given.dtype.kind in "biuf":
        given = given.item()  # NumPy would round both sides to compare them.
    if isinstance(given, dict):
        alike = isinstance(stored, dict) and given.keys() == stored.keys()
        return alike and all(_is_same(item, stored[key]) for key, item in given.items())
    if isinstance(given, (list, tuple)):
        alike = isinstance(stored, list) and len(given) == len(stored)
        return alike and all(map(_is_same, given, stored))
    return bool(given == stored)


def _check_for_parquet(series: Any) -> None:
    if package_of(type(series)) == "polars":
        if "Object" in str(series.dtype):
            raise Inexact("Python objects")
    elif series.dtype == object:
        sys.modules["pandas"].io.parquet.get_engine("pyarrow")
        stored = sys.modules["pyarrow"].Array.from_pandas(series).to_pylist()
        if not _is_same(series.tolist(), stored):
            raise Inexact("values of mixed kinds, which Parquet would convert")


def _to_parquet(table: Any) -> memoryview:
    stored = io.BytesIO()
    (table.write_parquet if hasattr(table, "write_parquet") else table.to_parquet)(stored)
    return stored.getbuffer()


def write_parquet(value: Any, file: IO[bytes]) -> bool:
    table = as_table(value)
    if table is None:
        return False
    columns = columns_of(table)
    names = [column.name for column in columns if not column.is_index]
    for column in columns:
        with blaming("index" if column.is_index and column.name is None else column.name):
            _check_for_parquet(column.data)
            if not column.is_index and type(column.name) is not type(names[0]):
                raise Inexact("a name of another type than the first column's")
    try:
        # A subclass may know more: GeoPandas writes its geometry.
        file.write(_to_parquet(value if kind_of(type(value)) == "pandas table" else table))
    except (ValueError, TypeError, NotImplementedError, OverflowError):
        for column in columns:
            if names.count(column.name) > 1:
                raise InexactColumn(column.name, "a name that another column has too") from None
            with blaming(column.name):
                _to_parquet(column.data.to_frame("column"))
        raise
    return True


def _column_as_array(column: Column) -> Any:
    numpy, series = sys.modules["numpy"], column.data
    is_polars = package_of(type(series)) == "polars"
    if getattr(series.dtype, "time_zone", None) or getattr(series.dtype, "tz", None):
        raise Inexact("times with a zone")
    array = series.to_numpy()
    if array.dtype.kind not in "mM":
        is_float = series.dtype.is_float() if is_polars else series.dtype.kind in "fc"
        if not is_float and (series.null_count() if is_polars else series.isna().any()):
            raise Inexact("missing values")
        if array.dtype == object:
            array = _list_as_array(series.to_list())
    if array.ndim > 1:
        raise Inexact("lists")
    return numpy.asarray(array)


def _list_as_array(items: Any) -> Any:
    array = sys.modules["numpy"].array(items)
    if array.dtype.hasobject or not _is_same(items, array.tolist()):
        raise Inexact("values that no one NumPy type can")
    return array


def _stack(columns: list[Column]) -> Any:
    numpy, arrays = sys.modules["numpy"], []
    for column in columns:
        with blaming(column.name):
            arrays.append(_column_as_array(column))
            kinds = {
                "number" if a.dtype.kind in "biufc" else a.dtype.kind
                for a in arrays[:: len(arrays) - 1 or 1]
            }
            if len(kinds) > 1:
                raise Inexact("another kind of value than the first column")
    common = numpy.result_type(*{array.dtype for array in arrays} or [float])
    for column, array in zip(columns, arrays):
        if array.dtype != common and array.dtype.kind in "iumM":
            with blaming(column.name), numpy.errstate(all="ignore"):
                converted = array.astype(common)
                is_time = array.dtype.kind in "mM"
                back = converted.astype(array.dtype).view("i8") if is_time else converted
                if back.tolist() != (array.view("i8") if is_time else array).tolist():
                    raise Inexact(f"values that would change as {common}, like the other columns")
    return numpy.stack([a.astype(common) for a in arrays], 1) if arrays else numpy.empty((0, 0))


def write_npy(value: Any, file: IO[bytes]) -> bool:
    kind, table = kind_of(type(value)), as_table(value)
    if "numpy" not in sys.modules:
        return False
    without_labels(value)
    if table is not None:
        array = _stack(columns_of(table))
        array = array[:, 0] if kind == "series" and array.shape[1] == 1 else array
    elif kind in ("array", "tensor", "labelled array"):
        array = plain_array(value.to_numpy() if kind == "labelled array" else value)
    elif kind == "scalar":
        array = value
    elif isinstance(value, (list, tuple)):
        array = _list_as_array(value)
    else:
        return False
    if hasattr(array, "mask"):
        if (
            sys.modules["numpy"].ma.flatten_mask(array.mask).any()
            if array.dtype.names
            else array.mask.any()
        ):
            raise Inexact("masked values")
        array = array.data
    if array.dtype.hasobject:
        array = _list_as_array(array.tolist())
    sys.modules["numpy"].save(file, array, allow_pickle=False)
    return True
