"""Turns terminal output into what would be left on the screen."""

from __future__ import annotations

import re

_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]|)"
_LONGEST_HELD_LINE = 1 << 16


def strip_escapes(text: str) -> str:
    return re.sub(_ESCAPE, "", text) if "\x1b" in text else text


def _last_state(line: str) -> str:
    line = line.rstrip("\r").rpartition("\r")[2]
    if "\b" not in line:
        return line
    kept: list[str] = []
    for character in line:
        if character != "\b":
            kept.append(character)
        elif kept:
            kept.pop()
    return "".join(kept)


def clean(text: str) -> str:
    # Nested progress bars go up a line and come down again for each redraw.
    text = strip_escapes(text.replace("\x1b[A\n", "\r"))
    if "\r" in text or "\b" in text:
        return "\n".join(map(_last_state, text.split("\n")))
    return text


class LineCleaner:
    """Cleans a stream. The last line is held back, since it may yet be redrawn."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str) -> str:
        text = (self._held + text).replace("\x1b[A\n", "\r")
        lines, newline, self._held = text.rpartition("\n")
        if len(self._held) > _LONGEST_HELD_LINE:
            redrawn = self._held.rfind("\r", 0, -_LONGEST_HELD_LINE // 2)
            if redrawn > 0:
                self._held = self._held[redrawn:]
            else:
                # Cut before an escape code that may be incomplete.
                escape = self._held.rfind("\x1b", -100)
                cut = escape if escape >= 0 else len(self._held)
                newline, self._held = newline + self._held[:cut], self._held[cut:]
        return clean(lines + newline)

    def rest(self) -> str:
        text, self._held = self._held, ""
        return clean(text)
