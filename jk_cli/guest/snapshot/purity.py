"""Recognises code that cannot change anything, and code that does no more than look."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any, Mapping

from ..inspect.kinds import SCALARS, TABLES, kind_of, library_class
from ..inspect.static import ABSENT, is_a
from ..reach import is_own_class, is_own_function
from ..run.own_modules import is_own_module
from .caches import EDITS

_FUNCTIONS = frozenset(
    ("abs", "float", "int", "len", "list", "max", "min", "print", "round", "sum")
)
_METHOD_NAMES = """
    all any argmax argmin astype corr count describe groupby group_by head idxmax idxmin info
    isna isnull item max mean median min notna nunique quantile reshape round size std sum tail
    to_dict to_list tolist unique value_counts var
"""
_METHODS = frozenset(_METHOD_NAMES.split())
_LOOKING_FUNCTIONS = _FUNCTIONS | {
    *("bool", "dir", "display", "enumerate", "format", "isinstance", "range", "repr", "sorted"),
    *("str", "type", "zip", "BytesIO", "StringIO"),
}
_LOOKING_METHOD_NAMES = """
    BytesIO StringIO ci_report compute conf_int draw_idle draw_without_rendering filled fit_report
    isel items keys pformat pprint predict pretty_print savefig sel show summary summary2 to_csv
    to_dataframe to_html to_json to_numpy to_pandas to_plotly_json to_string values write_html
    write_image get_tightbbox get_window_extent
"""
_LOOKING_METHODS = _METHODS | set(_LOOKING_METHOD_NAMES.split())
_LOOKING_PATTERN = re.compile(r"_repr_\w+_|get_[xyz](?:lim|label|ticks|ticklabels)")
_SETTER = re.compile(
    r"set(_\w+|err|locale)?|(style\.)?use|rc|filterwarnings|simplefilter|basicConfig"
    r"|.+\.(update|set|append|insert)"
)
_LAZILY_LOADED = ("dataset", "labelled array")
_STATEMENTS = (ast.Expr, ast.Assign, ast.For, ast.If, ast.Import, ast.Pass)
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


def _is_a_look(call: ast.Call, namespace: Mapping[str, Any]) -> bool:
    if any(keyword.arg in (*_WRITING_KEYWORDS, "key") for keyword in call.keywords):
        return False
    if isinstance(call.func, ast.Name):
        return call.func.id in _LOOKING_FUNCTIONS
    if not isinstance(call.func, ast.Attribute):
        return False
    name, owner = call.func.attr, call.func.value
    if name in ("draw", "load"):  # On most objects, these do more.
        is_drawn = getattr(owner, "attr", None) == "canvas" or getattr(owner, "id", None) == "plt"
        is_loaded = kind_of(type(namespace.get(getattr(owner, "id", "")))) in _LAZILY_LOADED
        return is_drawn if name == "draw" else is_loaded
    if name in _METHODS and len(call.args) > 1:
        return False
    return name in _LOOKING_METHODS or bool(_LOOKING_PATTERN.fullmatch(name))


def _is_own(value: Any) -> bool:
    return is_own_module(value) or is_own_function(value) or is_own_class(type(value))


def words_of_a_look(code: str, namespace: Mapping[str, Any]) -> set[str] | None:
    """Its names and attributes, if it only prints, draws, indexes and binds plain names.

    Libraries update their own books when they are looked at, and that is not a change.
    """
    try:
        nodes = list(ast.walk(ast.parse(code)))[1:]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in nodes:
        if isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS):
            return None
        if isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load):
            return None
        if isinstance(node, ast.Call) and not _is_a_look(node, namespace):
            return None
        # A shift feeds one object to another in some libraries.
        if isinstance(node, (ast.LShift, ast.RShift, ast.Await)):
            return None
    words = {node.id for node in nodes if isinstance(node, ast.Name)}
    if any(_is_own(namespace.get(word)) for word in words):
        return None
    return words | {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def assigned_names(code: str) -> set[str]:
    """Those that its top-level statements give a value with `=`."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        targets = [t for s in ast.parse(code).body if isinstance(s, ast.Assign) for t in s.targets]
        names = (n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return set()


def written_attributes(code: str) -> set[str]:
    """The attributes that the code itself assigns to, or into."""
    written = set(re.findall(r"\bset_(\w+)", code))
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(code)) if "=" in code or "del" in code else ():
            is_stored = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
            if is_stored:
                written.update(
                    n.attr.lstrip("_") for n in ast.walk(node) if isinstance(n, ast.Attribute)
                )
            is_in_place = isinstance(node, ast.AugAssign) or getattr(node, "arg", "") == "inplace"
            if is_in_place or (is_stored and isinstance(node, ast.Subscript)):
                written.add(EDITS)
    return written


def _dotted(node: Any) -> list[str]:
    """`a.b[0].c` gives a, b and c."""
    if isinstance(node, (ast.Attribute, ast.Subscript)):
        start = _dotted(node.value)
        return [*start, node.attr] if start and isinstance(node, ast.Attribute) else start
    return [node.id] if isinstance(node, ast.Name) else []


def written_settings(code: str, namespace: Mapping[str, Any]) -> set[str]:
    """What it sets in a library's module, such as `plt.rcParams` or `pd.set_option`."""
    found, imported = set(), {}
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(code)) if "." in code else ():
            for alias in node.names if isinstance(node, ast.Import) else ():
                imported[alias.asname or alias.name] = sys.modules.get(alias.name)
            path = _dotted(node.func if isinstance(node, ast.Call) else node)
            is_stored = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
            is_set = isinstance(node, ast.Call) and _SETTER.fullmatch(".".join(path[1:]))
            if len(path) > 1 and (is_stored or is_set):
                module = imported.get(path[0], namespace.get(path[0]))
                if is_a(module, ModuleType) and not is_own_module(module):
                    found.add(".".join(path[:2]))
    return found


def only_reads(code: str, namespace: Mapping[str, Any]) -> bool:
    """For expressions such as `df.shape` and `df[df.a > 1].b.mean()`."""
    try:
        return _only_reads(ast.parse(code.strip(), mode="eval").body, namespace)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
