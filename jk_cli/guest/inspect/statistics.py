"""Counts, ranges and means, a piece at a time, so that they need little memory."""

from __future__ import annotations

import math
import sys
from typing import Any, Iterator

from ..protocol import Facts

PIECE_ITEMS = 1 << 18
MAX_DISTINCT = 100_000


def pieces(array: Any) -> Iterator[Any]:
    """Views of an array or a tensor that together hold each item once."""
    size = math.prod(array.shape)
    if size <= PIECE_ITEMS:
        yield array
        return
    rows = PIECE_ITEMS // (size // len(array))
    for start in range(0, len(array), rows or 1):
        yield from [array[start : start + rows]] if rows else pieces(array[start])


def _as_numbers(piece: Any) -> Any:
    if hasattr(piece, "detach"):
        piece = piece.detach().cpu()
        piece = (piece.float() if "bfloat" in str(piece.dtype) else piece).numpy()
    return piece.compressed() if hasattr(piece, "compressed") else piece


def of_array(array: Any) -> Facts | None:
    numpy = sys.modules.get("numpy")
    if numpy is None or not math.prod(array.shape) or getattr(array.dtype, "names", None):
        return None
    if (
        hasattr(array, "strides")
        and array.ndim > 1
        and abs(array.strides[0]) < abs(array.strides[-1])
    ):
        array = array.T  # In the order of its memory.
    count = non_finite = 0
    mean = squares = numpy.float64(0)
    ends = []
    for values in map(_as_numbers, pieces(array)):
        if values.dtype.kind not in "biuf":
            return None
        finite = numpy.isfinite(values)
        if not finite.all():
            non_finite += int(values.size - finite.sum())
            values = values[finite]
        if values.size:
            ends += [values.min(), values.max()]
            with numpy.errstate(all="ignore"):
                # Each piece's mean and spread are merged into those so far.
                step, share = values.mean(dtype=float) - mean, values.size / (count + values.size)
                squares += values.var(dtype=float) * values.size + (
                    step**2 * count * share if count else 0
                )
                mean, count = mean + step * share, count + values.size
    if not count:
        return {"non_finite": non_finite}
    low, high = (x.item() if x.itemsize <= 8 else float(x) for x in (min(ends), max(ends)))
    spread = math.sqrt(squares / count) if squares >= 0 else math.nan
    return {"non_finite": non_finite, "min": low, "max": high, "mean": float(mean), "std": spread}


def of_column(column: Any) -> Facts:
    """For a series of pandas or Polars: its nulls, and its range or how many values it has."""
    is_polars, dtype = hasattr(column, "null_count"), column.dtype
    ordered = dtype.is_numeric() or dtype.is_temporal() if is_polars else dtype.kind in "iufmM"
    nulls, ends = 0, []
    distinct: set[Any] | None = set()
    for start in range(0, len(column), PIECE_ITEMS):
        piece = (column if is_polars else column.iloc)[start : start + PIECE_ITEMS]
        present = piece.drop_nulls() if is_polars else piece.dropna()
        nulls += len(piece) - len(present)
        if ordered and len(present):
            ends += [end for end in (present.min(), present.max()) if end == end]
        elif distinct is not None and len(distinct) <= MAX_DISTINCT:
            try:
                distinct.update(present.unique())
            except Exception:  # Lists and dicts cannot be counted.
                distinct = None
    if ends:
        return {"nulls": nulls, "min": str(min(ends)), "max": str(max(ends))}
    if distinct is None or (ordered and nulls < len(column)):
        return {"nulls": nulls}
    if len(distinct) > MAX_DISTINCT and len(column) > PIECE_ITEMS:
        return {"nulls": nulls, "distinct_over": MAX_DISTINCT}
    return {"nulls": nulls, "distinct": len(distinct)}
