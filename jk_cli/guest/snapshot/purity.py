"""Recognises the commonest code that cannot change anything, and so needs no snapshot."""

from __future__ import annotations

import ast
import builtins
from typing import Any, Mapping

from ..inspect.kinds import SCALARS, TABLES, kind_of, library_class
from ..inspect.static import ABSENT

_FUNCTIONS = frozenset(
    ("abs", "float", "int", "len", "list", "max", "min", "print", "round", "sum")
)
_METHOD_NAMES = """
    all any argmax argmin astype corr count describe groupby group_by head idxmax idxmin info
    isna isnull item max mean median min notna nunique quantile reshape round size std sum tail
    to_dict to_list tolist unique value_counts var
"""
_METHODS = frozenset(_METHOD_NAMES.split())
_WRITING_KEYWORDS = (None, "inplace", "out", "overwrite_input", "buf", "file")
_NODES = (
    *(ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.keyword),
)


def _is_data(value: Any) -> bool:
    cls = type(value)
    is_known = kind_of(cls) in (*TABLES, "series", "array", "scalar") and library_class(cls) is cls
    holds_objects = is_known and kind_of(cls) == "array" and value.dtype.hasobject
    return id(cls) in SCALARS or (is_known and not holds_objects)


def _only_reads(node: Any, namespace: Mapping[str, Any]) -> bool:
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Name):
        return _is_data(namespace.get(node.id, ABSENT))
    if isinstance(node, ast.Call):
        function, parts = node.func, parts[1:]
        if any(keyword.arg in _WRITING_KEYWORDS for keyword in node.keywords):
            return False
        if isinstance(function, ast.Attribute):
            # NumPy takes `out` by position too.
            if function.attr not in _METHODS or len(node.args) > 1:
                return False
            parts.append(function.value)
        elif getattr(function, "id", None) not in _FUNCTIONS or function.id in namespace:  # type: ignore[attr-defined]
            return False
        elif function.id == "len" and len(parts) == 1 and isinstance(parts[0], ast.Name):  # type: ignore[attr-defined]
            held = type(namespace.get(parts[0].id))
            if any(held is vars(builtins)[name] for name in ("list", "tuple", "dict", "set")):
                return True
    elif not isinstance(node, _NODES) and type(node).__name__ not in ("Index", "ExtSlice"):
        return False
    return all(_only_reads(part, namespace) for part in parts)


def only_reads(code: str, namespace: Mapping[str, Any]) -> bool:
    """For expressions such as `df.shape` and `df[df.a > 1].b.mean()`."""
    try:
        return _only_reads(ast.parse(code.strip(), mode="eval").body, namespace)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
