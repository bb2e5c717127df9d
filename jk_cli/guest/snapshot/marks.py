"""Each variable's identity and shape, noted without keeping its value alive."""

from __future__ import annotations

import weakref
from contextlib import suppress
from typing import Any

from ..inspect.kinds import DATA, SCALARS, as_library_object, kind_of, type_name
from ..inspect.masking import is_secret_name
from ..inspect.previews import length_of, preview, shape_of, shorten
from ..protocol import Facts
from .facets import is_same

_NUMBERS = SCALARS - {id(str), id(bytes)}
_weakref_offset = vars(type)["__weakrefoffset__"].__get__


def identify(value: Any) -> Any:
    """A freed object's address is soon reused, so a weak reference is the better identity."""
    cls = type(value)
    if id(cls) in _NUMBERS:
        return value
    # NumPy will not resize an array that has one.
    return (
        weakref.ref(value)
        if _weakref_offset(cls) and kind_of(cls) != "array"
        else (id(value), id(cls))
    )


def is_identified_by(identity: Any, value: Any) -> bool:
    if type(identity) is weakref.ref:
        return identity() is value and value is not None
    if type(identity) is tuple:
        return identity == (id(value), id(type(value)))
    return is_same(identity, value)


def shape(value: Any) -> list[int] | None:
    if kind_of(type(value)) not in DATA:
        length = length_of(value)
        return None if length is None else [length]
    with suppress(Exception):
        found = shape_of(as_library_object(value))
        return None if found is None else list(found)
    return None


def facts_about(name: str, value: Any) -> Facts:
    """A change's `before` or `after`."""
    facts: Facts = {"type": type_name(type(value))}
    if id(type(value)) in _NUMBERS:
        return facts if is_secret_name(name) else {**facts, "repr": shorten(preview(value, 40), 40)}
    size = shape(value)
    return facts if size is None else {**facts, "shape": size}
