"""Splits code into the styles of Spyder's colour schemes."""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby
from typing import Any

from pygments.lexers.python import PythonLexer
from pygments.lexers.shell import BashLexer
from pygments.token import Token

from spyder_jk.pane.folding import Pieces

HIGHLIGHTED_CHARS = 10_000

_STYLES = [
    (Token.Comment, "comment"),
    (Token.String, "string"),
    (Token.Number, "number"),
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.Name.Builtin.Pseudo, "instance"),
    (Token.Name.Builtin, "builtin"),
    (Token.Name.Function, "definition"),
    (Token.Name.Class, "definition"),
]


@lru_cache
def _style(token: Any) -> str:
    return next((style for kind, style in _STYLES if token in kind), "normal")


def highlight(code: str, is_shell: bool) -> Pieces:
    lexer = BashLexer() if is_shell else PythonLexer()
    tokens = lexer.get_tokens_unprocessed(code[:HIGHLIGHTED_CHARS])
    groups = groupby(tokens, key=lambda token: _style(token[1]))
    pieces = [(style, "".join(token[2] for token in group)) for style, group in groups]
    return [*pieces, ("normal", code[HIGHLIGHTED_CHARS:])]
