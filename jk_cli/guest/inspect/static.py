"""Reads classes and objects without running any code of theirs.

`isinstance`, `getattr`, `==` and `hash` can all end in a method of the object or its metaclass.
"""

from __future__ import annotations

import ctypes
from contextlib import suppress
from types import (
    BuiltinFunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    WrapperDescriptorType,
)
from typing import Any, Callable, Mapping

ABSENT: Any = object()
_HEAP_TYPE = 1 << 9

mro: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
name_of: Callable[[type], str] = vars(type)["__name__"].__get__
namespace_of: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__
_module_of = vars(type)["__module__"].__get__
_dict_offset = vars(type)["__dictoffset__"].__get__
_size, _base = vars(type)["__basicsize__"].__get__, vars(type)["__base__"].__get__
# A class can hide the instance's real `__dict__` behind a property, as proxies do.
_real_dict = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)(
    ("PyObject_GenericGetDict", ctypes.pythonapi)
)


def module_of(cls: type) -> str:
    try:  # Not `suppress`, which would triple the time of the commonest call.
        module = _module_of(cls)
    except AttributeError:
        return ""
    return module if type(module) is str else ""


def package_of(cls: type) -> str:
    return module_of(cls).partition(".")[0]


def is_a(value: object, bases: type | tuple[type, ...]) -> bool:
    """`isinstance`, for bases that are not abstract."""
    return issubclass(type(value), bases)


def is_written_in_c(cls: type) -> bool:
    if not vars(type)["__flags__"].__get__(cls) & _HEAP_TYPE:
        return True
    return any(
        (is_a(m, (WrapperDescriptorType, MethodDescriptorType)) and m.__objclass__ is cls)
        or (name == "__new__" and type(m) is BuiltinFunctionType and m.__self__ is cls)
        for name, m in list(namespace_of(cls).items())
    )


def class_attribute(cls: type, name: str) -> Any:
    for base in mro(cls):
        found = namespace_of(base).get(name, ABSENT)
        if found is not ABSENT:
            return found
    return ABSENT


def instance_dict(value: object) -> dict[Any, Any] | None:
    """The object's own `__dict__`, itself."""
    if not _dict_offset(type(value)) or is_a(value, type):
        return None
    found = _real_dict(id(value), None)
    return found if is_a(found, dict) else None


def slots_of(cls: type) -> dict[str, Any]:
    """The descriptors of its `__slots__`, and of the plain fields of a type written in C."""
    # A class such as `DataFrame` has a thousand members. One that adds no size has no slots.
    grown = (b for b in reversed(mro(cls)[:-1]) if _size(b) > _size(_base(b)) or _base(b) is tuple)
    return {
        name: member
        for base in grown
        for name, member in list(namespace_of(base).items())
        if type(member) is MemberDescriptorType
        and member.__objclass__ is base
        and (name[:2] != "__" or "__slots__" in namespace_of(base))
    }


def attributes(value: object) -> dict[str, Any]:
    """What the object stores, as opposed to what it can compute."""
    found = {}
    for name, slot in slots_of(type(value)).items():
        with suppress(AttributeError):  # An empty slot.
            found[name] = slot.__get__(value)
    stored = list(dict.items(instance_dict(value) or {}))
    return {**found, **{name: item for name, item in stored if type(name) is str}}
