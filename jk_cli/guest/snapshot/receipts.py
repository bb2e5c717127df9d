"""Receipts: which variables some code created, rebound, deleted or resized.

Only identities and sizes are noted, so no object is copied or kept alive.
"""

from __future__ import annotations

import ast
import re
import weakref
from functools import lru_cache
from itertools import islice
from typing import Any, Callable, Tuple

from ..inspect.kinds import kind_of, type_name
from ..inspect.masking import is_secret_name
from ..inspect.previews import SIZED, preview, shorten
from ..inspect.summaries import variables_of

# The type, an identity, and the shape if there is one.
Mark = Tuple[type, Any, Any]

_SCALARS = frozenset({type(None), bool, int, float, complex})
_SHAPED = ("pandas table", "polars table", "series", "array", "tensor", "sparse", "labelled array")


@lru_cache(maxsize=256)
def _marker(cls: type) -> Callable[[Any], Mark]:
    if cls in _SCALARS:
        return lambda value: (cls, value, None)
    if cls in (str, bytes):
        return lambda value: (cls, (id(value), value[:64]), (len(value),))
    # A freed object's address is soon reused, so a weak reference is the better identity.
    identify: Callable[[Any], Any] = weakref.ref if cls.__weakrefoffset__ else id
    if kind_of(cls) in _SHAPED:
        return lambda value: (cls, identify(value), tuple(value.shape))
    if kind_of(cls) == "scalar":
        return lambda value: (cls, (id(value), str(value)), None)
    for base in SIZED:
        if issubclass(cls, base):
            length = base.__len__
            return lambda value: (cls, identify(value), (length(value),))
    return lambda value: (cls, identify(value), None)


def _mark(value: Any) -> Mark:
    try:
        cls: type = type(value)
        return _marker(cls)(value)
    except Exception:
        return (type(value), id(value), None)


def _same_object(before: Mark, after: Mark) -> bool:
    if before[0] is not after[0]:
        return False
    if before[1] is after[1]:
        return True
    if type(before[1]) is weakref.ref and type(after[1]) is weakref.ref:
        return before[1]() is after[1]()
    return bool(before[1] == after[1])


def _contents(value: Any) -> list[Any]:
    """Tells a new list, tuple or dict from the old one whose address it took."""
    if type(value) not in (list, tuple, dict):
        return []
    items = [*islice(value, 50), *islice(reversed(value), 5)]
    if type(value) is dict:
        items += islice(value.values(), 50)
    return [item if type(item) in _SCALARS else id(item) for item in items]


def _assigned_names(source: str) -> set[str]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return set()
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def _present(name: str, mark: Mark | None) -> dict[str, Any] | None:
    if mark is None:
        return None
    cls, identity, shape = mark
    facts: dict[str, Any] = {"type": type_name(cls)}
    if shape is not None:
        facts["shape"] = [int(size) for size in shape]
    elif cls in _SCALARS and not is_secret_name(name):
        facts["repr"] = shorten(preview(identity, 40), 40)
    return facts


def facts_about(name: str, value: Any) -> dict[str, Any] | None:
    return _present(name, _mark(value))


class Receipt:
    """Make one before the code runs, and ask for its `changes` afterwards."""

    def __init__(self, shell: Any, code: str) -> None:
        self._shell, self._code = shell, code
        variables = variables_of(shell)
        self._marks = {name: _mark(value) for name, value in variables.items()}
        mentioned = variables.keys() & set(re.findall(r"\w+", code))
        self._contents = {name: _contents(variables[name]) for name in mentioned}

    def changes(self) -> list[dict[str, Any]]:
        variables = variables_of(self._shell)
        refilled = {
            name
            for name, contents in self._contents.items()
            if contents and contents != _contents(variables.get(name))
        }
        if refilled:
            refilled &= _assigned_names(self._shell.transform_cell(self._code))
        changes = []
        for name in {**self._marks, **variables}:
            before = self._marks.get(name)
            after = _mark(variables[name]) if name in variables else None
            if before is None or after is None:
                change = "deleted" if before else "created"
            elif name in refilled or not _same_object(before, after):
                change = "rebound"
            elif before[2] != after[2]:
                change = "resized"
            else:
                continue
            facts = {"before": _present(name, before), "after": _present(name, after)}
            changes.append({"name": name, "change": change, **facts})
        return changes
