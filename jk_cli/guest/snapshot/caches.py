"""Tells a cache that has been filled from a setting that has been made."""

from __future__ import annotations

import dis
import gc
import re
from collections import OrderedDict
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any, Iterator

from ..inspect.kinds import DATA, SCALARS, kind_of
from ..inspect.previews import length_of
from ..inspect.static import ABSENT, class_attribute, is_a, mro, namespace_of
from ..reach import cache_of, is_own_class

# Among the names that some code assigns to, this says that they are not all known.
ANY_NAME = "*"
# And this, that it edits something in place, which may be what it has just got from a cache.
EDITS = "[]"
# What sets these is generated, so the class's own methods do not show it.
_SETTINGS = ("_metadata_request",)
_FIELDS = (id(GetSetDescriptorType), id(MemberDescriptorType))


def is_named_like_a_cache(name: str, is_library: bool) -> bool:
    """A public name is data or a setting, whatever it says."""
    pattern = "cache|memo(?![a-z])|memoi[sz]" if is_library else "cache[ds]?(?![a-z])"
    return name[:1] == "_" and bool(re.search(pattern, name.lower()))


def can_be_edited(value: Any) -> bool:
    return kind_of(type(value)) in DATA or (
        is_a(value, (list, dict, set)) and length_of(value) != 0
    )


def results_kept_by(memoised: Any) -> list[Any]:
    """Those in an `lru_cache`. With a size limit it holds them itself, and otherwise in a dict."""
    cache, stored = cache_of(memoised), vars(memoised)
    held = [*gc.get_referents(memoised), *cache.values()]
    return [x for x in held if x is not cache and x is not stored and can_be_edited(x)]


def stored_by(code: CodeType) -> Iterator[str]:
    """The attributes that it assigns to, other than to reset them to None."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for number, step in enumerate(steps):
        if step.opname == "STORE_ATTR":
            value = steps[number - 2]
            resets = value.opname == "LOAD_CONST" and value.argval is None
            yield from () if resets else (step.argval,)
    for inner in code.co_consts:
        yield from stored_by(inner) if type(inner) is CodeType else ()


def _who_stores(cls: type, name: str) -> tuple[bool, bool]:
    """Whether the class has a public way to set this attribute, and a way to read that fills it."""

    def stores(function: Any) -> bool:
        code = function.__code__ if type(function) is FunctionType else None
        return code is not None and name in code.co_names and name in stored_by(code)

    is_set = is_filled = False
    for base in mro(cls):
        for label, member in list(namespace_of(base).items()):
            if is_a(member, property):
                getter, setter = (vars(property)[n].__get__(member) for n in ("fget", "fset"))
                is_set |= stores(setter) or (setter is not None and f"_{label}" == name)
                is_filled |= stores(getter)
            elif label.startswith(("get", "_")):
                is_filled |= label.startswith(("get", "_get")) and stores(member)
            else:
                is_set |= stores(member)
    return is_set, is_filled


def was_filled_by_a_read(cls: type, name: str, old: Any, new: Any, is_known: bool) -> bool:
    """Where a read or an assignment could have done it, `is_known` rules out the assignment."""
    if not (old is ABSENT or old is None):
        return False
    kind = type(class_attribute(cls, name))
    if class_attribute(kind, "__get__") is not ABSENT and id(kind) not in _FIELDS:
        if kind is FunctionType or old is None:
            return False
        if class_attribute(kind, "__set__") is ABSENT:  # As `cached_property` does.
            return True
        return is_known and not is_own_class(kind) and not is_own_class(cls)
    if name[:1] != "_" or name in _SETTINGS:
        return False
    if any(type(new) is x for x in (dict, OrderedDict, list)):
        return not new and not is_own_class(cls)
    if is_own_class(cls) or (old is None and id(type(new)) in SCALARS):
        return False
    is_set, is_filled = _who_stores(cls, name)
    return not is_set or (is_filled and is_known)
