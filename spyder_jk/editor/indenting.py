"""Indents code to fit where it is inserted."""

from __future__ import annotations

import io
import tokenize
from contextlib import suppress


def _tokens(code: str) -> list[tokenize.TokenInfo]:
    """As many as there are before any error."""
    found = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(code).readline):
            found.append(token)
    return found


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def margin_below(lines: list[str], index: int, step: str) -> str:
    """For a statement that follows `lines[index]`, or takes its place if that is blank."""
    if lines[index].isspace():
        return lines[index]
    margin, opens_block, is_new, brackets = "", False, True, 0
    for token in _tokens("\n".join(lines[: index + 1]) + "\n"):
        if token.type == tokenize.NEWLINE:
            is_new = True
        elif token.string.strip() and token.type != tokenize.COMMENT:
            if is_new:  # A statement's later lines may have any margin.
                margin, is_new = _margin(lines[token.start[0] - 1]), False
            brackets += (token.string in ("(", "[", "{")) - (token.string in (")", "]", "}"))
            opens_block = token.string == ":" and not brackets
    if opens_block:
        return margin + step
    if lines[index].strip():
        return _margin(lines[index]) if lines[index].lstrip().startswith("#") else margin
    return _margin(next((line for line in lines[index + 1 :] if line.strip()), ""))


def indented(code: str, margin: str) -> str:
    """The lines inside a string stay as they are, or its value would change."""
    inside = {n for token in _tokens(code) for n in range(token.start[0] + 1, token.end[0] + 1)}
    return "\n".join(
        margin + line if line.strip() and number not in inside else line
        for number, line in enumerate(code.split("\n"), 1)
    )
