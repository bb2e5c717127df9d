"""Runs code as if it stood in a frame: with copies of the frame's locals, and its real globals.

What the code borrows goes by labels such as `x (in fit)`, which receipts and refusals show.
"""

from __future__ import annotations

import ast
import builtins
import re
from types import CodeType, FunctionType
from typing import Any, Callable, Mapping

TOP_LEVEL = "<module>"
# A function that has the frame's globals for its own, and so takes them to a trial's copies.
GLOBALS = "globals (of the frame)"
_SEE_ALL = {"locals", "vars", "dir", "eval", "exec", "globals"}


def label(name: str, function: str) -> str:
    return f"{name} (in {function})"


def words_in(code: str, own: Mapping[str, Any]) -> set[str]:
    words = set(re.findall(r"\w+", code))
    return words | {name for name in own if name.isidentifier()} if words & _SEE_ALL else words


def carrier(namespace: dict[str, Any]) -> FunctionType:
    return FunctionType((lambda: None).__code__, namespace)


def fill_globals(borrowed: Mapping[str, Any]) -> None:
    """A copy of the frame's globals has only those that the frame's own functions use."""
    for text, value in borrowed.items() if GLOBALS in borrowed else ():
        name, _, place = text.partition(" (in ")
        if place == f"{TOP_LEVEL})":
            borrowed[GLOBALS].__globals__[name] = value


def unpack(
    borrowed: Mapping[str, Any], console: dict[str, Any], code: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The globals in which to run the code, and its locals."""
    namespace = borrowed[GLOBALS].__globals__ if GLOBALS in borrowed else console
    places = ((*text.partition(" (in "), value) for text, value in borrowed.items())
    variables = {
        name: value
        for name, _, place, value in places
        if place and (namespace is console or place != f"{TOP_LEVEL})")
    }
    missing = words_in(code, {}) - namespace.keys() - vars(builtins).keys()
    return namespace, {**{name: console[name] for name in missing & console.keys()}, **variables}


def as_function(
    body: list[ast.stmt],
    namespace: dict[str, Any],
    variables: Mapping[str, Any],
    compiled: Callable[[ast.Module], CodeType],
    *,
    binds_globals: bool = False,
    awaits: bool = False,
) -> Callable[[], Any]:
    """Not `exec` with locals, which a comprehension or a lambda in the code could not see."""
    tree = ast.parse(f"{'async ' * awaits}def code({', '.join(variables)}): pass")
    definition: Any = tree.body[0]

    def code_of(statements: list[ast.stmt]) -> CodeType:
        definition.body = statements or definition.body
        parts = compiled(ast.fix_missing_locations(tree)).co_consts
        return next(part for part in parts if type(part) is CodeType)

    code = code_of(body)
    bound = {name for name in (*code.co_varnames, *code.co_cellvars) if name.isidentifier()}
    if (
        binds_globals and bound - variables.keys()
    ):  # As in a cell, so that a helper can be replaced.
        code = code_of([ast.Global(sorted(bound - variables.keys())), *body])
    return FunctionType(code.replace(co_name=TOP_LEVEL), namespace, None, tuple(variables.values()))
