"""Finds the variables that look at some memory, as many do that were made from an array."""

from __future__ import annotations

from typing import Any, Container, Iterator, NamedTuple

from ..inspect.kinds import base_named, kind_of
from ..inspect.static import package_of
from .arrays import plain
from .budget import Budget
from .libraries import POLARS
from .snapshot import Snapshot

_SECONDS = 2
_ANYWHERE = (0, 1 << 64)


class Borrowers(NamedTuple):
    # Arrays and tensors, on their own or in plain containers. Everyone expects a view to follow.
    views: set[str]
    # The tables, models and the like, which pass for having data of their own.
    hidden: set[str]
    too_large: set[str]


def _span(start: int, shape: Any, strides: Any, itemsize: int) -> Iterator[tuple[int, int]]:
    steps = [(length - 1) * stride for length, stride in zip(shape, strides)]
    if all(shape):
        low = start + sum(step for step in steps if step < 0)
        yield low, low + sum(map(abs, steps)) + itemsize


def _in_polars(series: Any) -> Iterator[tuple[int, int]]:
    if series.dtype.is_nested():
        is_struct = hasattr(series.dtype, "fields")
        for part in series.struct.unnest().get_columns() if is_struct else [series.explode()]:
            yield from _in_polars(part)
    elif series.dtype.is_numeric() or series.dtype.is_temporal():  # It converts any others.
        for chunk in series.to_physical().get_chunks():
            # A stretch without nulls is given out as it lies, and one item shows where all are.
            if chunk.null_count() < len(chunk):
                place = chunk.is_not_null().arg_max()
                item = chunk.slice(place, 1).to_numpy()
                start = item.__array_interface__["data"][0] - place * item.itemsize
                yield start, start + len(chunk) * item.itemsize


def _in_arrow(data: Any) -> Iterator[tuple[int, int]]:
    if base_named(type(data), ["pyarrow.Table", "pyarrow.RecordBatch"]):
        for column in data.columns:
            yield from _in_arrow(column)
    elif base_named(type(data), ["pyarrow.ChunkedArray", "pyarrow.Array"]):
        for chunk in getattr(data, "chunks", [data]):
            yield from ((b.address, b.address + b.size) for b in chunk.buffers() if b is not None)


def _spans(obj: Any) -> list[tuple[int, int]]:
    """The ranges of addresses that it reads."""
    kind, package = kind_of(type(obj)), package_of(type(obj))
    try:
        if kind == "array":
            view = plain(obj)
            start = view.__array_interface__["data"][0]
            return [*_span(start, view.shape, view.strides, view.itemsize)]
        if kind == "tensor" and package == "torch" and str(obj.layout) == "torch.strided":
            size = obj.element_size()
            return [*_span(obj.data_ptr(), obj.shape, [n * size for n in obj.stride()], size)]
        if base_named(type(obj), ["polars.DataFrame", "polars.Series"]):
            return [span for x in POLARS.columns(POLARS.read(obj)) for span in _in_polars(x)]
        if package == "pyarrow":
            return [*_in_arrow(obj)]
    except Exception:
        return [_ANYWHERE]
    return [_ANYWHERE] if base_named(type(obj), ["polars.LazyFrame"]) else []


def borrowers_of(
    arrays: list[Any], variables: dict[str, Any], own: Container[int], were_used: bool
) -> Borrowers:
    """`own` has the ids of the arrays' rightful holders. To hold one of those is not to borrow.

    If the user has worked with the arrays, anything in C may have been built on them.
    """
    written = [span for array in arrays for span in _spans(array)]
    boxes = {name: [value] for name, value in variables.items() if id(value) not in own}
    session = Snapshot(Budget(_SECONDS, None), {})
    too_large = set(session.add_all(boxes, None))
    readers = {
        key
        for obj, key in session.held_objects()
        if any(low < end and start < high for low, high in _spans(obj) for start, end in written)
    }
    readers |= session.of_unknown_size if were_used else set()
    for key, node in session.nodes.items():
        if key in own:
            node.links = []
    views = {key for key in readers if key in session.nodes and _is_a_view(session.nodes[key].obj)}
    libraries = [
        key
        for key, node in session.nodes.items()
        if (node.is_a_librarys() or _is_built_in_c(node.obj)) and key not in views
    ]
    found = Borrowers(set(), set(), too_large)
    holders = session.above(readers)
    hiders = session.above((readers - views) | holders.intersection(libraries))
    for name, box in boxes.items():
        if id(box) in holders:
            (found.hidden if id(box) in hiders else found.views).add(name)
    return found


def _is_a_view(obj: Any) -> bool:
    return kind_of(type(obj)) in ("array", "tensor")


def _is_built_in_c(obj: Any) -> bool:
    """Such as a `cKDTree`, which has no attributes to tell that it is a library's."""
    return package_of(type(obj)) in ("scipy", "sklearn")
