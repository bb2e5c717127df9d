"""Where the user is in the editor."""

from __future__ import annotations

import os
from typing import Any


def _lines(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first}-{last}"


def selected_lines(editor: Any) -> tuple[int, int]:
    cursor, document = editor.textCursor(), editor.document()
    start = cursor.selectionStart()
    end = max(cursor.selectionEnd() - 1, start)  # A selection of whole lines ends on the next.
    return document.findBlock(start).blockNumber() + 1, document.findBlock(end).blockNumber() + 1


def cell_at(editor: Any, line: int) -> tuple[str | None, int, int] | None:
    """Its name, first line and last line, if the file has cells."""
    headers = {index + 1: header for index, header in editor.get_cell_list()}
    if not headers:
        return None
    first = max((number for number in headers if number <= line), default=1)
    last = min((number - 1 for number in headers if number > line), default=editor.blockCount())
    name = headers[first].def_name if first in headers and headers[first].has_name() else None
    return name, first, last


def _cell(editor: Any, line: int) -> str | None:
    cell = cell_at(editor, line)
    if cell is None:
        return None
    name = f' "{cell[0]}"' if cell[0] else ""
    return f"cell{name} ({_lines(*cell[1:])})"


def parts(editor: Any) -> dict[str, str]:
    """The file's path, the cell if the file has cells, and the line or the selected lines."""
    first, last = selected_lines(editor)
    found = {"path": editor.filename, "cell": _cell(editor, first), "line": _lines(first, last)}
    return {kind: text for kind, text in found.items() if text}


def note(editor: Any) -> str:
    """A sentence for the prompt."""
    sentence = f"In my editor I am at {', '.join(parts(editor).values())}."
    if not os.path.exists(editor.filename):
        return f"{sentence} That file has not been saved yet."
    if editor.document().isModified():
        return f"{sentence} It has unsaved changes, so the file on disk differs."
    return sentence
