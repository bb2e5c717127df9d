"""Whether an object can be read beside the user's running cell.

Code that jk does not know may query a database, or enter a C library that is not thread-safe.
"""

from __future__ import annotations

import collections
import enum
import threading
import types
from typing import Any, Iterable

from ..run.recorder import Postponed
from .kinds import (
    DATA,
    SCALARS,
    as_library_object,
    base_named,
    kind_of,
    leaf_base,
    library_class,
    type_name,
    unit_of,
)
from .static import ABSENT, attributes, class_attribute, mro, namespace_of, package_of

_STANDARD: tuple[Any, ...] = (
    *(collections.OrderedDict, collections.defaultdict, collections.Counter, collections.deque),
    *(dict, list, tuple, set, frozenset, types.SimpleNamespace),
    *(str, bytes, bytearray, int, float, complex, object),
)
# Printing and indexing call none of these.
_NEVER_CALLED = """
    __init__ __new__ __doc__ __module__ __dict__ __weakref__ __slots__ __init_subclass__
    __setattr__ __delattr__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ __hash__ __reduce__
    __reduce_ex__ __getstate__ __getnewargs__ __firstlineno__ __static_attributes__
"""
_HARMLESS = frozenset(_NEVER_CALLED.split())


def is_beside_a_cell() -> bool:
    return threading.current_thread() is not threading.main_thread()


def postpone(name: str, cls: type) -> Postponed:
    return Postponed(
        f"Reading `{name}` would run code of {type_name(cls)}, which is not safe while a cell is "
        "running or paused. Nothing was read. Try again when the cell has ended. Even now, "
        "`jk describe` with just a variable's name shows what it stores."
    )


def _is_generated(member: Any) -> bool:
    """Whether it is the `__repr__` that a named tuple or a dataclass is given."""
    if type(member) is not types.FunctionType:
        return False
    code = vars(member).get("__wrapped__", member).__code__
    of_a_tuple = code.co_filename == collections.namedtuple.__code__.co_filename
    return of_a_tuple or (code.co_filename == "<string>" and "__wrapped__" in vars(member))


def overrides(cls: type, base: type) -> bool:
    """Whether using `base`'s methods on a `cls` could run code that `cls` has added."""
    known = set(map(id, mro(base)))
    for own in (own for own in mro(cls) if id(own) not in known and package_of(own) != "enum"):
        for name, member in list(namespace_of(own).items()):
            is_used = name == "__getattr__" or class_attribute(base, name) is not ABSENT
            if is_used and name not in _HARMLESS and not _is_generated(member):
                return True
    return False


def standard_base(cls: type) -> type | None:
    """The built-in type that this one is, or only adds to."""
    base = next(base for base in _STANDARD if issubclass(cls, base))
    return None if overrides(cls, base) else base


def _objects_in(data: Any) -> list[Iterable[Any]] | None:
    """The Python objects inside a library's own data object, or None if it is backed by others."""
    kind, package = kind_of(type(data)), package_of(type(data))
    if kind in ("array", "scalar"):
        if data.dtype.names and data.dtype.hasobject:
            return [[data[name] for name in data.dtype.names]]
        return [data.ravel().tolist()] if data.dtype.hasobject else []
    if package == "xarray":  # Data that is not loaded yet would be read from its file.
        if as_library_object(data) is None:
            return None
        variables = data.variables if kind == "dataset" else {None: data.variable, **data._coords}
        arrays = [_unwrapped(variable._data) for variable in variables.values()]
        if not all(kind_of(type(x)) or package_of(type(x)) == "pandas" for x in arrays):
            return None
        return [arrays, [data.attrs], [variable.attrs for variable in variables.values()]]
    if package == "polars":
        dtypes = data.dtypes if kind == "polars table" else [data.dtype]
        return None if "Object" in str(dtypes) else []
    if base_named(type(data), ["pandas.MultiIndex"]):
        return [data.levels, data.names]
    if base_named(type(data), ["pandas.Index"]):
        return [[data.name], [] if base_named(type(data), ["pandas.RangeIndex"]) else [data._data]]
    if package == "pandas":
        blocks = [block.values for block in data._mgr.blocks]
        return [blocks, data._mgr.axes, [data.attrs, attributes(data).get("_name")]]
    return []


def _unwrapped(array: Any) -> Any:
    while package_of(type(array)) == "xarray" and "array" in attributes(array):
        array = array.array
    return array


def _parts(value: Any) -> list[Iterable[Any]] | None:
    """What printing or exporting it goes on to, or None if that takes unknown code."""
    cls = type(value)
    if kind_of(cls) in (*DATA, "scalar"):
        if base_named(cls, ["astropy.Quantity"]) is cls and unit_of(value) is not None:
            return []
        return _objects_in(value) if library_class(cls) is cls else None
    if base_named(cls, ["pandas.ExtensionArray"]):
        if package_of(cls) != "pandas":
            return None
        # Some keep these in C, where `attributes` does not look.
        inside = [getattr(value, name, None) for name in ("_ndarray", "_sparse_values")]
        dtype = attributes(value.dtype)
        return [inside, [dtype.get("_categories"), dtype.get("_fill_value")]]
    if cls is types.FunctionType or cls is type:
        return []
    base = leaf_base(value)
    if base:
        return None if overrides(cls, base) else []
    base = standard_base(cls)
    if base is None:
        return None
    parts: list[Iterable[Any]] = []
    if issubclass(cls, dict):
        parts += [dict.keys(value), dict.values(value)]
    elif issubclass(cls, (list, tuple, set, frozenset, collections.deque)):
        parts.append(value)
    elif issubclass(cls, enum.Enum):
        parts.append([attributes(value).get("_value_")])
    elif class_attribute(cls, "__repr__") is not vars(object)["__repr__"]:
        stored = attributes(value)
        fields = class_attribute(cls, "__dataclass_fields__")
        if type(fields) is dict and not stored.keys() >= fields.keys():
            return None  # A property stands in for a field.
        parts.append(stored.values())
    return parts


def first_foreign(value: Any) -> type | None:
    """The type of something in it that only unknown code could print or export."""
    pending, seen = [value], {}
    while pending:
        item = pending.pop()
        if id(type(item)) in SCALARS or id(item) in seen:
            continue
        seen[id(item)] = item
        cls = type(item)
        parts = [item] if cls is list or cls is tuple else None
        parts = [item, item.values()] if cls is dict else parts or _parts(item)
        if parts is None:
            return cls
        for items in map(list, parts):
            if not SCALARS.issuperset(map(id, map(type, items))):
                pending += items
    return None


def check(name: str, value: Any) -> None:
    """Raise `Postponed` unless it can be printed or exported here and now."""
    foreign = first_foreign(value) if is_beside_a_cell() else None
    if foreign is not None:
        raise postpone(name, foreign)
