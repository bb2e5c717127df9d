"""Turns what other programs print into text. On Windows, many of them do not print UTF-8."""

from __future__ import annotations

import codecs
import re
import sys
from contextlib import suppress

from .recorder import Recorder

# The console's commonest accented letters, as they look in the western code page for programs.
_SIGNS_OF_THE_CONSOLE = re.compile("(?<=[A-Za-z])[‚ƒ„†‡ˆ‰‹]|[‚ƒ†‡ˆ](?=[a-z])")
_GUESSED = (
    "A program printed text that is not UTF-8, so jk guessed its Windows code page. Accented "
    "letters may be wrong; to be sure, capture the bytes and decode them yourself."
)


def _in_a_code_page(line: bytes) -> str:
    text = line.decode("mbcs", "replace")
    if re.search("[\x80-\x9f\ufffd]", text) or _SIGNS_OF_THE_CONSOLE.search(text):
        return line.decode("oem", "replace")
    return text


class Decoder:
    """Takes a stream's bytes in pieces. An empty one ends it."""

    def __init__(self, run: Recorder) -> None:
        errors = "strict" if sys.platform == "win32" else "replace"
        self._run, self._utf8 = run, codecs.getincrementaldecoder("utf-8")(errors)

    def _line(self, line: bytes, final: bool) -> str:
        held = self._utf8.getstate()[0]
        with suppress(UnicodeDecodeError):
            return self._utf8.decode(line, final)
        self._utf8.reset()
        self._run.warn(_GUESSED)
        return _in_a_code_page(held + line)

    def decode(self, chunk: bytes) -> str:
        with suppress(UnicodeDecodeError):
            return self._utf8.decode(chunk, not chunk)
        return "".join(self._line(line, not chunk) for line in chunk.splitlines(True) or [b""])
