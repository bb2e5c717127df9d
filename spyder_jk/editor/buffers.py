"""Answers `jk editor` and `jk edit`."""

from __future__ import annotations

import difflib
import os
from contextlib import nullcontext
from pathlib import PurePath
from typing import Any

from qtpy.QtGui import QTextCursor
from spyder.utils import encoding

from jk_cli.errors import InvalidRequest
from spyder_jk.editor import disk, location

Facts = dict[str, Any]


def _text(editor: Any) -> str:
    """Not `toPlainText`, which turns a no-break space into a plain one."""
    return str(editor.document().toRawText()).replace("\u2029", "\n")


def _units(text: str) -> int:
    """Qt counts in UTF-16."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _find(stack: Any, name: str, path: str) -> Any:
    """`path` is `name` from the caller's folder. Failing that, it may be the end of one path."""

    def same(one: str, other: str) -> bool:
        return os.path.normcase(os.path.realpath(one)) == os.path.normcase(os.path.realpath(other))

    files, ending = stack.data if stack else [], PurePath(name).parts
    matches = [file for file in files if same(file.filename, path)]
    if not (matches or os.path.exists(path)):
        matches = [f for f in files if PurePath(f.filename).parts[-len(ending) :] == ending]
    if len(matches) == 1:
        return matches[0]
    listed = "".join(f"\n  {file.filename}" for file in matches or files)
    if matches:
        raise InvalidRequest(f"{name} fits several open files. Give one of:{listed}")
    raise InvalidRequest(
        f"{path if os.path.exists(path) else name} is not open in Spyder, so work on the file on "
        f"disk instead. Open files:{listed or ' none'}"
    )


def _buffer(file: Any) -> Facts:
    editor = file.editor
    cursor, before = editor.textCursor(), editor.textCursor()
    before.clearSelection()
    before.movePosition(QTextCursor.StartOfBlock, QTextCursor.KeepAnchor)
    line = cursor.blockNumber() + 1
    cell, (first, last) = location.cell_at(editor, line), location.selected_lines(editor)
    selected = cursor.selectedText().replace("\u2029", "\n")
    return {
        "path": file.filename,
        "text": _text(editor),
        "cursor": {"line": line, "column": len(before.selectedText()) + 1},
        "cell": cell and dict(zip(("name", "first_line", "last_line"), cell, strict=True)),
        "selection": (
            {"first_line": first, "last_line": last, "text": selected} if selected else None
        ),
    }


def describe(stack: Any, name: str, path: str) -> Facts:
    current = stack.get_current_finfo() if stack else None
    chosen = _find(stack, name, path) if name else current
    files = [
        {
            "path": file.filename,
            "current": file is current,
            "unsaved": disk.is_unsaved(file),
            "on_disk": os.path.exists(file.filename),
            "changed_on_disk": disk.has_changed(stack, file),
        }
        for file in (stack.data if stack else [])
    ]
    return {"files": files, "buffer": _buffer(chosen) if chosen else None}


def _only_place(text: str, old: str, filename: str) -> int:
    start = text.find(old)
    if start < 0:
        raise InvalidRequest(
            f"That text is not in the buffer of {filename}, so nothing was changed. The user may "
            "have edited it: see `jk editor`."
        )
    again = text.find(old, start + 1)
    if again >= 0:
        first, second = (text.count("\n", 0, place) + 1 for place in (start, again))
        raise InvalidRequest(
            f"That text occurs more than once in {filename}, first at lines {first} and {second}, "
            "so nothing was changed. Include more of what surrounds it."
        )
    return start


def _in_common(one: str, other: str) -> int:
    """How many characters both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _narrowed(old: str, new: str) -> tuple[int, str, str]:
    """Without the common ends, whose lines keep their breakpoints. Some of `old` always remains."""
    head = _in_common(old[:-1], new)
    tail = _in_common(old[head + 1 :][::-1], new[head:][::-1])
    return head, old[head : len(old) - tail], new[head : len(new) - tail]


def _replace(editor: Any, start: int, removed: int, new: str) -> None:
    def moved(position: int) -> int:
        if position >= start + removed:
            return position + _units(new) - removed
        return min(position, start + _units(new))

    users = editor.textCursor()
    anchor, position = moved(users.anchor()), moved(users.position())
    scrolled = editor.verticalScrollBar().value()
    cursor = QTextCursor(editor.document())
    cursor.setPosition(start)
    cursor.setPosition(start + removed, QTextCursor.KeepAnchor)
    # It must not join the user's typing in one step of undo. Spyder 6.2 has a stack of its own.
    # Before that it is Qt's, which joins insertions, so this starts and ends with a removal.
    with getattr(editor, "single_edit_block", nullcontext)():
        cursor.beginEditBlock()
        cursor.removeSelectedText()
        cursor.insertText(new + " ")
        cursor.deletePreviousChar()
        cursor.endEditBlock()
    users.setPosition(anchor)
    users.setPosition(position, QTextCursor.KeepAnchor)
    editor.setTextCursor(users)
    editor.verticalScrollBar().setValue(scrolled)


def edit(stack: Any, name: str, path: str, old: str, new: str) -> Facts:
    file = _find(stack, name, path)
    if file.editor.isReadOnly():
        raise InvalidRequest(f"{file.filename} is read-only, so nothing was changed. Ask the user.")
    disk.catch_up(stack, file)
    before = _text(file.editor)
    start = _only_place(before, old, file.filename)
    try:
        encoding.encode(before[:start] + new + before[start + len(old) :], file.encoding)
    except (RuntimeError, UnicodeError):
        raise InvalidRequest(
            f"The encoding that {file.filename} declares cannot hold that text, so Spyder could "
            "not save it. Nothing was changed. Write those characters as escapes."
        ) from None
    head, old, new = _narrowed(old, new)
    _replace(file.editor, _units(before[: start + head]), _units(old), new)
    after = _text(file.editor)
    diff = difflib.unified_diff(before.split("\n"), after.split("\n"), n=1, lineterm="")
    line = before.count("\n", 0, _in_common(before, after)) + 1
    return {"path": file.filename, "line": line, "diff": "\n".join(list(diff)[2:])}
