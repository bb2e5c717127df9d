"""Shortens long code and output until the user asks for more."""

from __future__ import annotations

import re
from collections.abc import Sequence

from jk_cli.guest.run.tracebacks import is_installed

# Text in order, each piece with the name of its style.
Pieces = Sequence[tuple[str, str]]

LINES = 10
CHARS = 1000

_FRAME = re.compile(r'^  File "(.*)", line .*\n(?:    .*\n)*', re.MULTILINE)
# Two lines in a row that are spaced into columns, or ruled.
_TABLE = re.compile(r"(?:^.*(?:\S  +\S|  \S.*\d$|[│┆|]).*(?:\n|\Z)){2}", re.MULTILINE)


def has_a_table(text: str) -> bool:
    return bool(_TABLE.search("\n".join(line[:200] for line in text.split("\n"))))


def without_library_frames(pieces: Pieces) -> tuple[Pieces, bool]:
    """Each run of frames that are not the user's becomes one line. Also says if there was one."""
    kept: list[tuple[str, str]] = []
    for style, text in pieces:
        position = count = 0
        for frame in _FRAME.finditer(text) if style == "error" else ():
            if not is_installed(frame[1]):
                continue
            if count and frame.start() == position:
                kept.pop()
            else:
                kept.append((style, text[position : frame.start()]))
                count = 0
            position, count = frame.end(), count + 1
            kept.append(("note", f"  … {count} library frame{'s' * (count > 1)}\n"))
        kept.append((style, text[position:]))
    return kept, len(kept) > len(pieces)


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
