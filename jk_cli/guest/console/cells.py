"""The session's cells, each with the source that ran and what it showed. Only in memory."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from contextlib import ExitStack
from typing import Any, Callable, Mapping

from ..hooks import guarded, hook
from ..inspect import charts
from ..inspect.errors import Failure
from ..inspect.static import is_a
from ..run import sources
from ..run.widgets import is_capturing, progress_bar
from ..terminal_text import clean
from .stacks import outwards_from

IMAGE_TYPES = ("image/png", "image/jpeg", "image/svg+xml")
KEPT_CELLS = 1000
# Of all cells' output, images and scripts together. The oldest cells lose theirs first.
KEPT_CHARS = 30_000_000
# Of one cell's text: its start and its end.
FIRST_CHARS, LAST_CHARS = 10_000, 40_000
KEPT_IMAGES = 10
KEPT_SCRIPTS = 20
_KEPT_DISPLAYS = 20
_CUT = "\n[... cut ...]\n"


def _within_bounds(text: str) -> str:
    """Cut between lines, since half a credential would not be recognised."""
    if len(text) <= FIRST_CHARS + LAST_CHARS + len(_CUT):
        return text
    first, last = text[:FIRST_CHARS].partition(_CUT)[0], text[-LAST_CHARS:]
    if len(first) == FIRST_CHARS:
        first = first.rpartition("\n")[0] or first
    return first + _CUT + (last.partition("\n")[2] or last)


class Output:
    """What a front end would show for one cell."""

    def __init__(self) -> None:
        self.result: str | None = None
        self.images: deque[dict[str, Any]] = deque(maxlen=KEPT_IMAGES)
        self.image_count = 0
        self._parts: list[str] = []
        self._size = 0
        # The displays that change in place, by id.
        self._live: dict[object, Callable[[], str] | str] = {}
        self._clears_next = False
        self._lock = threading.RLock()

    def write(self, text: str) -> None:
        with self._lock:
            self._parts.append(text)
            self._size += len(text)
            if self._size > 4 * LAST_CHARS:
                text = "".join(self._parts)
                if len(text) > 20 * LAST_CHARS:
                    text = _within_bounds(text)
                text = _within_bounds(clean(text)) + "\r" * text.endswith("\r")
                self._parts, self._size = [text], len(text)

    def take(self, kind: str, content: Mapping[str, Any]) -> None:
        """A message of Jupyter's protocol."""
        if kind == "clear_output" and is_capturing():
            return
        with self._lock:
            if self._clears_next or (kind == "clear_output" and not content.get("wait")):
                self._clear()
            self._clears_next = kind == "clear_output" and bool(content.get("wait"))
            if kind == "stream":
                self.write(content["text"])
            elif kind != "clear_output":
                self._display(kind, content)

    def _display(self, kind: str, content: Mapping[str, Any]) -> None:
        data = charts.without_scripts(content["data"])
        text = _within_bounds(str(data.get("text/plain", "")))
        if text.startswith(("<IPython.", "<pandas.io.formats.style.")):
            page = charts.visible_text(str(data.get("text/html", ""))[: 20 * LAST_CHARS])
            text = _within_bounds(str(data.get("text/markdown") or page or text))
        key, bar = (content.get("transient") or {}).get("display_id"), progress_bar(data)
        image = {form: data[form] for form in IMAGE_TYPES if form in data}
        if image and sum(map(len, image.values())) < KEPT_CHARS / KEPT_IMAGES / 2:
            self.images.append({**image, "text/plain": text})
        self.image_count += bool(image)
        if kind == "execute_result":
            self.result = text
        elif bar or key:
            self._live[key or bar] = bar or text[:FIRST_CHARS]
            if len(self._live) > _KEPT_DISPLAYS:
                del self._live[next(iter(self._live))]
        elif text:
            self.write(text + "\n")

    def discard(self) -> None:
        self._clear()
        self.result = None

    def _clear(self) -> None:
        self._parts, self._size, self._live, self.image_count = [], 0, {}, 0
        self.images.clear()

    def settle(self) -> None:
        """A widget must not live on in our hands."""
        with self._lock:
            self._live = {n: _shown(live) for n, live in enumerate(self._live.values())}

    def text(self) -> str:
        with self._lock:
            written, live = "".join(self._parts), list(self._live.values())
        lines = [_within_bounds(clean(written)).rstrip("\n"), *map(_shown, live)]
        return "\n".join(filter(None, lines))

    def size(self) -> int:
        images = sum(len(form) for image in list(self.images) for form in image.values())
        return self._size + len(self.result or "") + images


def _shown(live: Callable[[], str] | str) -> str:
    return live() if callable(live) else live


class Cell:
    def __init__(self, code: str, by: str = "user", number: int | None = None) -> None:
        self.code, self.by, self.number = code, by, number
        # It is 0 for a cell from before jk first used the kernel.
        self.started = self.seconds = 0.0
        # The file's name and the text of each script, or cell of the editor, that it ran.
        self.scripts: list[tuple[str, str]] = []
        self.output = Output()
        self.has_output = False
        self.error: str | None = None
        self.failure: Failure | None = None
        self.run_id: str | None = None
        self.is_undone = False
        self.size = 0

    def note_script(self, filename: str, text: str) -> None:
        if (filename, text) not in self.scripts and len(self.scripts) < KEPT_SCRIPTS:
            self.scripts.append((filename, text))


class Cells:
    def __init__(self, undo: ExitStack, shell: Any, open_cell: Callable[[Cell], None]) -> None:
        """`open_cell` says whose cell it is, and sends its output to it."""
        earlier = list(enumerate(shell.history_manager.input_hist_raw))[1:]
        self._cells = deque((Cell(code, number=n) for n, code in earlier), maxlen=KEPT_CELLS)
        self._with_output: deque[Cell] = deque()
        self._size = 0
        self.running: Cell | None = None
        self._open_cell, self._request, self._earlier_error = open_cell, None, 0
        for event, ours in (("pre_run_cell", self._begin), ("post_run_cell", self._end)):
            callback = guarded(undo, lambda info: None, ours, event)
            shell.events.register(event, callback)
            undo.callback(shell.events.unregister, event, callback)
        hook(undo, shell.history_manager, "store_inputs", self._note_number)
        sources.watch_scripts(undo, shell, self._note_script)

    def all(self) -> list[Cell]:
        return list(self._cells)

    def numbered(self) -> list[Cell]:
        return [cell for cell in self.all() if cell.number is not None]

    def latest_scripts(self) -> list[str]:
        return [text for _, text in self._cells[-1].scripts] if self._cells else []

    def failed_with(self, error: BaseException) -> Cell | None:
        failed = (c for c in reversed(self.all()) if c.failure and c.by == "user")
        cell = next(failed, None)
        return cell if cell and cell.failure and cell.failure.identity == id(error) else None

    def have_run_since_the_error(self) -> bool:
        cell = self.failed_with(vars(sys)["last_value"])
        return cell is not None and cell is not self._cells[-1]

    def note_agents_error(self, name: str, traceback: list[str]) -> None:
        cell = self._cells[-1]
        if not cell.failure:  # A script's.
            cell.error = name
            cell.output.write("\n".join(traceback))

    def _begin(self, _original: object, info: Any) -> None:
        names = [frame.f_code.co_name for frame in outwards_from(sys._getframe())]
        if names.count("run_cell_async") > 1:  # As under `%%capture`.
            return
        self._keep_within_bounds()
        self.running = cell = Cell(info.raw_cell)
        cell.started, cell.has_output = time.time(), True
        self._request, self._earlier_error = info, id(vars(sys).get("last_value"))
        self._cells.append(cell)
        self._with_output.append(cell)
        self._open_cell(cell)

    def _note_number(self, store: Callable[..., Any], number: int, *args: Any, **kw: Any) -> Any:
        if self.running and self.running.number is None:
            self.running.number = number
        return store(number, *args, **kw)

    def _note_script(self, filename: str, text: str) -> None:
        if self.running:
            self.running.note_script(filename, text)

    def _end(self, _original: object, result: Any) -> None:
        cell = self.running
        if cell is None or (result is not None and result.info is not self._request):
            return
        self.running, self._request, cell.seconds = None, None, time.time() - cell.started
        cell.output.settle()
        errors = [] if result is None else [result.error_before_exec, result.error_in_exec]
        # A script's error is shown and swallowed, and only this tells of it.
        shown = vars(sys).get("last_value")
        errors += [shown] if id(shown) != self._earlier_error else []
        for error in [error for error in errors if is_a(error, BaseException)][:1]:
            cell.failure = Failure(error, cell.scripts[-1][0] if cell.scripts else None)
            cell.error = cell.failure.name

    def _keep_within_bounds(self) -> None:
        if self._with_output:
            last = self._with_output[-1]
            last.size = sum(len(text) for _, text in last.scripts)
            last.size += last.output.size()
            self._size += last.size
        while self._size > KEPT_CHARS or len(self._with_output) >= KEPT_CELLS:
            old = self._with_output.popleft()
            self._size -= old.size
            old.output.discard()
            old.has_output, old.scripts, old.failure = False, [], None
