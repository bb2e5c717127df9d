"""Changes one member of a JSON document, and leaves every other byte as it was."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_SEPARATOR = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    start: int
    value_start: int
    end: int


def _skip(text: str, position: int) -> int:
    separator = _SEPARATOR.match(text, position)
    return separator.end() if separator else position


def _members(text: str, opening: int) -> tuple[dict[str, _Member], int]:
    """The members of the object at `opening`, and where its closing brace is."""
    members, position = {}, _skip(text, opening + 1)
    while text[position] != "}":
        key, after_key = _DECODER.raw_decode(text, position)
        value_start = _skip(text, after_key)
        members[key] = _Member(position, value_start, _DECODER.raw_decode(text, value_start)[1])
        position = _skip(text, members[key].end)
    return members, position


def get(text: str, path: Sequence[str]) -> Any:
    """Raises ValueError if the text is not JSON, or has no object where one must be."""
    value = json.loads(text)
    for key in path:
        if not isinstance(value, dict):
            raise ValueError(f"there is no object to hold {key!r}")
        if key not in value:
            return None
        value = value[key]
    return value


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set a member. None removes it, along with any object that this leaves empty."""
    if get(text, path) == value:
        return text
    indented = re.search(r"\n([ \t]+)\S", text)
    step, opening = indented[1] if indented else "  ", text.index("{")
    for depth, key in enumerate(path, 1):
        members, closing = _members(text, opening)
        member = members.get(key)
        if member is None or depth == len(path):
            break
        opening = member.value_start
    if member and value is None:
        if len(members) == 1:
            return (
                put(text, path[:-1], None)
                if depth > 1
                else f"{text[: opening + 1]}{text[closing:]}"
            )
        following = _skip(text, member.end)
        if following < closing:
            return text[: member.start] + text[following:]
        return text[: max(m.end for m in members.values() if m != member)] + text[member.end :]
    for inner in reversed(path[depth:]):
        value = {inner: value}
    line = "\n" + step * depth
    written = json.dumps(value, indent=step, ensure_ascii=False).replace("\n", line)
    if member:
        return text[: member.value_start] + written + text[member.end :]
    entry = f"{line}{json.dumps(key)}: {written}"
    if not members:
        return f"{text[: opening + 1]}{entry}\n{step * (depth - 1)}{text[closing:]}"
    last = max(m.end for m in members.values())
    return f"{text[:last]},{entry}{text[last:]}"
