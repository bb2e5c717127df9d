"""What one request produced: a stream of events, then an outcome."""

from __future__ import annotations

import base64
import json
import threading
from contextlib import contextmanager
from typing import Any, Callable, Iterator

from ..protocol import EventKind, Outcome

PIECE_CHARS = 1 << 18


class Refusal(Exception):
    """A request that cannot be met. The message names the cause and the next step."""


class Postponed(Refusal):
    """A read that is not safe beside the running cell."""


def as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


# Not `json.dumps`, which some sessions replace with one that indents.
as_json = json.JSONEncoder(default=as_text, skipkeys=True).encode


class Recorder:
    """Writes each event to `sink` as one line of ASCII JSON: `[kind, payload]`."""

    def __init__(self, sink: Callable[[bytes], object]) -> None:
        self.sink = sink
        self.outcome: Outcome = {"status": "ok", "warnings": []}
        # What IPython has been asked to show a traceback for.
        self.shown_errors: list[BaseException] = []
        self.stop_requested = False
        # Also given the output, as Jupyter's messages.
        self.echo: Callable[[str, dict[str, Any]], None] | None = None
        # The ids of the figures that it has displayed.
        self.displayed: set[int] = set()
        self._interruptible = False
        # For each display that changes by itself: how to get its text, and its last text.
        self._live: list[tuple[Callable[[], str], str]] = []
        self._live_lock = threading.RLock()

    def share_with_fork(self) -> None:
        """The code is about to fork, and the child may print too."""

    def emit(self, kind: EventKind, payload: object) -> None:
        self.sink(as_json([kind, payload]).encode() + b"\n")

    def write(self, channel: str, text: str) -> None:
        if self.echo and channel != "long_text":
            self.echo("stream", {"text": text})
        for start in range(0, len(text), PIECE_CHARS):
            self.sink(f'["{channel}",{as_json(text[start : start + PIECE_CHARS])}]\n'.encode())

    def display(self, kind: EventKind, content: dict[str, Any]) -> None:
        """A long text goes ahead in pieces, so that no client has to hold all of it."""
        if self.echo:
            self.echo(kind, content)
        text = content["data"].get("text/plain")
        if kind != "update_display_data" and isinstance(text, str) and len(text) > PIECE_CHARS:
            self.write("long_text", text)
            data = {**content["data"], "text/plain": ""}
            content = {**content, "data": data, "text_came_first": True}
        self.emit(kind, content)

    def _show_live(self, kind: EventKind, number: int) -> None:
        data = {"text/plain": self._live[number][1]}
        self.display(kind, {"data": data, "transient": {"display_id": f"live-{number}"}})

    def display_live(self, read: Callable[[], str]) -> None:
        with self._live_lock:
            self._live.append((read, read()))
            self._show_live("display_data", len(self._live) - 1)

    def update_live_displays(self) -> None:
        with self._live_lock:
            for number, (read, shown) in enumerate(self._live):
                self._live[number] = read, read()
                if self._live[number][1] != shown:
                    self._show_live("update_display_data", number)

    def end_live_displays(self) -> None:
        with self._live_lock:
            self.update_live_displays()
            self._live.clear()

    def warn(self, message: str) -> None:
        if message not in self.outcome["warnings"]:
            self.outcome["warnings"].append(message)

    def fail(self, ename: str, evalue: str, traceback: list[str] | None = None) -> None:
        lines = traceback or [f"{ename}: {evalue}"]
        self.outcome.update(
            {"status": "error", "ename": ename, "evalue": evalue, "traceback": lines}
        )

    def refuse(self, refusal: Refusal) -> None:
        self.outcome["status"] = "postponed" if isinstance(refusal, Postponed) else "refused"
        self.outcome["evalue"] = str(refusal)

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
