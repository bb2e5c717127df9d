"""NAME: a variable with attributes and literal subscripts, and nothing that calls."""

from __future__ import annotations

import keyword

from jk_cli.errors import InvalidRequest

MAX_CHARS = 2000


def check(name: str) -> str:
    if name.isidentifier() and not keyword.iskeyword(name):
        return name
    import ast

    def is_literal(node: ast.expr | None) -> bool:
        if isinstance(node, ast.Slice):
            return all(map(is_literal, (node.lower, node.upper, node.step)))
        if isinstance(node, (ast.Tuple, ast.List)):
            return all(map(is_literal, node.elts))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, (ast.USub, ast.UAdd)):
            return isinstance(node.operand, ast.Constant) and type(node.operand.value) in (
                int,
                float,
            )
        return node is None or isinstance(node, ast.Constant)

    node: ast.expr | None = None
    try:
        node = ast.parse(name.strip(), mode="eval").body if len(name) <= MAX_CHARS else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        node = None
    while isinstance(node, ast.Attribute) or (
        isinstance(node, ast.Subscript) and is_literal(node.slice)
    ):
        node = node.value
    if not isinstance(node, ast.Name):
        raise InvalidRequest(
            f"{name[:80]!r} is not a variable with attributes and literal subscripts, such as "
            'cfg.paths["raw"]. For calls and other expressions, use `jk eval`.'
        )
    return name
