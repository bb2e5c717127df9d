"""Encodes a value from the object itself, exactly or not at all.

`None`, booleans, ordinary integers, floats, strings and lists stand for themselves. Every
other supported type is a one-entry object, such as `{"tuple": [...]}`.
"""

from __future__ import annotations

import array
import base64
import datetime
import math
import sys
from collections import deque
from typing import Any

from ..run.recorder import Recorder
from .charts import without_scripts
from .kinds import as_library_object, base_named, kind_of, type_name
from .trust import is_beside_a_cell

MAX_ITEMS = 2_000_000
CHARS_PER_ITEM = 10
MAX_DEPTH = 100

_AS_THEY_ARE = frozenset({type(None), bool, float, str})
_BUILT_IN = _AS_THEY_ARE | {int, bytes, complex, list, tuple, set, frozenset, dict}


class NoEncoding(Exception):
    """The value has no exact form. A message, if there is one, is worth a warning."""


def _holds_only_small_numbers(items: Any) -> bool:
    """A quick way through the commonest large value."""
    types = set(map(type, items))
    return types == {float} or (types == {int} and max(map(abs, items)) < 1 << 64)


class Encoder:
    def __init__(self) -> None:
        self.items_left = MAX_ITEMS
        self.only_built_in = True

    def spend(self, items: int) -> None:
        self.items_left -= items
        if self.items_left < 0:
            raise NoEncoding("it is too large; `jk export` writes it whole")

    def encode(self, value: Any, depth: int = 0) -> Any:
        cls = type(value)
        if issubclass(cls, (str, bytes)) and len(value) > CHARS_PER_ITEM:
            self.spend(len(value) // CHARS_PER_ITEM)
        if cls in _AS_THEY_ARE:
            return value
        if depth > MAX_DEPTH:
            raise NoEncoding(f"it contains itself, or is nested more than {MAX_DEPTH} deep")
        if cls not in _BUILT_IN:
            self.only_built_in = False
            if kind_of(cls) in ("array", "scalar", "tensor"):
                return self.encode(self._from_array(value), depth + 1)
        if issubclass(cls, int):
            number = int.__int__(value)
            return number if number.bit_length() < 2000 else {"int": hex(number)}
        if issubclass(cls, dict):
            self.spend(len(value))
            return {
                "dict": [[self.encode(x, depth + 1) for x in pair] for pair in list(value.items())]
            }
        for base in (list, tuple, set, frozenset, deque, array.array):
            if issubclass(cls, base):
                self.spend(len(value))
                as_it_is = _holds_only_small_numbers(value)
                items = (
                    list(value) if as_it_is else [self.encode(x, depth + 1) for x in list(value)]
                )
                return {base.__name__: items} if base in (tuple, set, frozenset) else items
        if issubclass(cls, float):
            return float.__float__(value)
        if issubclass(cls, str):
            return str.__str__(value)
        if issubclass(cls, (bytes, bytearray)):
            return {"bytes": base64.b64encode(value).decode()}
        if issubclass(cls, complex):
            return {"complex": [value.real, value.imag]}
        if issubclass(cls, (datetime.date, datetime.time)):
            return value.isoformat()
        raise NoEncoding

    def _from_array(self, value: Any) -> Any:
        size = math.prod(value.shape)
        if size > self.items_left:
            self.spend(size)
        if kind_of(type(value)) == "tensor":
            return value.tolist()
        if base_named(type(value), ["astropy.Masked"]) and not hasattr(value, "unit"):
            value = as_library_object(value)  # Its own `tolist` ignores the mask.
        # For these types `tolist` gives bare nanoseconds, or the NumPy object again.
        dtype = value.dtype
        if dtype.kind == "M" and not hasattr(value, "mask"):
            return sys.modules["numpy"].datetime_as_string(value).tolist()
        parts = [dtype[name] for name in dtype.names] if dtype.names else [dtype]
        if any(part.char in "mMgGV" for part in parts):
            raise NoEncoding
        return value.tolist()


def record_value(shell: Any, run: Recorder, value: Any, count: int | None = None) -> dict[str, Any]:
    """Record a result's display forms, type and exact value. Returns the display."""
    run.outcome["result_type"] = type_name(type(value))
    encoder = Encoder()
    try:
        run.emit("value", encoder.encode(value))
        # IPython's own text stops at 1,000 items.
        whole_text = encoder.only_built_in
    except Exception as error:
        whole_text = False
        if str(error):
            run.warn(f"result_python is null because {str(error).rstrip('.')}.")
    # Beside a running cell, rich forms could draw its figure, or send it their errors.
    format_object = (
        _plain_form if whole_text or is_beside_a_cell() else shell.display_formatter.format
    )
    data, metadata = format_object(value)
    data = without_scripts(data)
    content: dict[str, Any] = {"data": data, "metadata": metadata, "execution_count": count}
    if data:
        run.display("execute_result", content)
    return content


def _plain_form(value: Any) -> tuple[dict[str, str], dict[str, Any]]:
    try:
        return {"text/plain": repr(value)}, {}
    except ValueError as error:  # Such as an integer with more digits than Python will print.
        return {"text/plain": f"<repr raised ValueError: {error}>"}, {}
