"""Gives a trial the session's open figures, and no window."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

from ..inspect.figures import figure_managers

INLINE = "module://matplotlib_inline.backend_inline"


def _chosen_backend() -> str:
    """Without making Matplotlib choose one, as asking it would."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", None)
    backend = dict.get(settings, "backend") if settings else os.environ.get("MPLBACKEND")
    return backend.lower() if isinstance(backend, str) else ""


def backend_for_trials() -> str:
    return INLINE if "inline" in _chosen_backend() else "agg"


def is_off_screen() -> bool:
    return _chosen_backend() in ("agg", "inline", INLINE)


def draw_off_screen(figures: dict[int, Any]) -> None:
    os.environ["MPLBACKEND"] = "agg"
    figure_managers().clear()  # Or the switch would close their windows.
    if "matplotlib" in sys.modules:
        sys.modules["matplotlib"].use("agg")
    reopen(figures)


def reopen(figures: dict[int, Any]) -> None:
    """Make them pyplot's open figures, with the last as the current one."""
    figure_managers().clear()
    for number, figure in figures.items():
        pyplot: Any = importlib.import_module("matplotlib.pyplot")
        agg = importlib.import_module("matplotlib.backends.backend_agg")
        manager = pyplot.FigureManagerBase(agg.FigureCanvasAgg(figure), number)
        pyplot._pylab_helpers.Gcf._set_new_active_manager(manager)
