"""Turns a run's events into what the pane shows, in bounded memory."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Any

from jk_cli.client.collector import Collector
from jk_cli.client.journal import clipped_output
from jk_cli.errors import InvalidRequest
from jk_cli.guest.protocol import Outcome
from jk_cli.render import reports
from jk_cli.render.transcript import Block, Transcript, clip
from spyder_jk.console.entries import Run

KEPT_CHARS = 10_000
KEPT_DISPLAYS = 50
# Parsing a longer event in one go would freeze the window.
EVENT_CHARS = 8 << 20

_WRITES_IN_A_ROW = re.compile(r'^(\["std(?:out|err)",").*\n(?:\1.*\n)+', re.MULTILINE)


def _join_writes(lines: str) -> str:
    """A list for each write would set off the garbage collector, which is slow in Spyder."""
    return _WRITES_IN_A_ROW.sub(lambda row: row[0].replace(f'"]\n{row[1]}', ""), lines)


class _Ends(Transcript):
    """Keeps the start and the end of the output, and writes no file."""

    def __init__(self) -> None:
        super().__init__(0, None, "")
        self.clear()

    def clear(self) -> None:
        self._start: list[Block] = []
        self._end: list[Block] = []
        self._room = KEPT_CHARS // 2
        self._left_out = 0

    def write(self, channel: str, text: str) -> Block:
        start, end = Block(channel, text[: self._room]), Block(channel, text[self._room :])
        self._room -= len(start.text)
        for blocks, block in ((self._start, start), (self._end, end)):
            if block.text:
                blocks.append(block)
        return end if end.text else start

    def rewrite(self, block: Block, text: str) -> Block:
        block.text = clip(text, KEPT_CHARS)
        return block

    def flush(self) -> None:
        excess = sum(len(block.text) for block in self._end) - KEPT_CHARS // 2
        for block in self._end:
            if excess > 0:
                cut = block.text.find("\n", excess - 1, excess + 200) + 1 or excess
                cut = min(cut, len(block.text))
                block.text, excess = block.text[cut:], excess - cut
                self._left_out += cut
        self._end = [block for block in self._end if block.text]

    def pieces(self) -> list[tuple[str, str]]:
        self.flush()
        gap = [Block("note", f"\n[{self._left_out:,} characters left out]\n")]
        blocks = [*self._start, *(gap if self._left_out else []), *self._end]
        by_channel = groupby(blocks, key=lambda block: block.channel)
        return [(channel, "".join(b.text for b in group)) for channel, group in by_channel]


class Output(Collector):
    def __init__(self, run: Run) -> None:
        super().__init__(KEPT_CHARS, None)
        self.transcript = self._ends = _Ends()
        self._run = run
        self._unfinished: list[str] = []
        self._skipping = False

    def add(self, kind: str, payload: Any) -> None:
        if kind != "value":  # The pane shows its text.
            super().add(kind, payload)

    def take(self, events: str) -> None:
        if self._skipping:
            _, newline, events = events.partition("\n")
            self._skipping = not newline
        whole, newline, rest = events.rpartition("\n")
        if newline:
            self.add_events(_join_writes("".join([*self._unfinished, whole, newline])))
            self._unfinished = []
            self._show()
        self._unfinished.append(rest)
        if sum(map(len, self._unfinished)) > EVENT_CHARS:
            self._unfinished, self._skipping = [], True
            self.warn("A very large result is not shown here.")

    def finish(self, outcome: Outcome) -> None:
        run = self._run
        try:
            result = self.result(outcome)
        except InvalidRequest as refusal:
            self.warn(str(refusal))
            result = self.result(None)
        self._show()
        run.record = clipped_output(result)
        notes = [("note", f"{warning}\n") for warning in result.warnings]
        run.output = [*run.output, *notes, ("error", "\n".join(run.record["traceback"]))]
        run.execution_count, run.changes = result.execution_count, reports.changes(result.changes)
        run.undoable = bool(result.changes and result.undoable)
        if run.op == "undo" and result.ok and result.result_python["left"]:
            run.output = [("note", reports.undoing(result.result_python)[-1])]

    def _show(self) -> None:
        figures = [output for output in self.outputs[-KEPT_DISPLAYS:] if "path" in output]
        pieces = self._ends.pieces()
        for figure in figures:  # Their thumbnails take the place of these lines.
            line = f"[image: {figure['path']}] {figure.text or ''}".rstrip() + "\n"
            pieces = [(channel, text.replace(line, "")) for channel, text in pieces]
        self._run.output, self._run.images = pieces, [figure["path"] for figure in figures]
