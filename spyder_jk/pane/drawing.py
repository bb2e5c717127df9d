"""Writes entries into the feed. All text goes in through a cursor, so none can be markup."""

from __future__ import annotations

import time
from typing import Any

import qtawesome
from qtpy.QtCore import QSize, Qt, QUrl
from qtpy.QtGui import (
    QColor,
    QFont,
    QImageReader,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextImageFormat,
)
from qtpy.QtWidgets import QTextBrowser
from spyder.utils.palette import SpyderPalette as Palette

from spyder_jk.console.entries import Edit, Entry, Held, Notice, Reads, Run
from spyder_jk.pane.folding import Pieces, fold, has_a_table, without_library_frames
from spyder_jk.pane.highlighting import highlight

THUMBNAIL = QSize(240, 150)
THUMBNAILS = 4
READS_NAMED = 4
READS_LISTED = 100

# Spyder's own function for this has moved between releases.
_DARK = QColor(Palette.COLOR_BACKGROUND_1).lightness() < 128
_COLOURS = {
    "text": Palette.COLOR_TEXT_1,
    "note": Palette.COLOR_TEXT_4 if _DARK else Palette.COLOR_TEXT_3,
    "link": Palette.ICON_2,
    "ok": Palette.ICON_3,
    "error": Palette.COLOR_ERROR_3 if _DARK else Palette.COLOR_ERROR_1,
    "warning": Palette.COLOR_WARN_3 if _DARK else Palette.COLOR_WARN_1,
}
_ICONS = {
    "running": ("mdi.progress-clock", "link"),
    "ok": ("mdi.check-circle", "ok"),
    "error": ("mdi.close-circle", "error"),
    "edit": ("mdi.pencil", "ok"),
    "not run": ("mdi.cancel", "note"),
    "notice": ("mdi.restart", "warning"),
    "folded": ("mdi.chevron-right", "note"),
    "unfolded": ("mdi.chevron-down", "note"),
}
# Once it has ended, and while it runs.
_TITLES = {
    "exec": ("Ran", "Running"),
    "eval": ("Evaluated", "Evaluating"),
    "try": ("Tried on a copy", "Trying on a copy"),
    "undo": ("Undid", "Undoing"),
    "bash": ("Ran in a shell", "Running in a shell"),
}
_HELD = {
    "approved": ("running", "Approved", "it runs once the console is free"),
    "refused": ("not run", "Refused", ""),
    "lapsed": ("not run", "Not run", "the request ran out or was withdrawn"),
}
_DIFF = {"+": "ok", "-": "error", "@": "note"}


def _diff(text: str) -> Pieces:
    return [(_DIFF.get(line[:1], "stdout"), line) for line in text.splitlines(keepends=True)]


def _style(font: QFont, colour: str, bold: bool = False, italic: bool = False) -> QTextCharFormat:
    style = QTextCharFormat()
    style.setFont(font)
    style.setForeground(QColor(colour))
    style.setFontWeight(QFont.Bold if bold else QFont.Normal)
    style.setFontItalic(italic)
    return style


def _block(top: int = 0, left: int = 0, background: str | None = None) -> QTextBlockFormat:
    block = QTextBlockFormat()
    block.setTopMargin(top)
    block.setLeftMargin(left)
    if background:
        block.setBackground(QColor(background))
    return block


def _clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _outcome(run: Run) -> tuple[str, str]:
    if run.status == "dead":
        return "the kernel ended", "error"
    if run.undone:
        return "undone", "note"
    if run.status in ("ok", "running"):
        return "", "note"
    return "stopped" if run.ename == "KeyboardInterrupt" else run.ename or run.status, "error"


class Pen:
    def __init__(self, view: QTextBrowser, font: QFont, scheme: dict[str, Any]) -> None:
        self._view = view
        self._text = {name: _style(view.font(), colour) for name, colour in _COLOURS.items()}
        self._text["title"] = _style(view.font(), _COLOURS["text"], bold=True)
        self._code = {n: _style(font, *v) for n, v in scheme.items() if not isinstance(v, str)}
        channels = {"stdout": "text", "stderr": "warning", "error": "error", "note": "note"}
        channels["ok"] = "ok"
        self._output = {name: _style(font, _COLOURS[colour]) for name, colour in channels.items()}
        self._icon_size = view.fontMetrics().height()
        indent = self._icon_size + 4
        self._heading, self._body = _block(top=10), _block(top=4, left=indent)
        self._code_block = _block(top=4, left=indent, background=scheme["sideareas"])
        self._table = _block(top=4, left=indent)
        self._table.setNonBreakableLines(True)

    def draw_top(self, cursor: QTextCursor, hidden: int) -> None:
        cursor.setBlockFormat(QTextBlockFormat())
        if hidden:
            self._link(cursor, f"Show earlier ({hidden:,} more)", "earlier:")
        else:  # A document cannot lose its first block, but that can be made flat.
            cursor.setBlockCharFormat(_style(QFont(self._view.font().family(), 1), "black"))

    def draw_bottom(self, cursor: QTextCursor) -> None:
        cursor.insertBlock(self._heading, self._text["note"])
        self._link(cursor, "Show later", "later:")
        cursor.insertText("    ", self._text["note"])
        self._link(cursor, "Go to the latest", "latest:")

    def draw(self, cursor: QTextCursor, entry: Entry, index: int) -> None:
        cursor.insertBlock(self._heading, self._text["note"])
        if isinstance(entry, Run):
            self._draw_heading(cursor, entry, index)
            self._draw_run(cursor, entry, f"fold:{index}")
        elif isinstance(entry, Reads):
            self._draw_reads(cursor, entry, f"fold:{index}")
        elif isinstance(entry, Held):
            self._draw_held(cursor, entry, f"fold:{index}")
        elif isinstance(entry, Edit):
            self._draw_edit(cursor, entry, f"fold:{index}")
        elif isinstance(entry, Notice):
            self._icon(cursor, "notice")
            cursor.insertText(f" {entry.text}", self._text["warning"])

    def _source(self, op: str, code: str) -> tuple[Pieces, dict[str, QTextCharFormat]]:
        if op == "edit":
            return _diff(code), self._output
        return highlight(code, op == "bash"), self._code

    def draw_request(self, cursor: QTextCursor, held: Held) -> None:
        """All of it, in a document of its own."""
        pieces, styles = self._source(held.op, held.code.strip("\n"))
        for style, text in pieces:
            cursor.insertText(text.expandtabs(4), styles[style])

    def _draw_title(
        self, cursor: QTextCursor, entry: Entry, icon: str, title: str, detail: str
    ) -> None:
        self._icon(cursor, icon)
        cursor.insertText(f" {title}", self._text["title"])
        cursor.insertText(f"  {detail}" if detail else "", self._text["text"])
        cursor.insertText(f"  {_clock(entry.time)}", self._text["note"])

    def _draw_code(self, cursor: QTextCursor, op: str, code: str, expanded: bool) -> bool:
        """Returns whether some is folded away."""
        shown, more = fold([("normal", code.strip("\n"))], expanded, keep_end=False)
        self._write(cursor, self._code_block, *self._source(op, "".join(t for _, t in shown)))
        return more

    def _draw_fold(self, cursor: QTextCursor, entry: Entry, more: bool, link: str) -> None:
        if entry.expanded or more:
            cursor.insertBlock(self._body, self._text["note"])
            self._link(cursor, "Show less" if entry.expanded else "Show more", link)

    def _draw_held(self, cursor: QTextCursor, held: Held, link: str) -> None:
        icon, title, detail = _HELD[held.state]
        self._draw_title(cursor, held, icon, title, held.reason or detail)
        more = self._draw_code(cursor, held.op, held.code, held.expanded)
        self._draw_fold(cursor, held, more, link)

    def _draw_edit(self, cursor: QTextCursor, edit: Edit, link: str) -> None:
        if edit.refusal:
            self._draw_title(cursor, edit, "not run", "Could not edit", edit.place)
            self._write(cursor, self._body, [("note", edit.refusal)], self._text)
            return
        self._draw_title(cursor, edit, "edit", "Edited", edit.place)
        self._draw_fold(
            cursor, edit, self._draw_code(cursor, "edit", edit.diff, edit.expanded), link
        )

    def _draw_reads(self, cursor: QTextCursor, reads: Reads, link: str) -> None:
        names = [command for _, command in reads.commands[:READS_NAMED]]
        more = len(reads.commands) - len(names)
        self._icon(cursor, "unfolded" if reads.expanded else "folded", link)
        summary = f" Read {', '.join(names)}" + (f" and {more:,} more" if more else "")
        self._link(cursor, summary, link, "note")
        if reads.expanded:
            lines = [f"{_clock(when)}  jk {text}" for when, text in reads.commands[-READS_LISTED:]]
            self._write(cursor, self._body, [("note", "\n".join(lines))], self._output)

    def _draw_heading(self, cursor: QTextCursor, run: Run, index: int) -> None:
        self._icon(cursor, run.status if run.status in _ICONS else "error")
        number = "" if run.execution_count is None else f" In [{run.execution_count}]"
        title = _TITLES.get(run.op, _TITLES["exec"])[run.status == "running"]
        cursor.insertText(f" {title}{number}", self._text["title"])
        outcome, colour = _outcome(run)
        if outcome:
            cursor.insertText(f"  {outcome}", self._text[colour])
        took = "" if run.seconds is None else f" · {_duration(run.seconds)}"
        cursor.insertText(f"  {_clock(run.time)}{took}", self._text["note"])
        verbs = [] if run.op == "undo" else ["copy", "insert", *["undo"] * run.undoable]
        for verb in verbs:
            cursor.insertText("   ", self._text["note"])
            self._link(cursor, verb.title(), f"{verb}:{index}")

    def _draw_run(self, cursor: QTextCursor, run: Run, link: str) -> None:
        more_code = self._draw_code(cursor, run.op, run.code, run.expanded)
        output, more_frames = (
            (run.output, False) if run.expanded else without_library_frames(run.output)
        )
        output, more_output = fold(output, run.expanded, keep_end=True)
        # A traceback has columns of its own, but its message must wrap.
        end = next((i for i, (style, _) in enumerate(output) if style == "error"), len(output))
        printed, _ = fold(output[:end], expanded=True, keep_end=True)
        is_table = any(has_a_table(text) for style, text in printed if style == "stdout")
        self._write(cursor, self._table if is_table else self._body, printed, self._output)
        self._write(cursor, self._body, output[end:], self._output)
        if run.images:
            cursor.insertBlock(self._body, self._text["note"])
            for path in run.images if run.expanded else run.images[-THUMBNAILS:]:
                self._picture(cursor, path, run.expanded, link)
        if run.changes:
            cursor.insertBlock(self._body, self._text["note"])
            is_trial = run.op == "try"
            cursor.insertText("Would change  " if is_trial else "Changed  ", self._text["note"])
            cursor.insertText(run.changes, self._text["text" if is_trial else "warning"])
        more = more_code or more_output or more_frames or len(run.images) > THUMBNAILS
        self._draw_fold(cursor, run, more, link)

    def _write(
        self,
        cursor: QTextCursor,
        block: QTextBlockFormat,
        pieces: Pieces,
        styles: dict[str, QTextCharFormat],
    ) -> None:
        if pieces:
            cursor.insertBlock(block, styles[pieces[0][0]])
        for style, text in pieces:
            # Line separators keep it one block, with one margin and one background.
            cursor.insertText(text.replace("\n", "\u2028").expandtabs(4), styles[style])

    def _link(self, cursor: QTextCursor, text: str, link: str, colour: str = "link") -> None:
        style = QTextCharFormat(self._text[colour])
        style.setAnchor(True)
        style.setAnchorHref(link)
        cursor.insertText(text, style)

    def _icon(self, cursor: QTextCursor, name: str, link: str = "") -> None:
        size, (icon, colour) = QSize(self._icon_size, self._icon_size), _ICONS[name]
        pixmap = qtawesome.icon(icon, color=_COLOURS[colour]).pixmap(size)
        self._image(cursor, f"icon:{name}", pixmap, size, link)

    def _picture(self, cursor: QTextCursor, path: str, large: bool, link: str) -> None:
        reader, ratio = QImageReader(path), self._view.devicePixelRatioF()
        image = reader.read()
        if image.isNull():
            cursor.insertText(f"[a figure that cannot be shown: {path}] ", self._text["note"])
            return
        room = QSize(self._view.viewport().width() - 60, 2000) if large else THUMBNAIL
        size = image.size().scaled(room.boundedTo(image.size()), Qt.KeepAspectRatio)
        image = image.scaled(size * ratio, Qt.KeepAspectRatio, Qt.SmoothTransformation)
        self._image(cursor, f"figure:{hash((path, size.width()))}", image, size, link)
        cursor.insertText(" ", self._text["note"])

    def _image(self, cursor: QTextCursor, name: str, image: Any, size: QSize, link: str) -> None:
        self._view.document().addResource(QTextDocument.ImageResource, QUrl(name), image)
        style = QTextImageFormat()
        style.setName(name)
        style.setWidth(size.width())
        style.setHeight(size.height())
        style.setVerticalAlignment(QTextCharFormat.AlignBottom)
        style.setAnchor(bool(link))
        style.setAnchorHref(link)
        cursor.insertImage(style)
