"""What one request produced: a stream of events, then an outcome."""

from __future__ import annotations

import base64
import json
from contextlib import contextmanager
from typing import Any, Callable, Iterator

PIECE_CHARS = 1 << 18


class Refusal(Exception):
    """A request that cannot be met. The message names the cause and the next step."""


def _as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


class Recorder:
    """Writes each event to `sink` as one line of ASCII JSON: `[kind, payload]`."""

    def __init__(self, sink: Callable[[bytes], object]) -> None:
        self.sink = sink
        self.outcome: dict[str, Any] = {"status": "ok", "warnings": []}
        # What IPython has been asked to show a traceback for.
        self.shown_errors: list[BaseException] = []
        self.stop_requested = False
        self._interruptible = False

    def emit(self, kind: str, payload: object) -> None:
        self.sink(json.dumps([kind, payload], default=_as_text, skipkeys=True).encode() + b"\n")

    def write(self, channel: str, text: str) -> None:
        for start in range(0, len(text), PIECE_CHARS):
            self.sink(f'["{channel}",{json.dumps(text[start : start + PIECE_CHARS])}]\n'.encode())

    def display(self, kind: str, content: dict[str, Any]) -> None:
        """A long text goes ahead in pieces, so that no client has to hold all of it."""
        text = content["data"].get("text/plain")
        if kind != "update_display_data" and isinstance(text, str) and len(text) > PIECE_CHARS:
            self.write("long_text", text)
            data = {**content["data"], "text/plain": ""}
            content = {**content, "data": data, "text_came_first": True}
        self.emit(kind, content)

    def warn(self, message: str) -> None:
        self.outcome["warnings"].append(message)

    def fail(self, ename: str, evalue: str, traceback: list[str] | None = None) -> None:
        lines = traceback or [f"{ename}: {evalue}"]
        self.outcome.update(status="error", ename=ename, evalue=evalue, traceback=lines)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let SIGINT raise here only, so that it never cuts our own clean-up short."""
        try:
            self._interruptible = True
            if self.stop_requested:
                raise KeyboardInterrupt
            yield
        finally:
            self._interruptible = False

    def on_sigint(self, *_: object) -> None:
        if self._interruptible:
            raise KeyboardInterrupt
