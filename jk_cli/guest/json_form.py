"""From the guest's exact encoding to Python values, and from those to strict JSON."""

from __future__ import annotations

import json
import math
from typing import Any


class NoJsonForm(ValueError):
    pass


def decode(encoded: Any) -> Any:
    if type(encoded) is list:
        return [decode(item) if type(item) in (list, dict) else item for item in encoded]
    if type(encoded) is not dict:
        return encoded
    ((tag, body),) = encoded.items()
    if tag == "int":
        return int(body, 16)
    if tag == "bytes":
        import binascii

        return binascii.a2b_base64(body)
    if tag == "complex":
        return complex(*body)
    items = decode(body)
    try:
        value = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}[tag](items)
    except TypeError:
        raise NoJsonForm("it has keys that are not plain values") from None
    if len(value) != len(items):
        raise NoJsonForm("two of its keys would become one")
    return value


def json_key(key: object) -> str:
    form = to_json(key)
    if isinstance(form, list):
        raise NoJsonForm("it has keys that JSON cannot hold")
    return form if isinstance(form, str) else json.dumps(form)


def to_json(value: Any) -> Any:
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, int):
        if value.bit_length() > 14_000:
            raise NoJsonForm("it holds an integer of more than 4,200 digits")
        return value
    if isinstance(value, dict):
        form = {json_key(key): to_json(item) for key, item in value.items()}
        if len(form) != len(value):
            raise NoJsonForm("two of its keys would become one")
        return form
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    if isinstance(value, (set, frozenset)):
        try:
            return to_json(sorted(value))
        except TypeError:
            return to_json(list(value))
    raise NoJsonForm(f"JSON has no form for {type(value).__name__}")
