"""Matplotlib figures as images, leaving the figures as they were."""

from __future__ import annotations

import io
import re
import sys
from contextlib import contextmanager
from typing import Any, Iterator

from ..run.recorder import Recorder
from .kinds import base_named, kind_of
from .static import attributes

CHANGED_FIGURES_SHOWN = 4


def figure_managers() -> Any:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return helpers.Gcf.figs if helpers else {}


def open_figures() -> dict[int, Any]:
    return {number: manager.canvas.figure for number, manager in figure_managers().items()}


def render(figure: Any, file_format: str, dpi: float | None = None) -> bytes:
    image, stale = io.BytesIO(), figure.stale
    figure.savefig(image, format=file_format, bbox_inches="tight", dpi=dpi)
    figure._stale = stale  # The public setter would ask for a redraw.
    return image.getvalue()


def record_figure(run: Recorder, figure: Any, caption: str) -> None:
    data = {"image/png": render(figure, "png"), "text/plain": caption}
    run.display("display_data", {"data": data, "metadata": {}})


@contextmanager
def borrowed_figures(run: Recorder) -> Iterator[None]:
    """Show and close the figures opened inside, so that none reaches the user's next cell."""
    before = open_figures()
    show = getattr(sys.modules.get("matplotlib_inline.backend_inline"), "show", None)
    pending = (list(show._to_draw), show._draw_called) if show else ([], False)
    try:
        yield
    finally:
        for number, figure in open_figures().items():
            if before.get(number) is not figure:
                try:
                    record_figure(run, figure, repr(figure))
                except Exception as error:
                    run.warn(f"Figure {number} could not be drawn: {error}")
                sys.modules["matplotlib.pyplot"].close(figure)
        for number in before:  # The last in this order is pyplot's current figure.
            if number in figure_managers():
                figure_managers().move_to_end(number)
        show = getattr(sys.modules.get("matplotlib_inline.backend_inline"), "show", None)
        if show:
            show._to_draw, show._draw_called = pending


def _figure_of(artist: Any) -> Any:
    for _ in range(10):
        if kind_of(type(artist)) == "figure" or not base_named(type(artist), ["matplotlib.Artist"]):
            break
        stored = attributes(artist)
        artist = stored.get("_parent_figure", stored.get("figure"))
    return artist if kind_of(type(artist)) == "figure" else None


@contextmanager
def changed_figures(run: Recorder, shell: Any, code: str) -> Iterator[None]:
    """Show what the code draws on a figure that is open, or that it names."""
    words = set(re.findall(r"\w+", code)) if "matplotlib.figure" in sys.modules else ()
    named = [_figure_of(shell.user_ns.get(word)) for word in words]
    # Matplotlib marks a figure as stale whenever any part of it changes.
    was_stale = {f: f._stale for f in filter(None, [*open_figures().values(), *named])}
    for figure in was_stale:
        figure._stale = False
    changed: dict[Any, None] = {}

    def note_changes() -> None:
        new = [figure for figure in open_figures().values() if figure not in was_stale]
        changed.update(dict.fromkeys([*new, *(figure for figure in was_stale if figure._stale)]))

    # Ahead of the redrawing that follows a cell.
    shell.events.callbacks["post_execute"].insert(0, note_changes)
    try:
        yield
    finally:
        shell.events.unregister("post_execute", note_changes)
        for figure, stale in was_stale.items():
            figure._stale |= stale
    for figure in [f for f in changed if id(f) not in run.displayed][-CHANGED_FIGURES_SHOWN:]:
        try:
            record_figure(run, figure, repr(figure))
        except Exception as error:
            run.warn(f"A figure that this changed could not be drawn: {error}")
