"""The cells of a table or an array as plain values that say exactly the same."""

from __future__ import annotations

import array
import datetime
import math
import sys
from collections import deque
from typing import Any

from ..inspect.kinds import (
    SCALARS,
    as_library_object,
    base_named,
    kind_of,
    library_class,
    type_name,
)
from ..inspect.static import attributes, package_of

MAX_DEPTH = 100
_EXACT_AS_TEXT = (
    *("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "pathlib.PurePath"),
    *("pandas.Period", "pandas.Interval"),
)
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1}
_DECIMALS = {"ms": 3, "us": 6, "ns": 9, "ps": 12, "fs": 15, "as": 18}


class Inexact(Exception):
    """The format cannot hold this. The message completes "it holds ..."."""


def plain_array(value: Any) -> Any:
    if kind_of(type(value)) == "tensor":
        value = value.detach().cpu()
        return (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    if library_class(type(value)) is not type(value) and attributes(value):
        raise Inexact(f"a {type_name(type(value))}, which is more than its numbers, such as a unit")
    return as_library_object(value)


def has_own_index(data: Any) -> bool:
    """Whether it is a pandas table or series with an index that does more than count the rows."""
    if not base_named(type(data), ["pandas.NDFrame"]):
        return False
    index = data.index
    numbers = sys.modules["pandas"].RangeIndex(len(index))
    counts_rows = index.empty or (index.dtype.kind in "iu" and index.equals(numbers))
    return not counts_rows or any(name is not None for name in index.names)


def without_labels(data: Any) -> Any:
    """For a place that has room only for the values."""
    if has_own_index(data):
        raise Inexact("an index, whose labels would be lost")
    if kind_of(type(data)) == "labelled array" and data.coords:
        raise Inexact("coordinates, which would be lost")
    return data


def duration(count: int, unit: str) -> str:
    """In ISO 8601, such as `P1DT2H0M3.5S`."""
    sign, decimals = "-" * (count < 0), _DECIMALS.get(unit, 0)
    if unit in ("Y", "M"):
        return f"{sign}P{abs(count)}{unit}"
    if unit not in _SECONDS and not decimals:
        raise Inexact("durations with no unit")
    seconds, part = divmod(abs(count) * _SECONDS.get(unit, 1), 10**decimals)
    days, seconds = divmod(seconds, 86400)
    fraction = f".{part:0{decimals}}".rstrip("0") if part else ""
    return f"{sign}P{days}DT{seconds // 3600}H{seconds // 60 % 60}M{seconds % 60}{fraction}S"


class Cells:
    """Gives None, numbers, text and bytes, in lists, sets and dicts."""

    def __init__(self, for_csv: bool) -> None:
        self._for_csv = for_csv

    def plain(self, cell: Any, depth: int = 0) -> Any:
        cls = type(cell)
        if id(cls) in SCALARS:
            return cell
        if depth > MAX_DEPTH:
            raise Inexact(f"itself, or is nested more than {MAX_DEPTH} deep")
        kind = kind_of(cls)
        if kind == "scalar":
            return self._scalar(cell)
        if base_named(cls, ["pandas.NAType", "pandas.NaTType", "numpy.MaskedConstant"]):
            return None
        if kind in ("array", "tensor", "series") and not self._for_csv:
            return self.of(without_labels(cell))
        if isinstance(cell, dict):
            pairs = [
                (self.plain(k, depth + 1), self.plain(v, depth + 1)) for k, v in list(cell.items())
            ]
            if len(dict(pairs)) < len(pairs):
                raise Inexact("two keys that would become one")
            return dict(pairs)
        base: Any
        exactly: Any
        for base in (tuple, set, frozenset, list, deque, array.array):
            if isinstance(cell, base):
                items = [self.plain(item, depth + 1) for item in list(cell)]
                return items if base in (deque, array.array) else base(items)
        for base, exactly in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if isinstance(cell, base):
                return exactly(cell)
        if isinstance(cell, datetime.timedelta):
            if hasattr(cell, "to_timedelta64"):
                return str(cell) if self._for_csv else self._scalar(cell.to_timedelta64())
            return duration(cell // datetime.timedelta(microseconds=1), "us")
        if isinstance(cell, (datetime.date, datetime.time)):
            return self._time(cell.isoformat())
        if base_named(cls, _EXACT_AS_TEXT):
            return str(cell)
        raise Inexact(f"a {type_name(cls)}")

    def _time(self, text: str) -> str:
        return text.replace("T", " ") if self._for_csv else text

    def _scalar(self, cell: Any) -> Any:
        numpy, dtype = sys.modules["numpy"], cell.dtype
        if dtype.names:
            return tuple(self.plain(cell[name]) for name in dtype.names)
        if dtype.kind in "mM" and numpy.isnat(cell):
            return None
        if dtype.kind == "M":
            return self._time(str(numpy.datetime_as_string(cell)))
        if dtype.kind == "m":
            unit, step = numpy.datetime_data(dtype)
            return duration(int(cell.astype("i8")) * step, unit)
        if dtype.char == "G" and dtype.itemsize > 16:
            raise Inexact("complex numbers of extended precision")
        if dtype.kind == "f" and (dtype.itemsize > 8 or (self._for_csv and dtype.itemsize < 8)):
            shortest = numpy.format_float_scientific(cell, unique=True, trim="0")
            return shortest if dtype.itemsize > 8 else float(shortest)
        return cell.item()

    def of(self, data: Any) -> Any:
        """All the cells of a series, or of an array in nested lists."""
        if kind_of(type(data)) != "series":
            return self._of_array(plain_array(data))
        return (
            self._of_polars(data) if package_of(type(data)) == "polars" else self._of_pandas(data)
        )

    def _is_ordinary(self, dtype: Any) -> bool:
        """Whether `tolist` already gives what we want."""
        is_short = dtype.kind == "f" and dtype.itemsize < 8 and self._for_csv
        return dtype.kind in "biufUS" and dtype.char != "g" and not is_short

    def _of_array(self, data: Any) -> Any:
        if self._is_ordinary(data.dtype):
            return data.tolist()
        if data.ndim > 1:
            return [self._of_array(row) for row in data]
        if data.dtype.names and data.ndim:
            return list(zip(*(self._of_array(data[name]) for name in data.dtype.names)))
        return [self.plain(cell) for cell in data] if data.ndim else self.plain(data[()])

    def _of_pandas(self, series: Any) -> list[Any]:
        dtype, missing = series.dtype, series.isna().tolist()
        if "time64[ns]" in str(dtype) and "datetime" not in str(dtype):  # Python has no such time.
            if not str(dtype).startswith("time64"):
                raise Inexact(f"times in nanoseconds inside {dtype}")
            cells = series.array.__arrow_array__().cast("string").to_pylist()
        elif package_of(type(dtype)) == "numpy" and dtype.kind in "biuf":
            cells = self._of_array(series.to_numpy())
        else:
            cells = [None if gone else self.plain(x) for x, gone in zip(series.array, missing)]
        return (
            [None if gone else cell for cell, gone in zip(cells, missing)]
            if any(missing)
            else cells
        )

    def _of_polars(self, series: Any) -> list[Any]:
        """Python's own times stop at microseconds, so Polars has to print them."""
        dtype = series.dtype
        base = str(dtype.base_type())
        if base == "Duration":
            counts = series.to_physical().to_list()
            return [None if n is None else duration(n, dtype.time_unit) for n in counts]
        if base in ("Datetime", "Date", "Time"):
            clock = f"%H:%M:%S%.{_DECIMALS[getattr(dtype, 'time_unit', 'ns')]}f"
            pattern = {"Date": "%Y-%m-%d", "Time": clock}.get(base, self._time("%Y-%m-%dT") + clock)
            if getattr(dtype, "time_zone", None):
                has_seconds = (series.dt.base_utc_offset().dt.total_seconds() % 60 != 0).any()
                pattern += "%::z" if has_seconds else "%:z"
            return list(series.dt.to_string(pattern).to_list())
        if base == "Struct":
            fields = {
                name: self._of_polars(series.struct.field(name)) for name in series.struct.fields
            }
            rows = [dict(zip(fields, row)) for row in zip(*fields.values())] or [{}] * len(series)
            return [None if gone else row for row, gone in zip(rows, series.is_null())]
        if base in ("List", "Array"):
            return [None if row is None else self._of_polars(row) for row in series]
        cells = series.to_list()
        return cells if dtype.is_integer() or dtype.is_float() else list(map(self.plain, cells))


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float):
        return math.isnan(cell)
    return cell is None or bool(base_named(type(cell), ["pandas.NAType", "pandas.NaTType"]))
