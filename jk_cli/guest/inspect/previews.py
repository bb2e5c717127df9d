"""Like `repr`, but bounded, masked, and without running any code that jk does not know."""

from __future__ import annotations

import enum
import gc
import inspect
import io
import os
import types
from collections import OrderedDict, deque
from itertools import islice
from typing import Any, Iterable

from .kinds import SCALARS, as_library_object, base_named, is_unmapped, kind_of, leaf_base, unit_of
from .masking import MASK, is_secret_name, mask_text
from .static import (
    attributes,
    class_attribute,
    instance_dict,
    is_a,
    module_of,
    mro,
    name_of,
    namespace_of,
    package_of,
)
from .trust import first_foreign, overrides

SIZED = (str, bytes, bytearray, list, tuple, set, frozenset, deque, dict)
_BRACKETS: dict[Any, str] = {list: "[]", deque: "[]", tuple: "()", set: "{}", frozenset: "{}"}
_MAX_DEPTH = 3
_SMALL_FORMULA = 200


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 3, 0)] + "..."


def join(parts: Iterable[str], width: int) -> str:
    """Join only as many parts as will be seen."""
    taken, length = [], 0
    for part in parts:
        if length > width:
            taken.append("...")
            break
        taken.append(part)
        length += len(part) + 2
    return ", ".join(taken)


def length_of(value: Any) -> int | None:
    cls = type(value)
    return next((base.__len__(value) for base in SIZED if issubclass(cls, base)), None)


def first_pairs(mapping: Any, count: int) -> list[tuple[Any, Any]] | None:
    if type(mapping) is types.MappingProxyType:
        (mapping,) = gc.get_referents(mapping)
    if type(mapping) is type(os.environ):
        return list(islice(mapping.items(), count))
    if not is_a(mapping, dict):
        return None
    # An ordered dict has an order of its own, and follows it by hashing its keys.
    keys = map(type, islice(dict.keys(mapping), 10_000))
    is_ordered = is_a(mapping, OrderedDict) and SCALARS.issuperset(map(id, keys))
    return list(islice((OrderedDict if is_ordered else dict).items(mapping), count))


def preview(value: Any, width: int, secret: bool = False, depth: int = 0) -> str:
    """`secret` says that the value's name suggests one."""
    cls = type(value)

    def inner(item: Any, name: object = None) -> str:
        return preview(item, width, secret or is_secret_name(name), depth + 1)

    if issubclass(cls, enum.Enum):
        member = attributes(value)
        return f"<{name_of(cls)}.{member.get('_name_')}: {inner(member.get('_value_'))}>"
    text = _simple(value, width, secret) or _scientific(value) or signature(value)
    if text:
        return text
    if issubclass(cls, types.ModuleType):
        return f"<module {inner(attributes(value).get('__name__'))[1:-1]}>"
    if depth > _MAX_DEPTH:
        return "..."
    pairs = first_pairs(value, width)
    if pairs is not None:
        return "{" + join((f"{inner(k)}: {inner(v, k)}" for k, v in pairs), width) + "}"
    base = next((base for base in _BRACKETS if issubclass(cls, base)), None)
    names = class_attribute(cls, "_fields")
    if base is tuple and type(names) is tuple:
        fields = dict(zip(names, tuple.__iter__(value)))
    elif base:
        items = list(islice(base.__iter__(value), width))
        # A pair such as ("password", "...").
        labels = [None, items[0]] if base is tuple and len(items) == 2 else [None] * len(items)
        comma = "," if base is tuple and len(items) == 1 else ""
        if not items and base not in (list, tuple):
            return f"{name_of(cls)}()"
        return (
            _BRACKETS[base][0] + join(map(inner, items, labels), width) + comma + _BRACKETS[base][1]
        )
    elif issubclass(cls, BaseException):
        arguments = vars(BaseException)["args"].__get__(value)
        return f"{name_of(cls)}({join(map(inner, arguments), width)})"
    elif base_named(cls, ["pint.PlainQuantity"]) and unit_of(value):
        return f"{inner(attributes(value).get('_magnitude'))} {unit_of(value)}"
    else:
        fields = _fields(value)
    parts = (f"{name}={inner(item, name)}" for name, item in fields.items())
    return f"{name_of(cls)}({join(parts, width)})" if fields else f"<{name_of(cls)}>"


def _simple(value: Any, width: int, secret: bool) -> str | None:
    cls = type(value)
    if value is None or cls is bool:
        return repr(value)
    if kind_of(cls):
        return None
    base: Any
    for base in (str, bytes, bytearray):
        if issubclass(cls, base):
            # The margin lets a credential that crosses the cut be recognised.
            start = base.__getitem__(value, slice(width + 600))
            return MASK if secret and start else mask_text(base.__repr__(start))
    if issubclass(cls, int) and int.bit_length(value) > 2000:
        return f"<int of {int.bit_length(value):,} bits>"
    for base in (int, float, complex):
        if issubclass(cls, base):
            return str(base.__repr__(value))
    base = leaf_base(value)
    if base and (type(base.__repr__) is types.WrapperDescriptorType or not overrides(cls, base)):
        text = base.__repr__(value)
    elif _is_an_open_file(value) or _is_a_small_formula(value):
        text = repr(value)
    else:
        return None
    return MASK if secret else mask_text(" ".join(text[: width + 600].split()))


def _is_an_open_file(value: Any) -> bool:
    while package_of(type(value)) == "_io" and type(value) is not io.FileIO:
        stored = attributes(value)
        value = stored.get("buffer", stored.get("raw"))
    return type(value) is io.FileIO


def _is_a_small_formula(value: Any) -> bool:
    parts = [value]
    for part in parts:
        if len(parts) > _SMALL_FORMULA or package_of(type(part)) != "sympy":
            return False
        parts += attributes(part).get("_args", [None])
    return True


def _scientific(value: Any) -> str | None:
    kind, name = kind_of(type(value)), name_of(type(value))
    if kind is None:
        return None
    if kind == "scalar" and module_of(type(value)) == "numpy" and value.dtype.kind in "biufc":
        return str(value)
    if kind == "lazy":
        return "<lazy, not computed>"
    if kind == "figure":
        return f"<Figure with {len(attributes(value).get('_localaxes', ()))} Axes>"
    data = as_library_object(value)
    if kind == "array" and not (data.shape or data.dtype.names) and getattr(data, "mask", False):
        return "--"
    if kind == "scalar":
        if type(data) is type(value) and issubclass(type(value), (str, bytes)):
            return mask_text(repr(data.item()[:700]))
        return f"<{name}>" if data is None or first_foreign(data) else str(data)
    if kind == "array" and not data.shape and data.dtype.kind in "biufc" and not is_unmapped(value):
        return f"{data} {unit_of(value) or ''}".rstrip()
    shape = shape_of(data)
    return f"<{name} {shape}>" if shape else f"<{name}>"


def shape_of(data: Any) -> tuple[int, ...] | None:
    """For an object of a known library. xarray asks whatever array it wraps."""
    kind = kind_of(type(data))
    if kind == "labelled array":
        wrapped = package_of(type(data.variable._data))
        if wrapped not in ("numpy", "xarray", "dask", "pandas", "pint", "sparse"):
            return None
    return None if kind in (None, "dataset") else tuple(int(size) for size in data.shape)


def _fields(value: Any) -> dict[str, Any]:
    """The stored attributes that say most about it."""
    cls, stored = type(value), attributes(value)
    declared = class_attribute(cls, "__dataclass_fields__")
    if type(declared) is dict:
        return {name: stored[name] for name, f in declared.items() if f.repr and name in stored}
    public = {name: item for name, item in stored.items() if name[:1] != "_"}
    if base_named(cls, ["sklearn.BaseEstimator"]):  # As it prints itself: what was chosen.
        usual = {p.name: p.default for p in _parameters(class_attribute(cls, "__init__")) or ()}
        return {
            k: v for k, v in public.items() if k in usual and not _is_same(v, usual[k])
        } or public
    if base_named(cls, ["torch.Module"]):
        return {**{k: v for k, v in public.items() if k != "training"}, **stored["_modules"]}
    if class_attribute(cls, "__repr__") is object.__repr__ or package_of(cls) == "__main__":
        return public or _numbers(stored)
    # Text and numbers first: a library's object also holds its machinery.
    telling = [item for item in public.items() if item[1] is not None and not callable(item[1])]
    return dict(sorted(telling, key=lambda item: id(type(item[1])) not in SCALARS)) or _numbers(
        stored
    )


def _numbers(stored: dict[str, Any]) -> dict[str, Any]:
    """Private text may be hidden on purpose."""
    return {k: v for k, v in stored.items() if type(v) is int or type(v) is float}


def _is_same(value: Any, default: Any) -> bool:
    comparable = type(value) is type(default) and id(type(value)) in SCALARS
    return value is default or (comparable and bool(value == default))


def _parameters(function: Any) -> list[inspect.Parameter] | None:
    for _ in range(20):
        wrapped = (instance_dict(function) or {}).get("__wrapped__")
        function = function if wrapped is None else wrapped
    if not is_a(function, (types.FunctionType, types.BuiltinFunctionType)):
        return None
    try:
        return list(inspect.signature(function, follow_wrapped=False).parameters.values())
    except (TypeError, ValueError):
        return None


def signature(value: Any) -> str | None:
    """For a function, a method or a class."""
    skipped = 0
    name: object
    if is_a(value, type):
        makers = (namespace_of(c).get(n) for c in mro(value) for n in ("__init__", "__new__"))
        maker = next((maker for maker in makers if maker is not None), None)
        name, skipped = name_of(value), 1
        value = maker.__func__ if type(maker) is staticmethod else maker
    else:
        if type(value) is types.MethodType:
            value, skipped = value.__func__, 1
        if is_a(value, (types.FunctionType, types.BuiltinFunctionType)):
            name = value.__name__
        else:  # A decorator's object, such as that of `lru_cache`.
            stored = instance_dict(value) or {}
            name = stored.get("__name__") if "__wrapped__" in stored else None
            if type(name) is not str:
                return None

    def show(parameter: inspect.Parameter) -> str:
        bare = str(parameter.replace(default=parameter.empty, annotation=parameter.empty))
        if parameter.default is parameter.empty:
            return bare
        default = preview(parameter.default, 20, is_secret_name(bare), _MAX_DEPTH)
        return f"{bare}={shorten(default, 20)}"

    parameters = _parameters(value)
    return f"{name}({'...' if parameters is None else ', '.join(map(show, parameters[skipped:]))})"
