"""NAME: a variable with attributes and literal subscripts, and nothing that calls."""

from __future__ import annotations

import ast
from typing import Any, List, Tuple

MAX_CHARS = 2000

# ("attribute", its name) or ("item", its key).
Steps = List[Tuple[str, Any]]


def _key(node: Any) -> Any:
    kind = type(node).__name__  # `Index` and `ExtSlice` are Python 3.8's.
    if kind == "Slice":
        return slice(*(part and _key(part) for part in (node.lower, node.upper, node.step)))
    if kind in ("Tuple", "ExtSlice"):
        return tuple(map(_key, node.elts if kind == "Tuple" else node.dims))
    if kind == "List":
        return list(map(_key, node.elts))
    if kind == "Index":
        return _key(node.value)
    if kind not in ("Constant", "UnaryOp"):
        raise ValueError(kind)
    return ast.literal_eval(node)


def parse(name: str) -> tuple[str, Steps]:
    """The variable, and the steps from it. Raises ValueError for any other expression."""
    try:
        node: Any = ast.parse(name.strip(), mode="eval").body if len(name) <= MAX_CHARS else None
        steps: Steps = []
        while isinstance(node, (ast.Attribute, ast.Subscript)):
            if isinstance(node, ast.Subscript):
                steps.insert(0, ("item", _key(node.slice)))
            else:
                steps.insert(0, ("attribute", node.attr))
            node = node.value
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(name) from error
    if not isinstance(node, ast.Name):
        raise ValueError(name)
    return node.id, steps
