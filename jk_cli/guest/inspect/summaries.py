"""One line about a variable, at a cost that does not grow with its data."""

from __future__ import annotations

import math
import mmap
import re
import sys
from itertools import islice
from typing import Any, Iterable

from ..protocol import Facts
from .kinds import (
    DATA,
    SCALARS,
    TABLES,
    as_library_object,
    base_named,
    dtype_text,
    is_unmapped,
    kind_of,
    memory_owner,
    unit_of,
)
from .masking import is_secret_name
from .previews import join, length_of, preview, shape_of, shorten
from .static import is_a, module_of, name_of, package_of

_IPYTHONS_OWN = re.compile(r"_{1,3}|_i{1,3}|_i?\d+|_[dio]h|_exit_code|__\w+__")
_NOT_HIDDEN = object()
_MANY_COLUMNS = 1000
_FIRST_ITEMS = 8
_FEW_ITEMS = 500


def variables_of(shell: Any, namespace: dict[str, Any] | None = None) -> dict[str, Any]:
    """The namespace without what IPython and the front end put there."""
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in (shell.user_ns if namespace is None else namespace).copy().items()
        if type(name) is str
        and hidden.get(name, _NOT_HIDDEN) is not value
        and not (name[:1] == "_" and _IPYTHONS_OWN.fullmatch(name))
    }


def label_text(label: Any) -> str:
    """A column's name, a row's label or a key."""
    return label if type(label) is str else preview(label, 40)


def _columns(names: Iterable[Any], dtypes: Iterable[Any], width: int) -> str:
    """`a, b: int64; c: str`: neighbours of one type share it."""
    groups: list[tuple[list[str], str]] = []
    for name, dtype in zip(islice(names, width // 2 + 1), map(dtype_text, dtypes)):
        if not groups or groups[-1][1] != dtype:
            groups.append(([], dtype))
        groups[-1][0].append(label_text(name))
    return "; ".join(f"{', '.join(group)}: {dtype}" for group, dtype in groups)


def head(series: Any, count: int) -> list[Any]:
    """The first items of a series or an index, unless another package stores them."""
    if package_of(type(series.dtype)) not in ("numpy", "pandas", "polars"):
        return []
    is_pandas = base_named(type(series), ["pandas.Series"])
    return list((series.iloc if is_pandas else series)[:count].to_list())


def _first_items(data: Any, kind: str) -> list[Any]:
    if kind == "series":
        return head(data, _FIRST_ITEMS)
    if kind == "array":
        return [data.flat[index] for index in range(min(data.size, _FIRST_ITEMS))]
    if str(data.device) != "cpu" or str(data.layout) != "torch.strided" or not data.numel():
        return []
    row = data.detach()[(0,) * (data.dim() - 1)] if data.dim() else data.detach()[None]
    return list(row[:_FIRST_ITEMS].tolist())


def _items_text(data: Any, kind: str, secret: bool) -> str:
    items = _first_items(data, kind)
    labels = head(data.index, len(items)) if base_named(type(data), ["pandas.Series"]) else []
    secret = secret or (kind == "series" and is_secret_name(data.name))
    labels += [None] * (len(items) - len(labels))
    texts = [preview(x, 20, secret or is_secret_name(label), 3) for x, label in zip(items, labels)]
    if texts and not data.shape:
        return texts[0]
    return f"[{', '.join(texts + ['...'] * (math.prod(data.shape) > len(items)))}]"


def _bytes_of(array: Any) -> int:
    return int(vars(sys.modules["numpy"].ndarray)["nbytes"].__get__(array))


def _owners(arrays: list[Any]) -> list[Any]:
    owners = (memory_owner(x) if kind_of(type(x)) == "array" else x for x in arrays)
    return list({id(owner): owner for owner in owners}.values())


def _memory(apparent: int, arrays: list[Any]) -> Facts:
    """A view keeps alive all that it looks at, and a mapped file is not in memory at all."""
    owners = _owners(arrays)
    if any(is_a(owner, mmap.mmap) for owner in owners):
        return {"bytes": apparent, "memory": "maps"}
    if not all(kind_of(type(owner)) == "array" for owner in owners):
        return {"bytes": apparent}
    held = sum(map(_bytes_of, owners))
    return {"bytes": held} if held == apparent else {"bytes": held, "memory": "a view of"}


def _arrays_in(container: Any, length: int) -> Facts:
    """The size of a short list or dict of arrays."""
    if length > _FEW_ITEMS or not any(type(container) is cls for cls in (dict, list, tuple)):
        return {}
    items = list(container.values() if type(container) is dict else container)
    owners = _owners([item for item in items if id(type(item)) not in SCALARS])
    if not owners or not all(kind_of(type(owner)) == "array" for owner in owners):
        return {}
    is_plain = not any(as_library_object(owner).dtype.hasobject for owner in owners)
    return {"bytes": sum(map(_bytes_of, owners))} if is_plain else {}


def _facts(value: Any, width: int, secret: bool) -> Facts:
    kind = kind_of(type(value))
    data = as_library_object(value) if kind in DATA else None
    if kind is None or data is None:
        length = length_of(value)
        return {
            **({} if length is None else {"length": length, **_arrays_in(value, length)}),
            "repr": preview(value, width, secret),
        }
    if kind == "dataset":
        names = join(map(label_text, data.data_vars), width)
        return {"repr": f"{preview(dict(data.sizes), width)} with {names or 'no variables'}"}
    shape = shape_of(data)
    facts: Facts = {} if shape is None else {"shape": list(shape)}
    if kind in TABLES:
        dtypes = list(data.dtypes)
        facts["repr"] = _columns(data.columns, dtypes, width)
        # The size of text and object columns cannot be known without reading them.
        ours = (d for d in dtypes if package_of(type(d)) in ("numpy", "pandas"))
        sizes = [
            getattr(d, "itemsize", 8) for d in islice(ours, _MANY_COLUMNS) if d.kind in "biufcmM"
        ]
        if kind == "pandas table" and len(sizes) == len(dtypes):
            facts.update(_memory(len(data) * sum(sizes), [b.values for b in data._mgr.blocks]))
        return facts
    if shape is not None:
        facts["dtype"] = dtype_text(data.dtype)
    if kind == "sparse":
        counted = data.format in ("csr", "csc", "coo", "bsr", "dok")
        facts["repr"] = f"{data.nnz:,} stored values" if counted else data.format
    elif kind == "labelled array":
        facts["repr"] = f"dims ({', '.join(map(label_text, data.dims))})"
    elif kind == "array" and is_unmapped(value):
        facts["repr"] = "<its memory map is closed>"
    elif base_named(type(value), ["astropy.FITS_rec"]):  # It scales and decodes what it stores.
        facts.update(dtype="FITS columns", repr=join(data.dtype.names or (), width))
    else:
        facts["repr"] = f"{_items_text(data, kind, secret)} {unit_of(value) or ''}".rstrip()
        if kind != "series" and facts["dtype"] != "object":
            size = data.element_size() if kind == "tensor" else data.itemsize
            facts.update(_memory(math.prod(data.shape) * size, [value]))
    return facts


def summarise(variables: dict[str, Any], width: int, secret: bool = False) -> list[Facts]:
    entries = []
    for name, value in variables.items():
        cls = type(value)
        try:
            facts = _facts(value, width, secret or is_secret_name(name))
        except Exception as error:  # Such as a table that the running cell has half changed.
            facts = {"repr": f"<could not be read: {name_of(type(error))}>"}
        module = module_of(cls) if kind_of(cls) is None else package_of(cls)
        facts["repr"] = shorten(facts["repr"], width)
        entries.append({"name": name, "type": f"{module}.{name_of(cls)}", **facts})
    return entries
