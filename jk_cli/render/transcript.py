"""Everything a command prints, in order and within the cap, with the rest kept in a file."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import IO

from jk_cli import storage

Sink = Callable[[str, str], object]

IMAGE_SUFFIXES = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/gif": "gif",
    "image/webp": "webp",
    "image/svg+xml": "svg",
    "application/pdf": "pdf",
}
CUT = "\n[... cut ...]\n"
_HELD_CHARS = 1 << 20


def clip(text: str, limit: int) -> str:
    """Keep the start and the end."""
    if len(text) <= limit:
        return text
    half = max(limit - len(CUT), 0) // 2
    return text[:half] + CUT + text[len(text) - half :]


def create_output_file(name: str, tidy: bool = True) -> IO[bytes]:
    if tidy:
        storage.prune(storage.path("outputs"), days=7, max_bytes=1 << 30, max_files=2000)
    return storage.create(storage.path("outputs", name))


class ClippedText:
    """Collects a stream in bounded memory. A limit of 0 keeps it all."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: list[str] = []
        self._size = 0

    def add(self, text: str) -> None:
        self._parts.append(text)
        self._size += len(text)
        if self._limit and self._size > 2 * self._limit + _HELD_CHARS:
            self._parts = [self.text()]
            self._size = len(self._parts[0])

    def text(self) -> str:
        whole = "".join(self._parts)
        # Twice the limit, so that a clipped stream is still seen to be over it.
        return clip(whole, 2 * self._limit + len(CUT) + 2) if self._limit else whole


class Block:
    def __init__(self, channel: str, text: str) -> None:
        self.channel, self.text = channel, text
        self.is_held = True


class Transcript:
    """Passes the first half of the cap to `sink` as it comes, and the end once it is known."""

    def __init__(self, cap: int, sink: Sink | None, name: str) -> None:
        self._cap, self._sink, self._name = cap, sink, name
        self.streaming = True
        self.path: str | None = None
        self.problem: str | None = None
        self._held: deque[Block] = deque()
        self._held_size = 0
        self._head: list[str] = []
        self._head_size = 0
        self._omitted = 0
        self._file: IO[bytes] | None = None

    def write(self, channel: str, text: str) -> Block:
        block = Block(channel, text)
        if text and (self._cap or self._sink):
            self._held.append(block)
            self._held_size += len(text)
            if self._cap and self._held_size > self._cap + _HELD_CHARS:
                self._shed(keep=self._cap)
        return block

    def rewrite(self, block: Block, text: str) -> Block:
        if not (block.is_held and block.text):
            return self.write(block.channel, text)
        self._held_size += len(text) - len(block.text)
        block.text = text
        return block

    def clear(self) -> None:
        self._held.clear()
        self._held_size = 0

    def _take(self, size: int, consume: Sink) -> None:
        while self._held and size > 0:
            block = self._held[0]
            text, block.text, block.is_held = block.text[:size], block.text[size:], False
            if not block.text:
                self._held.popleft()
            self._held_size -= len(text)
            size -= len(text)
            consume(block.channel, text)

    def _show(self, channel: str, text: str) -> None:
        if self._cap:
            self._head.append(text)
            self._head_size += len(text)
        if self._sink:
            self._sink(channel, text)

    def flush(self) -> None:
        if self.streaming and self._sink:
            self._show_head()

    def _show_head(self) -> None:
        if not self._omitted:
            self._take(
                self._cap // 2 - self._head_size if self._cap else self._held_size, self._show
            )

    def _store(self, text: str) -> None:
        try:
            if self._file is None and not self.problem:
                self._file = create_output_file(f"{self._name}.txt")
                self.path = self._file.name
                text = "".join(self._head) + text
            if self._file and not self.problem:
                self._file.write(text.encode(errors="backslashreplace"))
                self._file.flush()
        except OSError as error:
            self.path, self.problem = None, f"the whole output could not be saved: {error.strerror}"

    def _shed(self, keep: int) -> None:
        self._show_head()
        pieces: list[str] = []
        self._take(self._held_size - keep, lambda _, text: pieces.append(text))
        self._omitted += sum(map(len, pieces))
        self._store("".join(pieces))

    def save(self, appendix: str) -> None:
        """Put everything in the file, for a caller that has no sink."""
        self._shed(keep=0)
        self._store(appendix)

    def finish(self) -> bool:
        """Pass the rest to the sink. Returns whether anything was left out."""
        cut = bool(self._cap) and self._head_size + self._omitted + self._held_size > self._cap
        if cut:
            self._shed(keep=self._cap // 2)
            self._store("".join(block.text for block in self._held))
            where = self.problem or f"the whole output is in {self.path}"
            room = self._cap - self._head_size - len(where) - 50
            before = self._held_size
            self._take(self._held_size - max(room, 0), lambda _, text: None)
            omitted = self._omitted + before - self._held_size
            self._show("stdout", f"\n[... {omitted:,} characters cut; {where} ...]\n")
        self._take(self._held_size, self._show)
        return cut

    def close(self) -> None:
        try:
            if self._file:
                self._file.close()
        except OSError:
            pass  # `_store` has reported the full disk.
