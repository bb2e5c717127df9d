"""A progress bar that is drawn as a widget, as text. Its display is sent only once, at 0%."""

from __future__ import annotations

import html
import re
import sys
from functools import partial
from typing import Any, Callable, Iterator

_VIEW = "application/vnd.jupyter.widget-view+json"


def _parts(widget: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    # Not through its attributes, which may compute: the run's thread is still using it.
    traits = dict(vars(widget).get("_trait_values", {}))
    yield traits
    for child in traits.get("children", ()) if depth < 10 else ():
        yield from _parts(child, depth + 1)


def _as_text(widget: Any) -> str:
    parts = list(_parts(widget))
    has_labels = any(type(traits.get("value")) is str for traits in parts)
    pieces = []
    for traits in parts:
        value = traits.get("value")
        if traits.get("_view_name") == "ProgressView":
            share = (value - traits["min"]) / ((traits["max"] - traits["min"]) or 1)
            numbers = "" if has_labels else f" {share:.0%} {value:g}/{traits['max']:g}"
            pieces.append(f"{traits.get('description', '')}|{'#' * int(share * 10):10}|{numbers}")
        elif traits.get("_view_name") in ("HTMLView", "LabelView"):
            pieces.append(html.unescape(re.sub("<[^<>]*>", "", value or "")).replace("\u2007", " "))
    return "".join(pieces).strip()


def _widgets() -> dict[str, Any]:
    module = sys.modules.get("ipywidgets.widgets.widget")
    if module is None:
        return {}
    return module._instances if hasattr(module, "_instances") else module.Widget.widgets  # type: ignore[no-any-return]


def is_capturing() -> bool:
    """Whether an Output widget takes the cell's output just now."""
    return any(next(_parts(widget)).get("msg_id") for widget in list(_widgets().values()))


def progress_bar(data: dict[str, Any]) -> Callable[[], str] | None:
    """If this display holds a progress bar, a function that gives its text at any moment."""
    widget = _widgets().get(data[_VIEW]["model_id"]) if _VIEW in data else None
    if widget is None or all(part.get("_view_name") != "ProgressView" for part in _parts(widget)):
        return None
    return partial(_as_text, widget)
