"""One line about a variable, at a cost that does not grow with its data."""

from __future__ import annotations

import inspect
import math
import os
import re
import types
from collections import Counter, deque
from itertools import islice
from typing import Any, Iterable, Iterator

from .kinds import kind_of
from .masking import MASK, is_secret_name, mask_text
from .patience import map_patiently

SIZED = (str, bytes, bytearray, list, tuple, set, frozenset, deque, dict)
_TEXT = (str, bytes, bytearray)
_MAPPINGS = (dict, type(os.environ), types.MappingProxyType)
_BRACKETS: dict[type, str] = {list: "[]", deque: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_IPYTHONS_OWN = re.compile(r"_{1,3}|_i{1,3}|_i?\d+|_[dio]h|_exit_code|__\w+__")
_NOT_HIDDEN = object()
_LARGE = 1000


def variables_of(shell: Any) -> dict[str, Any]:
    """The namespace without what IPython and the front end put there."""
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.copy().items()
        if hidden.get(name, _NOT_HIDDEN) is not value
        and isinstance(name, str)
        and not (name[:1] == "_" and _IPYTHONS_OWN.fullmatch(name))
    }


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 3, 0)] + "..."


def _join(parts: Iterable[str], width: int) -> str:
    """Join only as many parts as will be seen."""
    taken, length = [], 0
    for part in parts:
        if length > width:
            taken.append("...")
            break
        taken.append(part)
        length += len(part) + 2
    return ", ".join(taken)


def _fields(value: Any) -> dict[str, Any]:
    """The attributes to show in place of a repr that would print all of a large one."""
    cls: Any = type(value)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return dict(zip(cls._fields, value))
    declared = getattr(cls, "__dataclass_fields__", None)
    if declared:
        return {name: getattr(value, name) for name, field in declared.items() if field.repr}
    attributes = getattr(value, "__dict__", {}) if cls.__dictoffset__ else {}
    large = (issubclass(type(x), SIZED) and len(x) > _LARGE for x in attributes.values())
    if cls.__repr__ is object.__repr__ or cls is types.SimpleNamespace or any(large):
        return {name: x for name, x in attributes.items() if not str(name).startswith("_")}
    return {}


def preview(value: Any, width: int, secret: bool = False, depth: int = 0) -> str:
    """Like `repr`, but bounded and masked. `secret` says that the value's name suggests one."""
    cls = type(value)
    kind = kind_of(cls)

    def inner(item: Any, name: object = None) -> str:
        return preview(item, width, secret or is_secret_name(name), depth + 1)

    if issubclass(cls, _TEXT):
        if secret and len(value):
            return MASK
        # The margin lets a credential that crosses the cut be recognised.
        return mask_text(repr(value[: width + 600]))
    if cls is int and value.bit_length() > 2000:
        return f"<int of {value.bit_length():,} bits>"
    if cls in (int, float, bool, type(None)):
        return repr(value)
    if kind == "scalar":
        return str(value)
    if kind == "array" and not value.shape and value.dtype.kind in "biufc":
        return str(value)  # Such as a number with a unit.
    if kind == "lazy":
        return "<lazy, not computed>"
    if kind and kind != "figure":
        return f"<{cls.__name__} {tuple(getattr(value, 'shape', ()))}>".replace(" ()", "")
    if inspect.isroutine(value) or issubclass(cls, type):
        return _signature(value)
    if issubclass(cls, types.ModuleType):
        return f"<module {vars(value).get('__name__')}>"
    if depth > 3:
        return "..."
    if issubclass(cls, _MAPPINGS):
        pairs = islice(value.items(), width)
        return "{" + _join((f"{inner(k)}: {inner(v, k)}" for k, v in pairs), width) + "}"
    fields = _fields(value)
    if fields:
        parts = (f"{name}={inner(item, name)}" for name, item in fields.items())
        return f"{cls.__name__}({_join(parts, width)})"
    for base, pair in _BRACKETS.items():
        if issubclass(cls, base) and len(value):
            comma = "," if base is tuple and len(value) == 1 else ""
            return pair[0] + _join(map(inner, value), width) + comma + pair[1]
    if secret:
        return MASK
    return mask_text(" ".join(repr(value)[: width + 600].split()))


def _signature(value: Any) -> str:
    name = getattr(value, "__name__", "")
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return f"{name}(...)"

    def show(parameter: inspect.Parameter) -> str:
        bare = str(parameter.replace(default=parameter.empty, annotation=parameter.empty))
        if parameter.default is parameter.empty:
            return bare
        return f"{bare}={shorten(preview(parameter.default, 20, is_secret_name(bare), 3), 20)}"

    return f"{name}({', '.join(map(show, parameters))})"


def _columns(names: Iterable[Any], dtypes: Iterable[Any], width: int) -> str:
    """`a, b: int64; c: str`: neighbours of one type share it."""
    groups: list[tuple[list[str], str]] = []
    for name, dtype in zip(islice(names, width // 2 + 1), map(str, dtypes)):
        if not groups or groups[-1][1] != dtype:
            groups.append(([], dtype))
        groups[-1][0].append(str(name))
    return "; ".join(f"{', '.join(group)}: {dtype}" for group, dtype in groups)


def _first_items(value: Any, kind: str) -> Iterator[Any]:
    if kind == "series":
        yield from getattr(value, "iloc", value)[:8].to_list()
    elif kind == "array":
        yield from (value.flat[index] for index in range(min(value.size, 8)))
    elif str(value.device) == "cpu" and not value.is_sparse and value.numel():
        row = value.detach()[(0,) * (value.dim() - 1)] if value.dim() else value.detach()[None]
        yield from row[:8].tolist()


def _facts(value: Any, width: int, secret: bool) -> dict[str, Any]:
    cls = type(value)
    kind = kind_of(cls)
    if kind is None or kind in ("scalar", "lazy", "figure"):
        length = {"length": len(value)} if issubclass(cls, SIZED) else {}
        return {**length, "repr": preview(value, width, secret)}
    if kind == "dataset":
        names = _join(map(str, value.data_vars), width)
        return {"repr": f"{dict(value.sizes)} with {names or 'no variables'}"}
    facts: dict[str, Any] = {"shape": [int(size) for size in value.shape]}
    if kind == "polars table":
        facts["repr"] = _columns(value.columns, value.dtypes, width)
    elif kind == "pandas table":
        dtypes = value.dtypes.to_list()
        facts["repr"] = _columns(value.columns, dtypes, width)
        # The size of text and object columns cannot be known without reading them.
        if len(dtypes) <= _LARGE and all(d.kind in "biufcmM" for d in dtypes):
            facts["bytes"] = len(value) * sum(getattr(d, "itemsize", 8) for d in dtypes)
    else:
        facts["dtype"] = str(value.dtype)
        if kind == "sparse":
            counted = value.format in ("csr", "csc", "coo", "bsr", "dok")
            facts["repr"] = f"{value.nnz:,} stored values" if counted else value.format
        elif kind == "labelled array":
            facts["repr"] = f"dims ({', '.join(map(str, value.dims))})"
        else:
            items = [preview(item, 20, secret, 3) for item in _first_items(value, kind)]
            more = ["..."] if math.prod(value.shape) > len(items) else []
            facts["repr"] = f"[{', '.join(items + more)}]"
            if kind != "series" and facts["dtype"] != "object":
                size = value.element_size() if kind == "tensor" else value.itemsize
                facts["bytes"] = math.prod(value.shape) * size
    return facts


def summarise(variables: dict[str, Any], width: int, secret: bool = False) -> list[dict[str, Any]]:
    """Describe each variable. One that raises or is slow spoils only its own entry."""
    slow_ones: Counter[int] = Counter()

    def entry(item: tuple[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
        cls = type(item[1])
        module = cls.__module__ if kind_of(cls) is None else cls.__module__.partition(".")[0]
        facts["repr"] = shorten(facts["repr"], width)
        return {"name": item[0], "type": f"{module}.{cls.__name__}", **facts}

    def describe(item: tuple[str, Any]) -> dict[str, Any]:
        name, value = item
        if slow_ones[id(type(value))] >= 3:
            return entry(item, {"repr": "<repr is slow>"})
        return entry(item, _facts(value, width, secret or is_secret_name(name)))

    def spoiled(item: tuple[str, Any], reason: str) -> dict[str, Any]:
        slow_ones[id(type(item[1]))] += reason == "is slow" and not isinstance(item[1], SIZED)
        return entry(item, {"repr": f"<repr {reason}>"})

    return map_patiently(describe, list(variables.items()), spoiled)
