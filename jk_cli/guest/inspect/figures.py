"""Matplotlib figures as images, leaving the figures as they were."""

from __future__ import annotations

import io
import sys
from contextlib import contextmanager
from typing import Any, Iterator

from ..run.recorder import Recorder


def figure_managers() -> Any:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    return helpers.Gcf.figs if helpers else {}


def open_figures() -> dict[int, Any]:
    return {number: manager.canvas.figure for number, manager in figure_managers().items()}


def render(figure: Any, file_format: str) -> bytes:
    image, stale = io.BytesIO(), figure.stale
    figure.savefig(image, format=file_format, bbox_inches="tight")
    figure._stale = stale  # The public setter would ask for a redraw.
    return image.getvalue()


def record_figure(run: Recorder, figure: Any, caption: str) -> None:
    data = {"image/png": render(figure, "png"), "text/plain": caption}
    run.emit("display_data", {"data": data, "metadata": {}})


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
