"""Gathers a run's events into its transcript, and at the end into a result."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Any

from jk_cli import storage
from jk_cli.client.result import Record, Result
from jk_cli.errors import InvalidRequest
from jk_cli.guest.json_form import NoJsonForm, decode
from jk_cli.guest.terminal_text import LineCleaner, clean, strip_escapes
from jk_cli.render.transcript import (
    IMAGE_SUFFIXES,
    Block,
    ClippedText,
    Sink,
    Transcript,
    create_output_file,
)
from jk_cli.transport import wire

if TYPE_CHECKING:
    from jk_cli.guest.protocol import Outcome

_FROM_THE_OUTCOME = (
    "status",
    "execution_count",
    "result_type",
    "changes",
    "unchecked",
    "undoable",
    "isolation",
)
_STREAMS = ("stdout", "stderr")
_READABLE = ("text/markdown", "text/latex", "application/json", "text/html")


def _text_of(data: dict[str, Any]) -> str | None:
    plain = data.get("text/plain")
    if plain is None or str(plain).startswith("<IPython."):
        plain = next((data[kind] for kind in _READABLE if kind in data), plain)
    if plain is None:
        return None
    return strip_escapes(plain if isinstance(plain, str) else json.dumps(plain))


class Collector:
    def __init__(self, cap: int, sink: Sink | None) -> None:
        self.outputs: list[Record] = []
        self._value: Any = None
        self._text: str | None = None
        self._warnings: list[str] = []
        # Several clients can collect one run, and must not write to the same files.
        self._file_stem = wire.new_id()
        self.transcript = Transcript(cap, sink, self._file_stem)
        self._long_text = ClippedText(cap)
        # Where the pieces of an exported file go.
        self.on_bytes: Callable[[str], object] | None = None
        self._cap = cap
        self._started = time.monotonic()
        self._partial_event: list[str] = []
        self._clear_before_next = False
        self._images_written = 0
        self._reset()

    def _reset(self) -> None:
        self._cleaners = {name: LineCleaner() for name in _STREAMS}
        self._streams = {name: ClippedText(self._cap) for name in _STREAMS}
        self._updatable: dict[str, list[tuple[Record, Block]]] = {}
        for output in self.outputs:
            self._discard_image(output)
        self.outputs = []

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.append(message)

    def add_events(self, text: str) -> None:
        """Take a piece of the guest's event lines."""
        lines, newline, rest = text.rpartition("\n")
        if newline:
            whole, self._partial_event = "".join([*self._partial_event, lines]), []
            for kind, group in groupby(self._parse(whole), key=lambda event: event[0]):
                payloads = [event[1] for event in group]
                for payload in ["".join(payloads)] if kind in _STREAMS else payloads:
                    self.add(kind, payload)
        self._partial_event.append(rest)
        self.flush()

    def _parse(self, lines: str) -> list[Any]:
        try:
            return list(json.loads("[" + lines.replace("\n", ",") + "]"))
        except ValueError:  # Two processes wrote at once, or the kernel's disk filled up.
            if "\n" in lines:
                return [event for line in lines.split("\n") for event in self._parse(line)]
            self.warn("A piece of the output was damaged in the kernel, and is missing.")
            return []

    def flush(self) -> None:
        self.transcript.flush()

    def add(self, kind: str, payload: Any) -> None:
        if kind in (*_STREAMS, "display_data", "execute_result") and self._clear_before_next:
            self._clear()
        if kind in _STREAMS:
            self._write(kind, self._cleaners[kind].feed(payload))
        elif kind in ("display_data", "execute_result"):
            self._display(kind, payload)
        elif kind == "update_display_data":
            self._update(payload)
        elif kind == "clear_output":
            self.transcript.streaming = False  # What has been printed cannot be taken back.
            self._clear_before_next = True
            if not payload.get("wait"):
                self._clear()
        elif kind == "long_text":
            self._end_lines()
            self._long_text.add(text := strip_escapes(payload))
            self.transcript.write("stdout", text)
        elif kind == "report":
            self._value = payload
        elif kind == "bytes" and self.on_bytes:
            self.on_bytes(payload)
        elif kind == "value":
            try:
                self._value = decode(payload)
            except NoJsonForm as error:
                self.warn(f"result_python is null because {error}.")

    def _clear(self) -> None:
        self._clear_before_next = False
        self.transcript.clear()
        self._reset()

    def _write(self, channel: str, text: str) -> None:
        self._streams[channel].add(text)
        self.transcript.write(channel, text)

    def _end_lines(self) -> None:
        for channel, cleaner in self._cleaners.items():
            rest = cleaner.rest()
            if rest:
                self._write(channel, rest)
                self.transcript.write(channel, "\n")

    def _fill(self, output: Record, content: dict[str, Any]) -> str:
        """Set a display's content, and return its text in the transcript."""
        data = dict(content.get("data") or {})
        output.update(data=data, metadata=content.get("metadata") or {}, text=_text_of(data))
        self._discard_image(output)
        kind = next((kind for kind in IMAGE_SUFFIXES if isinstance(data.get(kind), str)), None)
        if kind is None:
            if output.text is None and data:  # Such as a Plotly figure.
                return f"[a display with no text form: {', '.join(data)}]\n"
            return f"{output.text}\n" if output.text else ""
        self._save_image(output, data[kind], IMAGE_SUFFIXES[kind])
        if self._cap:
            output["data"] = {key: data[key] for key in data if key not in IMAGE_SUFFIXES}
        return f"[image: {output.get('path', 'not saved')}] {output.text or ''}".rstrip() + "\n"

    def _save_image(self, output: Record, encoded: str, suffix: str) -> None:
        import binascii

        self._images_written += 1
        name = f"{self._file_stem}-{self._images_written}.{suffix}"
        try:
            image = encoded.encode() if suffix == "svg" else binascii.a2b_base64(encoded)
            with create_output_file(name, tidy=self._images_written == 1) as file:
                file.write(image)
            output["path"] = file.name
        except (OSError, ValueError) as error:
            self.warn(f"An image could not be saved: {error}")

    def _discard_image(self, output: Record) -> None:
        if "path" in output:
            storage.remove(output.pop("path"))

    def _display(self, kind: str, content: dict[str, Any]) -> None:
        self._end_lines()
        output = Record(
            output_type=kind,
            transient=content.get("transient") or {},
            execution_count=content.get("execution_count"),
        )
        text = self._fill(output, content)
        if content.get("text_came_first"):
            output["text"] = output.data["text/plain"] = self._long_text.text()
            self._long_text, text = ClippedText(self._cap), "\n"
        block = self.transcript.write("stdout", text)
        self.outputs.append(output)
        if kind == "execute_result":
            self._text = output.text
        display_id = output.transient.get("display_id")
        if display_id:
            self.transcript.streaming = False
            self._updatable.setdefault(display_id, []).append((output, block))

    def _update(self, content: dict[str, Any]) -> None:
        shown = self._updatable.get((content.get("transient") or {}).get("display_id", ""))
        if not shown:  # The display is from an earlier cell, so this is the first we see of it.
            self._display("display_data", content)
            return
        for index, (output, block) in enumerate(shown):
            shown[index] = output, self.transcript.rewrite(block, self._fill(output, content))

    def result(self, outcome: Outcome | None) -> Result:
        """Close the streams. Notes can still be added to the transcript."""
        outcome = outcome or {}
        if outcome.get("status") in ("refused", "postponed"):
            raise InvalidRequest(outcome["evalue"])
        self._end_lines()
        result = Result()
        for field in _FROM_THE_OUTCOME:
            setattr(result, field, outcome.get(field, getattr(result, field)))
        if result.status == "error":
            result.ename = outcome.get("ename") or "Error"
            result.evalue = strip_escapes(str(outcome.get("evalue", "")))
            lines = outcome.get("traceback") or [f"{result.ename}: {result.evalue}"]
            result.traceback = clean("\n".join(lines)).splitlines()
        result.warnings = [*self._warnings, *outcome.get("warnings", ())]
        result.stdout, result.stderr = (self._streams[name].text() for name in _STREAMS)
        result.outputs, result.result_python, result.result_text = (
            self.outputs,
            self._value,
            self._text,
        )
        result.images = [output["path"] for output in self.outputs if "path" in output]
        result.elapsed_seconds = round(time.monotonic() - self._started, 6)
        return result
