"""Shortens long code and output until the user asks for more."""

from __future__ import annotations

from collections.abc import Sequence

# Text in order, each piece with the name of its style.
Pieces = Sequence[tuple[str, str]]

LINES = 10
CHARS = 1000


def _between(pieces: Pieces, start: int, end: int) -> Pieces:
    kept, offset = [], 0
    for style, text in pieces:
        part = text[max(start - offset, 0) : max(end - offset, 0)]
        offset += len(text)
        if part:
            kept.append((style, part))
    return kept


def fold(pieces: Pieces, expanded: bool, keep_end: bool) -> tuple[Pieces, bool]:
    """What to show, and whether any is hidden. The end of output is where its news is."""
    whole = "".join(text for _, text in pieces).rstrip()
    lines = whole.split("\n")
    if expanded or (len(lines) <= LINES + 1 and len(whole) <= CHARS):
        return _between(pieces, 0, len(whole)), False
    if keep_end:
        size = min(len("\n".join(lines[-LINES:])), CHARS)
        return [("note", "…\n"), *_between(pieces, len(whole) - size, len(whole))], True
    size = min(len("\n".join(lines[:LINES])), CHARS)
    return [*_between(pieces, 0, size), ("note", "\n…")], True
